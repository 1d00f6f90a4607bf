package typeregistry

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/gossip"
)

const (
	// retryAfter is how soon a store that has failed is tried again.
	retryAfter = 10 * time.Second
	// collectSpacing lets types that end close together share one pass over the table.
	collectSpacing = 100 * time.Millisecond
)

// Setup is what a Registry works with.
type Setup struct {
	Authority *authority.Authority
	Records   *records.DB
	Policy    *atomic.Pointer[policies.Policy]
	Log       *slog.Logger
}

// A Registry is safe for concurrent use.
type Registry struct {
	setup      Setup
	verifier   typerecord.Verifier
	stored     records.Table[jsontext.Value]
	due        chan struct{}
	ended      chan *typerecord.Type
	publishers publishers
	warnings   *warnings

	// saving makes writes to the store take turns, and comes between the cluster lock and mu.
	saving sync.Mutex

	mu         sync.RWMutex // is held to change the table
	table      *gossip.Table[string, *Entry]
	index      index
	rates      lru.Cache[identity.ID, *pace] // of owners
	unsaved    map[string]bool               // keys
	unverified map[string][]byte             // by key: what another process stored, and this one cannot verify yet
	ending     []*typerecord.Type            // on their way to ended

	// What the records were last judged by. These belong to Run.
	trust  *authority.Trust
	policy *policies.Policy
}

// New returns an empty Registry. Call [Registry.Load] next.
func New(setup Setup) *Registry {
	reg := &Registry{
		setup: setup, stored: records.NewTable[jsontext.Value](setup.Records, "type."),
		due: make(chan struct{}, 1), ended: make(chan *typerecord.Type), unsaved: map[string]bool{}, unverified: map[string][]byte{},
		index: index{byKey: map[string]*Entry{}, below: map[string]map[string]bool{}},
		trust: setup.Authority.Trust(), policy: setup.Policy.Load(), warnings: newWarnings(setup.Log),
		publishers: publishers{stored: records.NewTable[usage](setup.Records, "published."), due: make(chan struct{}, 1), unsaved: map[string]bool{}},
	}
	reg.table = gossip.NewTable(kind{reg})
	reg.rates = lru.New[identity.ID, *pace](rememberedOwners, nil)
	reg.verifier = typerecord.Verifier{Verify: setup.Authority.Verify, Revoked: func(by *identity.Credential) bool { return setup.Authority.Trust().Revoked(by) }}
	return reg
}

// Recheck has [Registry.Run] look for a change of policy.
func (reg *Registry) Recheck() { async.Wake(reg.due) }

// Ended gets each type that has reached its end. It must be read until [Registry.Run] closes it.
func (reg *Registry) Ended() <-chan *typerecord.Type { return reg.ended }

// Run collects the types that end or stop counting, and stores what was heard, until ctx ends.
func (reg *Registry) Run(ctx context.Context) {
	defer close(reg.ended)
	var noting sync.WaitGroup
	defer noting.Wait()
	noting.Go(func() { reg.publishers.run(ctx, reg.setup.Records) })
	trustChanged := reg.setup.Authority.Watch()
	for {
		reg.reviewAll(time.Now())
		ended, due := reg.collect(time.Now())
		for _, t := range ended {
			if !t.Retired {
				reg.warnings.ended(t.Name, "owner", t.OwnerName(), "end", t.End)
			}
			reg.ended <- t
		}
		reg.warnings.look(time.Now(), reg.table.All)
		wait := min(max(time.Until(due), collectSpacing), time.Hour) // timers miss a step of the clock
		if !reg.save(ctx) {
			wait = min(wait, retryAfter)
		}
		select {
		case <-ctx.Done():
			return
		case <-reg.due:
		case <-trustChanged:
		case <-time.After(wait):
		}
	}
}

// collect removes the types that have ended, and returns them with when to look again.
func (reg *Registry) collect(now time.Time) (ended []*typerecord.Type, due time.Time) {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	expired, due := reg.table.Expire(now)
	ended, reg.ending = reg.ending, nil
	for _, e := range expired {
		reg.index.remove(e)
		reg.unsaved[e.key], ended = true, append(ended, e.Type)
		if t, err := reg.review(now, e.Type); err == nil { // it is kept, as retired
			kept := reg.newEntry(t)
			reg.table.Put(kept)
			reg.index.put(kept)
		}
	}
	return ended, due
}

// reviewAll judges every record again after a change of trust or policy. Readers and
// changes wait for one record at a time.
func (reg *Registry) reviewAll(now time.Time) {
	trust, policy := reg.setup.Authority.Trust(), reg.setup.Policy.Load()
	if trust == reg.trust && policy == reg.policy {
		return
	}
	rootsChanged := !slices.Equal(trust.Statements, reg.trust.Statements)
	reg.trust, reg.policy = trust, policy
	for e := range reg.table.All {
		if !now.Before(kind{}.Expiry(e)) {
			continue
		}
		t, err := reg.review(now, e.Type)
		if err == nil && rootsChanged {
			t, err = reg.verifier.Open(now, t.Record())
		}
		if err == nil {
			t = reg.confirm(now, t, nil)
		}
		if t != e.Type {
			reg.replace(e, t, err)
		}
	}
	reg.retryUnverified(now)
}

// replace puts t in the place of e, or removes e for a reason, unless that has changed meanwhile.
func (reg *Registry) replace(e *Entry, t *typerecord.Type, why error) {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	switch {
	case reg.table.Get(e.Name) != e:
	case why != nil:
		reg.warnings.lost("an owned type no longer counts", "type", e.Name, "why", why)
		reg.drop(e)
		reg.unsaved[e.key] = true
	default:
		// The same record can have its credentials as new roots read them.
		next := reg.newEntry(t)
		reg.table.Put(next)
		reg.index.put(next)
		if !t.Same(e.Record()) {
			reg.table.Spread(next, identity.ID{})
			reg.unsaved[e.key] = true
		}
	}
}

var errPinned = errors.New("this relay's policy gives the name to another owner; choose another name, or ask the operator")

// allows reports whether the policy lets a party own a name.
func (reg *Registry) allows(owner *identity.Credential, name string) bool {
	pinned := reg.setup.Policy.Load().For(name).Owner
	return pinned == "" || slices.Contains(chainOf(owner), pinned)
}

// allowsType is allows for a record. Our own admin may also retire a type, or give it to the owner in the policy.
func (reg *Registry) allowsType(t *typerecord.Type) bool {
	ordered := t.Assign != nil && t.Owner.By.Has(identity.RoleAdmin)
	return reg.allows(t.Owner.By, t.Name) || ordered && (t.Retired || t.Assign.Owner.String() == reg.setup.Policy.Load().For(t.Name).Owner)
}

// review returns t as it now counts here, or why it does not.
func (reg *Registry) review(now time.Time, t *typerecord.Type) (*typerecord.Type, error) {
	if !reg.allowsType(t) {
		return nil, errPinned
	}
	return reg.verifier.Review(now, t)
}

// current returns the record that counts for a name, or nil. It does not wait for Run to
// have noticed an end or a revocation.
func (reg *Registry) current(now time.Time, name string) *typerecord.Type {
	e := reg.table.Get(name)
	if e == nil {
		return nil
	}
	t, _ := reg.review(now, e.Type)
	return t
}

// drop needs reg.mu.
func (reg *Registry) drop(e *Entry) {
	reg.table.Delete(e)
	reg.index.remove(e)
}
