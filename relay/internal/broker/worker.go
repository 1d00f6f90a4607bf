package broker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

const (
	// maxLag is how long a packet may wait for an identity's share, before it becomes a gap.
	maxLag = 5 * time.Second
	// costPerLook is how much matching, as [filter.Filter.Cost], goes between looks at the clock.
	costPerLook = 256
)

var errCostly = wire.Defer(wire.SlowConsumer, 0, "this identity's filters take more than its share of the relay's time for matching, so events were skipped; "+
	"use fewer or simpler filters, such as = or IN in place of LIKE '%%…%%', or ask the operator to raise subscribers.matching")

var errUnmatched = wire.Defer(wire.SlowConsumer, 0, "the subscription ended or changed while events waited to be matched against this identity's costly filters")

// A worker matches one identity's isolated filters, so that no publisher waits for them. It has
// a goroutine only while it has work.
type worker struct {
	Share
	id    identity.ID
	users int // live and stored subscriptions; belongs to the table's lock

	mu      sync.Mutex
	todo    batch
	pushed  uint64      // packets so far
	queued  int64       // bytes of packets
	running atomic.Bool // changes under mu
}

// A batch is a worker's work, in the order of doing it.
type batch struct {
	changes map[*subscription]bool // true to add, false to remove
	jobs    []job
	skipped map[*tenant]bool // those that have lost a packet
}

func (b *batch) skip(t *tenant) {
	if !b.skipped[t] {
		b.skipped = with(b.skipped, t, true)
		t.waiting.Add(1)
	}
}

// A job is a packet for one tenant.
type job struct {
	*packet
	tenant *tenant
	number uint64
}

// A packet is a copy of a burst, which all workers share.
type packet struct {
	admission.Burst
	frame   *outbox.Buffer
	size    int64
	expires time.Time
}

func newPacket(b *admission.Burst, frame *outbox.Buffer) *packet {
	return &packet{b.Clone(), frame, b.CloneSize(frame.B), time.Now().Add(maxLag)}
}

// add starts subscriptions from the next packet.
func (w *worker) add(subs ...*subscription) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range subs {
		s.since, w.todo.changes = w.pushed, with(w.todo.changes, s, true)
	}
	w.start()
}

// remove cancels an add that still waits, so that changes cannot pile up.
func (w *worker) remove(s *subscription) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.todo.changes[s] {
		delete(w.todo.changes, s)
		return
	}
	w.todo.changes = with(w.todo.changes, s, false)
	w.start()
}

// push never waits. It skips a packet for which there is no room.
func (w *worker) push(t *tenant, p *packet) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.start()
	if w.todo.skipped[t] || w.queued > 0 && !w.table.quota.Allows(w.queued+p.size) {
		w.todo.skip(t)
		return
	}
	t.waiting.Add(1)
	p.frame.Retain()
	w.table.quota.Charge(p.size)
	w.todo.jobs = append(w.todo.jobs, job{p, t, w.pushed})
	w.queued += p.size
	w.pushed++
}

func (w *worker) release(j job) {
	j.tenant.waiting.Add(-1)
	j.frame.Release()
	w.table.quota.Charge(-j.size)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queued -= j.size
}

// with sets a key in a map that may be nil.
func with[K comparable](m map[K]bool, key K, value bool) map[K]bool {
	if m == nil {
		m = map[K]bool{}
	}
	m[key] = value
	return m
}

// start needs w.mu.
func (w *worker) start() {
	if !w.running.Swap(true) {
		w.table.busy.Add(1)
		w.table.running.Go(w.run)
	}
}

// take returns all that is to do. If it reports false there is nothing, and the goroutine must end.
func (w *worker) take() (b batch, some bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	b, w.todo = w.todo, batch{}
	some = len(b.changes)+len(b.jobs)+len(b.skipped) > 0
	w.running.Store(some)
	return b, some
}

func (w *worker) run() {
	for b, some := w.take(); some; b, some = w.take() {
		w.startSlice(context.Background())
		w.do(b)
		w.endSlice()
	}
	w.table.busy.Add(-1)
	w.table.releaseWorker(w, 0)
}

func (w *worker) do(b batch) {
	for s, add := range b.changes {
		if add && !s.ended.Load() {
			s.tenant.index.Add(s.Type, s, s.Filter)
		} else {
			s.tenant.index.Remove(s.Type, s)
		}
		w.pace()
	}
	m := matchers.Get().(*matcher)
	defer matchers.Put(m)
	// Once a packet has waited too long, the rest are skipped too, so that a gap is one stretch.
	late := false
	for i, j := range b.jobs {
		late = late || !w.match(m, j)
		if late {
			m.reset()
			b.skip(j.tenant)
		} else {
			m.deliver(&j.Burst, j.frame)
		}
		w.release(j)
		b.jobs[i] = job{}
		w.pace()
	}
	for t := range b.skipped {
		for i, s := range t.subscriptions() {
			s.gap(errCostly)
			if i == 0 {
				s.feed.to.ReportLoss(errCostly, 0)
			}
		}
		t.waiting.Add(-1)
	}
}

// match reports false if the packet's time runs out first.
func (w *worker) match(m *matcher, j job) bool {
	// The allowance stays free, or a tenant that one event has isolated could not follow a fast stream.
	w.allowance = min(w.allowance+allowedTime(len(j.Admitted)), allowedTime(pla.MaxLeaves))
	by, cost := j.Publisher.Signer(), costPerLook
	m.indexes = j.tenant.index.For(m.indexes[:0], j.Type)
	for i, e := range j.Admitted {
		m.candidates = m.indexes.Candidates(m.candidates[:0], e, by)
		for _, s := range m.candidates {
			cost += s.cost + s.lengthCost(e)
			if cost >= costPerLook {
				cost = 0
				if w.pace().After(j.expires) {
					return false
				}
			}
			if j.number >= s.since && !s.ended.Load() && s.takes(e, by) {
				m.add(s, j.Positions[i])
			}
		}
	}
	return true
}

func allowedTime(events int) time.Duration {
	const comparison = 25 * time.Nanosecond
	return time.Duration(Allowance(events)) * comparison
}

// pace ends the slice if that is due, and returns the time.
func (w *worker) pace() time.Time {
	if now := time.Now(); now.Sub(w.began) < slice {
		return now
	}
	w.endSlice()
	w.startSlice(context.Background())
	return w.began
}
