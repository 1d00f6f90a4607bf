package mesh

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// Past these bytes of held packets, for one connection and in all, a publisher has to wait.
const (
	maxHeldEach = 8 << 20
	maxHeld     = 128 << 20
)

// A dock holds the packets of new advertisements until their subscriptions have come. So a
// publisher that sends one event and leaves still reaches other relays' subscribers.
type dock struct {
	size atomic.Int64

	mu      sync.RWMutex
	tickets uint64
	berths  map[string]*berth // of the families that have a ticket out
}

type berth struct {
	latest, cleared uint64
	all             uint64 // the ticket that every publisher waits for
	sources         map[*Source]uint64
	parcels         []parcel
}

type parcel struct {
	ticket    uint64
	source    *Source
	publisher *identity.Credential
	packet    *outbox.Buffer // with only the admitted events
}

// issue makes a source's packets wait, or all if s is nil, until the ticket is released.
func (d *dock) issue(family string, s *Source) uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.berths == nil {
		d.berths = map[string]*berth{}
	}
	b := d.berths[family]
	if b == nil {
		b = &berth{sources: map[*Source]uint64{}}
		d.berths[family] = b
	}
	d.tickets++
	if b.latest = d.tickets; s == nil {
		b.all = b.latest
	} else {
		b.sources[s] = b.latest
	}
	return b.latest
}

// awaited returns the ticket that a source's packets wait for, or 0.
func (d *dock) awaited(family string, s *Source) uint64 {
	if b := d.berths[family]; b != nil && max(b.all, b.sources[s]) > b.cleared {
		return max(b.all, b.sources[s])
	}
	return 0
}

// hold reports whether it has kept a copy of the burst.
func (d *dock) hold(family string, s *Source, b *admission.Burst) bool {
	d.mu.RLock()
	ticket := d.awaited(family, s)
	d.mu.RUnlock()
	if ticket == 0 {
		return false
	}
	packet := buffered(b.AppendSubset(nil, b.Positions))
	d.mu.Lock()
	defer d.mu.Unlock()
	if ticket = d.awaited(family, s); ticket == 0 {
		packet.Release()
		return false
	}
	d.berths[family].parcels = append(d.berths[family].parcels, parcel{ticket, s, b.Publisher, packet})
	d.size.Add(int64(cap(packet.B)))
	s.held.Add(int64(cap(packet.B)))
	return true
}

// HasWaiting reports whether any packet is held back from other relays.
func (n *Node) HasWaiting() bool { return n.dock.size.Load() > 0 }

// release sends the packets of a ticket and those before it. It keeps the lock meanwhile,
// so that no later packet of their streams overtakes them.
func (n *Node) release(family string, ticket uint64) {
	d := &n.dock
	d.mu.Lock()
	defer d.mu.Unlock()
	b := d.berths[family]
	if b == nil {
		return
	}
	b.cleared = max(b.cleared, ticket)
	var burst admission.Burst
	b.parcels = slices.DeleteFunc(b.parcels, func(p parcel) bool {
		if p.ticket > b.cleared {
			return false
		}
		if p.unpack(&burst) {
			n.forwardOwn(&burst, p.packet)
		}
		d.size.Add(-int64(cap(p.packet.B)))
		p.source.held.Add(-int64(cap(p.packet.B)))
		p.packet.Release()
		return true
	})
	maps.DeleteFunc(b.sources, func(_ *Source, ticket uint64) bool { return ticket <= b.cleared })
	if b.cleared >= b.latest {
		delete(d.berths, family)
	}
}

// unpack cannot fail on a packet that was admitted. Verifying it again rebuilds the tree
// that proofs are cut from.
func (p *parcel) unpack(b *admission.Burst) bool {
	key, err := pla.NewPublicKey(p.publisher.Key())
	return err == nil && b.ParseAdmitted(p.packet.B, p.publisher, key)
}

func buffered(packet []byte) *outbox.Buffer {
	b := outbox.NewBuffer(len(packet))
	b.B = append(b.B, packet...)
	return b
}
