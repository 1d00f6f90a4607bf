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
	// ConnectionAllowance makes one plain filter on each connection free, so that an identity
	// with many connections fares as many identities do.
	ConnectionAllowance = 4
)

// Allowance returns the work that one identity's filters may cause for a packet, uncharged.
func Allowance(events int) int { return packetAllowance + eventAllowance*events }

const (
	// maxSharedSize bounds the [filter.Filter.Size] of one identity's filters in a family's index,
	// and so what they can cost before they are found to be costly.
	maxSharedSize = 1 << 16
	// eventsPerLock keeps a large packet from holding up a change, and other publishers behind
	// that. sizePerLock does the same for the filters that leave the index together.
	eventsPerLock = 32
	sizePerLock   = 256
)

// A family holds the subscriptions to the types that share a first label.
type family struct {
	users int // subscriptions; belongs to the table's lock

	mu       sync.RWMutex
	index    filter.ByType[*subscription] // shared by the tenants that are not isolated
	tenants  map[*worker]*tenant
	isolated []*tenant
	slots    int // ever taken
	free     []int
}

// A tenant is one identity's subscriptions in one family.
type tenant struct {
	family  *family
	worker  *worker
	slot    int
	waiting atomic.Int32 // packets and gaps that its worker has yet to deliver

	// These belong to the family's lock.
	subs []*subscription
	size int // of their filters
	// isolated counts the subscriptions to each type, from when the tenant is isolated until
	// the last of them ends. It is nil otherwise.
	isolated map[string]int

	index filter.ByType[*subscription] // once isolated; belongs to the worker's goroutine
}

// takeSlot returns a small number that nothing else in the family has, for a matcher's arrays.
func (f *family) takeSlot() (slot int) {
	if last := len(f.free) - 1; last >= 0 {
		slot, f.free = f.free[last], f.free[:last]
		return slot
	}
	f.slots++
	return f.slots - 1
}

func (f *family) add(s *subscription, w *worker) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.tenants[w]
	if t == nil {
		t = &tenant{family: f, worker: w, slot: f.takeSlot()}
		f.tenants[w] = t
	}
	s.tenant, s.slot, s.place = t, f.takeSlot(), len(t.subs)
	t.subs = append(t.subs, s)
	t.size += s.size
	switch {
	case t.isolated != nil:
		t.isolated[s.Type]++
		w.add(s)
	case s.cost > eventAllowance || t.size > maxSharedSize:
		f.isolate(t)
	default:
		f.index.Add(s.Type, s, s.Filter)
	}
}

func (f *family) remove(s *subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := s.tenant
	f.index.Remove(s.Type, s)
	if t.isolated != nil {
		t.worker.remove(s)
		t.isolated[s.Type]--
		if t.isolated[s.Type] == 0 {
			delete(t.isolated, s.Type)
		}
	}
	f.free = append(f.free, s.slot)
	last := len(t.subs) - 1
	t.subs[last].place, t.subs[s.place] = s.place, t.subs[last]
	t.subs = slices.Delete(t.subs, last, last+1)
	t.size -= s.size
	if len(t.subs) == 0 {
		f.free = append(f.free, t.slot)
		delete(f.tenants, t.worker)
		f.isolated = slices.DeleteFunc(f.isolated, func(other *tenant) bool { return other == t })
	}
}

// isolate hands a tenant's filters to its worker. It needs f.mu.
func (f *family) isolate(t *tenant) {
	if t.isolated != nil || len(t.subs) == 0 {
		return
	}
	t.isolated, f.isolated = map[string]int{}, append(f.isolated, t)
	for _, s := range t.subs {
		t.isolated[s.Type]++
	}
	subs := slices.Clone(t.subs)
	t.worker.add(subs...)
	t.worker.table.running.Go(func() { f.evict(subs) })
}

// evict takes an isolated tenant's filters out of the shared index, where matching passes over them meanwhile.
func (f *family) evict(subs []*subscription) {
	for len(subs) > 0 {
		f.mu.Lock()
		for size := 0; size < sizePerLock && len(subs) > 0; subs = subs[1:] {
			f.index.Remove(subs[0].Type, subs[0])
			size += subs[0].size
		}
		f.mu.Unlock()
	}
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
	for _, t := range f.isolatedFor(m, b.Type) {
		t.worker.push(t, m.keep(b, frame))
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
	by, allowance := b.Publisher.Signer(), Allowance(len(b.Admitted))
	for end := min(next+eventsPerLock, len(b.Admitted)); next < end && len(m.costly) == 0; next++ {
		e := b.Admitted[next]
		m.candidates = m.indexes.Candidates(m.candidates[:0], e, by)
		for _, s := range m.candidates {
			if s.tenant.isolated == nil && m.charge(s.tenant, s.charge+s.lengthCost(e), allowance) && s.takes(e, by) {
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
	return t.isolated[event.AnyType] > 0
}

func (t *tenant) subscriptions() []*subscription {
	t.family.mu.RLock()
	defer t.family.mu.RUnlock()
	return slices.Clone(t.subs)
}

// related returns the subscriptions to a type, and to those above and below it.
func (f *family) related(eventType string) (subs []*subscription) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, t := range f.tenants {
		for _, s := range t.subs {
			if event.Related(eventType, s.Type) {
				subs = append(subs, s)
			}
		}
	}
	return subs
}
