package broker

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// A Table holds a process's live subscriptions, and is the sink that delivers to them. It is
// safe for concurrent use.
type Table struct {
	policy   *atomic.Pointer[policies.Policy]
	quota    *outbox.Quota
	admitted prometheus.Counter
	traffic  traffic
	families sync.Map // from a name to its *family; publishers only read it

	cores   chan struct{} // all workers together get half of them
	busy    atomic.Int32  // workers
	running sync.WaitGroup
	open    context.Context // ends the waits of those that run
	close   context.CancelFunc

	mu      sync.Mutex // is held only briefly, and never by a publisher
	subs    int
	workers map[identity.ID]*worker
}

// NewTable returns an empty Table. Packets that wait to be matched count against quota.
func NewTable(policy *atomic.Pointer[policies.Policy], quota *outbox.Quota, admitted prometheus.Counter) *Table {
	t := &Table{
		policy: policy, quota: quota, admitted: admitted, cores: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		workers: map[identity.ID]*worker{},
	}
	t.open, t.close = context.WithCancel(context.Background())
	return t
}

func (t *Table) add(s *subscription) {
	id, name := s.feed.to.Credential().ID(), event.Family(s.Type)
	t.mu.Lock()
	f, w := t.family(name), t.useWorker(id)
	if f == nil {
		f = &family{tenants: map[*worker]*tenant{}}
		t.families.Store(name, f)
	}
	t.subs += s.count()
	f.users++
	t.mu.Unlock()
	f.add(s, w)
}

func (t *Table) remove(s *subscription) {
	f, w := s.tenant.family, s.tenant.worker
	if s.tenant.waiting.Load() > 0 {
		s.gap(errUnmatched)
	}
	s.end()
	f.remove(s)

	t.mu.Lock()
	t.subs -= s.count()
	f.users--
	if f.users == 0 {
		t.families.Delete(event.Family(s.Type))
	}
	t.mu.Unlock()
	t.releaseWorker(w, 1)
}

// useWorker needs t.mu.
func (t *Table) useWorker(id identity.ID) *worker {
	if t.workers[id] == nil {
		t.workers[id] = &worker{Share: Share{table: t, turn: make(chan struct{}, 1)}, id: id}
	}
	t.workers[id].users++
	return t.workers[id]
}

// releaseWorker takes some users off a worker. One that still runs is kept, and with it its debt.
func (t *Table) releaseWorker(w *worker, users int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w.users -= users
	if w.users == 0 && !w.running.Load() && t.workers[w.id] == w {
		delete(t.workers, w.id)
	}
}

func (t *Table) family(name string) *family {
	found, _ := t.families.Load(name)
	f, _ := found.(*family)
	return f
}

func (t *Table) publish(b *admission.Burst, frame *outbox.Buffer) {
	if !b.Mark.Released() { // those were counted when they were held
		t.admitted.Add(float64(len(b.Admitted)))
		t.traffic.add(time.Now(), b.Type, len(b.Admitted))
	}
	for _, name := range [...]string{event.Family(b.Type), event.AnyType} {
		if f := t.family(name); f != nil {
			f.publish(b, frame)
		}
	}
}

// Gap tells the subscriptions to a type, and to those above and below it, of a gap.
func (t *Table) Gap(eventType string, cause *wire.Refusal) {
	for name, f := range t.families.Range {
		if event.Related(name.(string), eventType) {
			for _, s := range f.(*family).related(eventType) {
				s.gap(cause)
			}
		}
	}
}

// Wants reports whether any subscription may be to a type.
func (t *Table) Wants(eventType string) bool {
	return t.family(event.Family(eventType)) != nil || t.family(event.AnyType) != nil
}

// Len returns the number of subscriptions.
func (t *Table) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.subs
}

// Drain is for a shutdown. It stops holding identities to their shares, and returns once every
// packet so far has been matched, or after a second. What is left becomes a gap.
func (t *Table) Drain() {
	t.close()
	for end := time.Now().Add(time.Second); t.busy.Load() > 0 && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond)
	}
}

// Close returns once the table's goroutines have ended. Call it after the last source has.
func (t *Table) Close() {
	t.close()
	t.running.Wait()
}
