package admission

import (
	"slices"
	"sync"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

// A Burst is a packet of events on its way through the gate. It can be reused.
type Burst struct {
	pla.Packet
	Resume bool // see wire.FlagResume
	Atomic bool // see wire.FlagAtomic

	Publisher *identity.Credential // the one that the packet names
	Log       string               // the name of the log that takes it here, if any
	Values    string               // likewise the log of current values; deletions have only this
	// HeldAt is the log's stamp for its held events, or 0. Their release must have the same.
	HeldAt int64

	// Admitted are the events that passed, and Positions their places in Leaves.
	Admitted  []event.Event
	Positions []int

	// Opinion is that of all the admitted events. It is zero in a client's burst, whose [Burst.Parts] have their own.
	Opinion
	runs []opinionRun // of the admitted events that are suspect, in order

	// A packet can have as many parts as events, so their clones share one copy of its leaves and hashes.
	copyPacket func() pla.Packet // nil unless it is a part
	copied     bool              // for an earlier part
}

// An Opinion is what the publisher's relay thinks of some events. Only the mark leaves that relay.
type Opinion = floodwatch.Finding

// An opinionRun is about the events from Admitted[from] to before Admitted[to].
type opinionRun struct {
	from, to int
	Opinion
}

// Stored reports whether the admitted events go to a log, so that their ack waits for the disk.
func (b *Burst) Stored() bool { return b.Log != "" || b.Values != "" }

// SetOpinions gives each admitted event its own opinion.
func (b *Burst) SetOpinions(each []Opinion) { b.runs = runsOf(b.runs[:0], each) }

// Parts yields the admitted events in order, as bursts that each have one opinion. A part shares
// b's memory, and lasts until the next is yielded.
func (b *Burst) Parts(yield func(*Burst) bool) {
	if len(b.runs) == 0 {
		if len(b.Admitted) > 0 {
			yield(b)
		}
		return
	}
	part, next, copied := *b, 0, false
	part.runs = nil
	part.copyPacket = sync.OnceValue(func() pla.Packet {
		copied = true
		return b.Packet.Clone()
	})
	yieldTo := func(end int, o Opinion) bool {
		part.Admitted, part.Positions, part.Opinion = b.Admitted[next:end], b.Positions[next:end], o
		part.copied, next = copied, end
		return len(part.Admitted) == 0 || yield(&part)
	}
	for _, r := range b.runs {
		if !yieldTo(r.from, Opinion{}) || !yieldTo(r.to, r.Opinion) {
			return
		}
	}
	yieldTo(len(b.Admitted), Opinion{})
}

// ParseAdmitted makes b a packet of events that have been admitted before, and reports whether its publisher has signed it.
func (b *Burst) ParseAdmitted(packet []byte, publisher *identity.Credential, key *pla.PublicKey) bool {
	if b.Parse(packet) != nil || b.Kind != pla.KindEvents || b.Credential != publisher.Hash() || b.Verify(key) != nil {
		return false
	}
	b.Publisher = publisher
	b.DecodeAll()
	return true
}

// DecodeAll makes every leaf that is an event an admitted one.
func (b *Burst) DecodeAll() {
	b.Admitted, b.Positions = slices.Grow(b.Admitted[:0], len(b.Leaves)), slices.Grow(b.Positions[:0], len(b.Leaves))
	for i, leaf := range b.Leaves {
		if e, err := event.Decode(leaf.Data); err == nil {
			b.Admitted, b.Positions = append(b.Admitted, e), append(b.Positions, i)
		}
	}
}

// Clone returns an admitted burst that outlasts the reuse of b, and that several goroutines may
// read. It shares the bytes that b was parsed from.
func (b *Burst) Clone() Burst {
	clone := *b
	clone.Admitted, clone.Positions = slices.Clone(b.Admitted), slices.Clone(b.Positions)
	if b.copyPacket != nil {
		clone.Packet = b.copyPacket()
	} else {
		clone.Packet = b.Packet.Clone()
	}
	return clone
}

// CloneSize is about how much memory a clone keeps, with the frame that b was parsed from. What
// the parts of a packet share counts for the first of them that is cloned.
func (b *Burst) CloneSize(frame []byte) int64 {
	const burstSize, leafSize = 640, 192
	if b.copied {
		return int64(burstSize + leafSize*len(b.Admitted))
	}
	return int64(burstSize + leafSize*b.Count + cap(frame))
}

// aheadOf reports whether b would skip some numbers of its stream, and may not.
func (b *Burst) aheadOf(next uint64) bool { return b.First > next && !b.Resume }
