package broker

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// The work, as [filter.Filter.Cost], that one identity's filters may cause on a publisher's
// goroutine. Past it they are isolated: its own worker matches them, within its share.
const (
	eventAllowance  = 64
	packetAllowance = 256
	// connectionAllowance makes one plain filter on each connection free, so that an identity
	// with many connections fares as many identities do.
	connectionAllowance = 4
)

// eventsPerLock keeps a large packet from holding up a change, and other publishers behind that.
const eventsPerLock = 32

// A family holds the subscriptions to the types that share a first label.
type family struct {
	users int // tenants; belongs to the table's lock

	mu       sync.RWMutex
	index    filter.ByType[*subscription] // of the tenants that are not isolated
	isolated []*tenant
	slots    []*subscription // nil for one that is free, or a tenant's
	free     []int
}

// A tenant is one identity's subscriptions in one family.
type tenant struct {
	key    tenantKey
	family *family
	worker *worker
	users  atomic.Int32 // subscriptions

	// These belong to the family's lock.
	slot int
	subs []*subscription
	// isolated counts the subscriptions to each type, from when the tenant is isolated until
	// its last one ends. It is nil otherwise.
	isolated map[string]int

	own *ownTable // belongs to the worker's goroutine
}

// takeSlot returns a small number that nothing else in the family has, for a matcher's arrays.
func (f *family) takeSlot() (slot int) {
	if last := len(f.free) - 1; last >= 0 {
		slot, f.free = f.free[last], f.free[:last]
		return slot
	}
	f.slots = append(f.slots, nil)
	return len(f.slots) - 1
}

func (f *family) add(s *subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := s.tenant
	if len(t.subs) == 0 {
		t.slot = f.takeSlot()
	}
	s.slot, s.place = f.takeSlot(), len(t.subs)
	f.slots[s.slot], t.subs = s, append(t.subs, s)
	switch {
	case t.isolated != nil:
		t.handOver(s)
	case s.cost > eventAllowance:
		f.isolate(t)
	default:
		f.index.Add(s.Type, s, s.Filter)
	}
}

func (f *family) remove(s *subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := s.tenant
	if t.isolated != nil {
		t.takeBack(s)
	} else {
		f.index.Remove(s.Type, s)
	}
	last := len(t.subs) - 1
	t.subs[last].place, t.subs[s.place] = s.place, t.subs[last]
	t.subs = slices.Delete(t.subs, last, last+1)
	f.slots[s.slot], f.free = nil, append(f.free, s.slot)
	if len(t.subs) > 0 {
		return
	}
	f.free = append(f.free, t.slot)
	if t.isolated != nil {
		t.isolated = nil
		f.isolated = slices.DeleteFunc(f.isolated, func(other *tenant) bool { return other == t })
	}
}

// isolate moves a tenant's filters from the shared index to its worker. It needs f.mu.
func (f *family) isolate(t *tenant) {
	if t.isolated != nil || len(t.subs) == 0 {
		return
	}
	t.isolated, f.isolated = map[string]int{}, append(f.isolated, t)
	for _, s := range t.subs {
		f.index.Remove(s.Type, s)
		t.handOver(s)
	}
}

func (t *tenant) handOver(s *subscription) {
	t.isolated[s.Type]++
	t.worker.push(job{tenant: t, add: s})
}

func (t *tenant) takeBack(s *subscription) {
	t.isolated[s.Type]--
	if t.isolated[s.Type] == 0 {
		delete(t.isolated, s.Type)
	}
	t.worker.push(job{tenant: t, remove: s})
}

// publish matches a packet against the shared index, and queues it for the isolated tenants.
func (f *family) publish(b *admission.Burst, frame *outbox.Buffer) {
	m := matchers.Get().(*matcher)
	defer matchers.Put(m)
	for next := 0; next < len(b.Admitted); {
		next = f.match(m, b, next)
		if len(m.costly) > 0 {
			f.mu.Lock()
			for _, t := range m.costly {
				f.isolate(t)
			}
			f.mu.Unlock()
			m.costly = nil
		}
	}
	if isolated := f.isolatedFor(m, b.Type); len(isolated) > 0 {
		p := newPacket(b, frame)
		for _, t := range isolated {
			t.worker.push(job{tenant: t, packet: p})
		}
	}
	m.deliver(b, frame)
}

// match tries the events from next on, and returns where it has stopped: after eventsPerLock,
// or at one that has taken a tenant past its allowance.
func (f *family) match(m *matcher, b *admission.Burst, next int) int {
	f.mu.RLock()
	defer f.mu.RUnlock()
	m.indexes = f.index.For(m.indexes[:0], b.Type)
	if len(m.indexes) == 0 {
		return len(b.Admitted)
	}
	by, allowance := b.Publisher.Signer(), packetAllowance+eventAllowance*len(b.Admitted)
	for end := min(next+eventsPerLock, len(b.Admitted)); next < end && len(m.costly) == 0; next++ {
		e := b.Admitted[next]
		m.candidates = m.indexes.Candidates(m.candidates[:0], e, by)
		for _, s := range m.candidates {
			if m.charge(s.tenant, s.charge+s.lengthCost(e), allowance) && s.takes(e, by) {
				m.add(s, b.Positions[next])
			}
		}
	}
	return next
}

// isolatedFor returns the isolated tenants that subscribe to a type. Their workers match the whole
// packet, so it drops what m has found for one that was isolated meanwhile.
func (f *family) isolatedFor(m *matcher, eventType string) (wanting []*tenant) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if len(f.isolated) == 0 {
		return nil
	}
	for i := range m.found {
		if found := &m.found[i]; found.to.tenant.isolated != nil {
			found.events = 0
		}
	}
	for _, t := range f.isolated {
		if t.wants(eventType) {
			wanting = append(wanting, t)
		}
	}
	return wanting
}

func (t *tenant) wants(eventType string) bool {
	for name := range event.Lineage(eventType) {
		if t.isolated[name] > 0 {
			return true
		}
	}
	return t.key.family == event.AnyType
}

// related returns the subscriptions to a type, and to those above and below it.
func (f *family) related(eventType string) (subs []*subscription) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, s := range f.slots {
		if s != nil && event.Related(eventType, s.Type) {
			subs = append(subs, s)
		}
	}
	return subs
}
