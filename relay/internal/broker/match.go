package broker

import (
	"iter"
	"math/bits"
	"slices"
	"sync"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// A Match is the events of one packet that one subscription gets.
type Match struct {
	Subscription *admission.Claim
	Burst        *admission.Burst
	Events       int // how many

	leaves  *subset
	frame   *outbox.Buffer
	matcher *matcher
}

// Positions returns the places of the events in Burst.Leaves.
func (m *Match) Positions() []int {
	positions := m.matcher.positions[:0]
	for i, word := range m.leaves {
		for ; word != 0; word &= word - 1 {
			positions = append(positions, i*64+bits.TrailingZeros64(word))
		}
	}
	m.matcher.positions = positions
	return positions
}

// Any reports whether test holds of the subscription's filter and one of the events.
func (m *Match) Any(test func(*filter.Filter, event.Event) bool) bool {
	for i, e := range m.Burst.Admitted {
		if m.leaves.has(m.Burst.Positions[i]) && test(m.Subscription.Filter, e) {
			return true
		}
	}
	return false
}

// Messages yields the events as MQTT has them, with their places in Burst.Leaves. Each is read once for all subscriptions.
func (m *Match) Messages(template *topic.Template) iter.Seq2[int, *topic.Message] {
	return func(yield func(int, *topic.Message) bool) {
		b, scratch := m.Burst, m.matcher
		if len(scratch.messages) == 0 {
			scratch.messages = slices.Grow(scratch.messages, len(b.Admitted))[:len(b.Admitted)]
		}
		for i, position := range b.Positions {
			if !m.leaves.has(position) {
				continue
			}
			if scratch.messages[i].Topic == "" {
				scratch.messages[i], scratch.text = topic.Read(scratch.text, b.Type, b.Admitted[i], template)
			}
			if !yield(position, &scratch.messages[i]) {
				return
			}
		}
	}
}

// Signed returns the events as a packet, with the proof that their publisher has signed them.
// Subscriptions that get the same events share its bytes.
func (m *Match) Signed() outbox.Delivery {
	b, scratch := m.Burst, m.matcher
	d := outbox.Delivery{Subject: m.Subscription.Subject, Publisher: b.Publisher, Packet: b.Bytes(), Buffer: m.frame, Events: m.Events, Mark: b.Mark}
	if m.Events == len(b.Leaves) {
		return d
	}
	if d.Buffer = scratch.encoded[*m.leaves]; d.Buffer == nil {
		scratch.packet = b.AppendSubset(scratch.packet[:0], m.Positions())
		d.Buffer = outbox.BufferOf(scratch.packet)
		scratch.encoded[*m.leaves] = d.Buffer
	}
	d.Packet = d.Buffer.B
	return d
}

// A subset has a bit for each leaf of a packet.
type subset [pla.MaxLeaves / 64]uint64

func (s *subset) has(position int) bool { return s[position/64]&(1<<(position%64)) != 0 }

// found is what one subscription has matched so far.
type found struct {
	to     *subscription
	events int
	leaves subset
}

// A matcher is the scratch space for matching one packet in one family.
type matcher struct {
	indexes    filter.Indexes[*subscription]
	candidates []*subscription
	found      []found
	places     []int32 // by a subscription's slot: where in found it may be
	work       []int32 // by a tenant's slot
	charged    []int   // the slots that have work
	costly     []*tenant

	kept      *packet
	match     Match
	positions []int
	packet    []byte
	encoded   map[subset]*outbox.Buffer
	messages  []topic.Message // one for each admitted event, once any has been read
	text      []byte
}

var matchers = sync.Pool{New: func() any { return &matcher{encoded: map[subset]*outbox.Buffer{}} }}

// element grows a slice until it has the place i.
func element(slice *[]int32, i int) *int32 {
	if missing := i + 1 - len(*slice); missing > 0 {
		*slice = append(*slice, make([]int32, missing)...)
	}
	return &(*slice)[i]
}

// charge reports whether a tenant's allowance covers more work.
func (m *matcher) charge(t *tenant, cost, allowance int) bool {
	if cost == 0 {
		return true
	}
	work := element(&m.work, t.slot)
	if *work == 0 {
		m.charged = append(m.charged, t.slot)
	}
	*work += int32(cost)
	if int(*work) <= allowance {
		return true
	}
	if !slices.Contains(m.costly, t) {
		m.costly = append(m.costly, t)
	}
	return false
}

// add may be told of the same event twice.
func (m *matcher) add(s *subscription, position int) {
	place := element(&m.places, s.slot)
	if int(*place) >= len(m.found) || m.found[*place].to != s {
		*place = int32(len(m.found))
		m.found = append(m.found, found{to: s})
	}
	f, word, bit := &m.found[*place], position/64, uint64(1)<<(position%64)
	if f.leaves[word]&bit == 0 {
		f.leaves[word] |= bit
		f.events++
	}
}

// deliver sends what has been found, and makes m ready for another packet.
func (m *matcher) deliver(b *admission.Burst, frame *outbox.Buffer) {
	for i := range m.found {
		if f := &m.found[i]; f.events > 0 {
			f.to.deliver(m.matchOf(f, b, frame))
		}
	}
	m.reset()
}

func (m *matcher) matchOf(f *found, b *admission.Burst, frame *outbox.Buffer) *Match {
	m.match = Match{Subscription: f.to.Claim, Burst: b, Events: f.events, leaves: &f.leaves, frame: frame, matcher: m}
	return &m.match
}

// keep returns the one copy of the packet that all who need it later share.
func (m *matcher) keep(b *admission.Burst, frame *outbox.Buffer) *packet {
	if m.kept == nil {
		m.kept = newPacket(b, frame)
	}
	return m.kept
}

func (m *matcher) reset() {
	m.kept = nil
	for _, buffer := range m.encoded {
		buffer.Release()
	}
	clear(m.encoded)
	clear(m.messages)
	m.messages, m.text = m.messages[:0], m.text[:0]
	for _, slot := range m.charged {
		m.work[slot] = 0
	}
	m.found, m.charged = m.found[:0], m.charged[:0]
}
