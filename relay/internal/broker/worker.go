package broker

import (
	"context"
	"sync"
	"time"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/wire"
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

// A worker matches one identity's isolated filters, so that no publisher waits for them. It has
// a goroutine only while it has jobs.
type worker struct {
	Share
	users int // tenants and stored subscriptions; belongs to the table's lock

	mu      sync.Mutex
	jobs    []job
	queued  int64            // bytes of packets
	skipped map[*tenant]bool // those that have lost a packet, after all in jobs
	running bool
}

// A job is one of a new subscription, an ended one and a packet. They share a queue, so a
// subscription gets exactly the packets that came while it stood.
type job struct {
	tenant      *tenant
	add, remove *subscription
	packet      *packet
}

// A packet is a copy of a burst, which all workers share.
type packet struct {
	admission.Burst
	frame   *outbox.Buffer
	size    int64
	expires time.Time
}

func newPacket(b *admission.Burst, frame *outbox.Buffer) *packet {
	frame.Retain() // for good: the garbage collector takes it back in place of the pool
	const leafOverhead = 192
	return &packet{b.Clone(), frame, int64(cap(frame.B) + leafOverhead*b.Count), time.Now().Add(maxLag)}
}

// An ownTable is an isolated tenant's subscriptions.
type ownTable struct {
	index filter.ByType[*subscription]
	subs  map[*subscription]struct{}
}

// push never waits. It skips a packet for which there is no room.
func (w *worker) push(j job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.running {
		w.running = true
		w.table.running.Go(w.run)
	}
	switch {
	case j.packet == nil:
	case w.skipped[j.tenant] || w.queued > 0 && !w.table.quota.Allows(w.queued+j.packet.size):
		w.skipped = with(w.skipped, j.tenant)
		return
	default:
		w.charge(j.packet, 1)
	}
	w.jobs = append(w.jobs, j)
}

func with(set map[*tenant]bool, t *tenant) map[*tenant]bool {
	if set == nil {
		set = map[*tenant]bool{}
	}
	set[t] = true
	return set
}

func (w *worker) release(p *packet) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.charge(p, -1)
}

// charge needs w.mu.
func (w *worker) charge(p *packet, sign int64) {
	w.queued += sign * p.size
	w.table.quota.Charge(sign * p.size)
	w.table.backlog.Add(sign)
}

// take returns all that is to do. If there is nothing, the goroutine must end.
func (w *worker) take() (jobs []job, skipped map[*tenant]bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	jobs, skipped, w.jobs, w.skipped = w.jobs, w.skipped, nil, nil
	w.running = len(jobs)+len(skipped) > 0
	return jobs, skipped
}

func (w *worker) run() {
	for {
		jobs, skipped := w.take()
		if len(jobs)+len(skipped) == 0 {
			return
		}
		w.startSlice(context.Background())
		// Once a packet has waited too long, the rest are skipped too, so that a gap is one stretch.
		lagging := false
		for i, j := range jobs {
			jobs[i] = job{}
			if j.packet == nil {
				j.change()
			} else {
				lagging = lagging || !w.deliver(j)
				w.release(j.packet)
			}
			if lagging && j.packet != nil {
				skipped = with(skipped, j.tenant)
			}
			w.pace()
		}
		for t := range skipped {
			t.own.gap()
		}
		w.endSlice(w.table.open)
	}
}

func (j job) change() {
	t := j.tenant
	if t.own == nil {
		t.own = &ownTable{subs: map[*subscription]struct{}{}}
	}
	if s := j.add; s != nil {
		t.own.index.Add(s.Type, s, s.Filter)
		t.own.subs[s] = struct{}{}
	} else {
		t.own.index.Remove(j.remove.Type, j.remove)
		delete(t.own.subs, j.remove)
	}
}

// deliver reports false if the packet's time runs out first.
func (w *worker) deliver(j job) bool {
	m := matchers.Get().(*matcher)
	defer matchers.Put(m)
	if !w.match(m, j) {
		m.reset()
		return false
	}
	m.deliver(&j.packet.Burst, j.packet.frame)
	return true
}

func (w *worker) match(m *matcher, j job) bool {
	p, by, cost := j.packet, j.packet.Publisher.Signer(), costPerLook
	m.indexes = j.tenant.own.index.For(m.indexes[:0], p.Type)
	for i, e := range p.Admitted {
		m.candidates = m.indexes.Candidates(m.candidates[:0], e, by)
		for _, s := range m.candidates {
			cost += s.cost + s.lengthCost(e)
			if cost >= costPerLook {
				cost = 0
				if j.tenant.users.Load() == 0 { // nobody is left to miss the rest
					return true
				}
				if w.pace().After(p.expires) {
					return false
				}
			}
			if s.takes(e, by) {
				m.add(s, p.Positions[i])
			}
		}
	}
	return true
}

func (o *ownTable) gap() {
	reported := false
	for s := range o.subs {
		s.gap(errCostly)
		if !reported {
			reported = true
			s.feed.to.ReportLoss(errCostly, 0)
		}
	}
}

// pace ends the slice if that is due, and returns the time.
func (w *worker) pace() time.Time {
	if now := time.Now(); now.Sub(w.began) < slice {
		return now
	}
	w.endSlice(w.table.open)
	w.startSlice(context.Background())
	return w.began
}
