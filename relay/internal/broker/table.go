package broker

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// A subscriber can ask again for the credentials of about 4,096 recent publishers. They are
// kept in shards, so that publishers do not all take one lock.
const publisherShards, publishersPerShard = 16, 320

// A Table holds a process's live subscriptions, and is the sink that delivers to them. It is
// safe for concurrent use.
type Table struct {
	policy     *atomic.Pointer[policies.Policy]
	quota      *outbox.Quota
	admitted   prometheus.Counter
	publishers [publisherShards]*lru.Cache[[32]byte, *identity.Credential]
	families   sync.Map // from a name to its *family; publishers only read it

	cores   chan struct{} // all workers together get half of them
	backlog atomic.Int64  // packets that wait for workers
	running sync.WaitGroup
	open    context.Context // ends the waits of those that run
	close   context.CancelFunc

	mu      sync.Mutex // is held only briefly, and never by a publisher
	subs    map[*admission.Claim]*subscription
	tenants map[tenantKey]*tenant
	workers map[identity.ID]*worker
}

type tenantKey struct {
	id     identity.ID
	family string
}

// NewTable returns an empty Table. Packets that wait to be matched count against quota.
func NewTable(policy *atomic.Pointer[policies.Policy], quota *outbox.Quota, admitted prometheus.Counter) *Table {
	t := &Table{
		policy: policy, quota: quota, admitted: admitted, cores: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		subs: map[*admission.Claim]*subscription{}, tenants: map[tenantKey]*tenant{}, workers: map[identity.ID]*worker{},
	}
	t.open, t.close = context.WithCancel(context.Background())
	for i := range t.publishers {
		t.publishers[i], _ = lru.New[[32]byte, *identity.Credential](publishersPerShard) // fails only on a size below 1
	}
	return t
}

// add counts s among the users of its tenant, which keeps that tenant's family and worker.
func (t *Table) add(s *subscription) {
	key := tenantKey{s.feed.to.Credential().ID(), event.Family(s.Type)}
	t.mu.Lock()
	if t.tenants[key] == nil {
		t.tenants[key] = t.newTenant(key)
	}
	s.tenant, t.subs[s.Claim] = t.tenants[key], s
	s.tenant.users.Add(1)
	t.mu.Unlock()
	s.tenant.family.add(s)
}

func (t *Table) newTenant(key tenantKey) *tenant {
	f := t.family(key.family)
	if f == nil {
		f = new(family)
		t.families.Store(key.family, f)
	}
	f.users++
	return &tenant{key: key, family: f, worker: t.useWorker(key.id)}
}

// useWorker and releaseWorker need t.mu.
func (t *Table) useWorker(id identity.ID) *worker {
	if t.workers[id] == nil {
		t.workers[id] = &worker{Share: Share{table: t, turn: make(chan struct{}, 1)}}
	}
	t.workers[id].users++
	return t.workers[id]
}

func (t *Table) releaseWorker(id identity.ID) {
	t.workers[id].users--
	if t.workers[id].users == 0 {
		delete(t.workers, id)
	}
}

func (t *Table) remove(c *admission.Claim) {
	t.mu.Lock()
	s := t.subs[c]
	t.mu.Unlock()
	tn := s.tenant
	s.end()
	tn.family.remove(s)

	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.subs, c)
	if tn.users.Add(-1) > 0 {
		return
	}
	delete(t.tenants, tn.key)
	tn.family.users--
	if tn.family.users == 0 {
		t.families.Delete(tn.key.family)
	}
	t.releaseWorker(tn.key.id)
}

func (t *Table) family(name string) *family {
	found, _ := t.families.Load(name)
	f, _ := found.(*family)
	return f
}

func (t *Table) publish(b *admission.Burst, frame *outbox.Buffer) {
	t.admitted.Add(float64(len(b.Admitted)))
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
	return len(t.subs)
}

// Publisher returns a recent publisher's credential by its hash, or nil.
func (t *Table) Publisher(hash [32]byte) *identity.Credential {
	cred, _ := t.publishersOf(hash).Peek(hash)
	return cred
}

func (t *Table) publishersOf(hash [32]byte) *lru.Cache[[32]byte, *identity.Credential] {
	return t.publishers[hash[0]%publisherShards]
}

// Drain returns once every packet so far has been matched, or after a second.
func (t *Table) Drain() {
	for end := time.Now().Add(time.Second); t.backlog.Load() > 0 && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond)
	}
}

// Close returns once the table's goroutines have ended. Call it after the last source has.
func (t *Table) Close() {
	t.close()
	t.running.Wait()
}
