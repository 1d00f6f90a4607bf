// Package typeregistry is a relay's owned types: it countersigns them, merges what other relays
// say, answers searches, and gives the gate their schemas. It is specified in docs/types.md.
package typeregistry

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/policies"
)

// retryAfter is how soon a store that has failed is tried again.
const retryAfter = 10 * time.Second

// Setup is what a Catalog works with. Its functions must be quick, safe for concurrent use,
// and never call back.
type Setup struct {
	Authority *authority.Authority
	Store     Store
	// Verify returns the credential in a chain, or nil if its root is not trusted.
	Verify func(chain string) *identity.Credential
	Policy *atomic.Pointer[policies.Policy]
	// Spread has a name's record sent to every neighbour but one.
	Spread func(name string, except identity.ID)
	// Ended is told of a type that is collected, and when it was claimed.
	Ended func(name string, claimed time.Time)
	Log   *slog.Logger
}

// A Registry is safe for concurrent use.
type Registry struct {
	setup    Setup
	verifier typerecord.Verifier
	due      chan struct{}

	// saving makes writes to the store take turns, and comes between the store's turn and mu.
	saving sync.Mutex

	mu         sync.RWMutex
	index      index
	accounts   accounts
	rates      *simplelru.LRU[identity.ID, *rate.Limiter] // of owners
	unsaved    map[string]bool                            // keys
	unverified map[string][]byte                          // by key: what another process stored, and this one cannot verify yet

	// What the records were last judged by. These belong to Run.
	trust  *authority.Trust
	policy *policies.Policy
}

// New returns an empty Registry.
func New(setup Setup) *Registry {
	reg := &Registry{
		setup: setup, due: make(chan struct{}, 1), accounts: accounts{}, unsaved: map[string]bool{}, unverified: map[string][]byte{},
		index: index{byKey: map[string]*entry{}, below: map[string]map[string]bool{}},
		trust: setup.Authority.Trust(), policy: setup.Policy.Load(),
	}
	reg.rates, _ = simplelru.NewLRU[identity.ID, *rate.Limiter](rememberedOwners, nil) // fails only on a size below 1
	reg.verifier = typerecord.Verifier{Verify: setup.Verify, Revoked: func(by *identity.Credential) bool { return setup.Authority.Trust().Revoked(by) }}
	return reg
}

// Recheck has [Catalog.Run] look for changes of trust and policy.
func (reg *Registry) Recheck() {
	chore.Nudge(reg.due)
}

// Run collects the types that end or stop counting, and stores what was heard, until ctx ends.
func (reg *Registry) Run(ctx context.Context) {
	for {
		reg.reviewAll(time.Now())
		next := reg.collect(time.Now())
		if !reg.save(ctx) {
			next = min(next, retryAfter)
		}
		select {
		case <-ctx.Done():
			return
		case <-reg.due:
		case <-time.After(next):
		}
	}
}

// collect removes the types that have ended, and returns how soon to look again.
func (reg *Registry) collect(now time.Time) time.Duration {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	for len(reg.index.byEnd) > 0 {
		first := reg.index.byEnd[0].entry
		if now.Before(first.End) {
			return min(first.End.Sub(now), time.Hour) // timers miss a step of the clock
		}
		reg.drop(first)
		reg.setup.Ended(first.Name, first.Since)
	}
	return typerecord.MaxLife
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
	for _, name := range reg.Names() {
		e := reg.index.get(name)
		if e == nil || !now.Before(e.End) {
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
func (reg *Registry) replace(e *entry, t *typerecord.Type, why error) {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	switch {
	case reg.index.get(e.Name) != e:
	case why != nil:
		reg.setup.Log.Info("an owned type no longer counts", "type", e.Name, "why", why)
		reg.drop(e)
	case t.Same(e.Record()):
		reg.hold(t) // its credentials are as the new roots read them
	default:
		reg.hold(t)
		reg.unsaved[e.key] = true
		reg.setup.Spread(t.Name, identity.ID{})
	}
}

var errPinned = errors.New("this relay's policy gives the name to another owner; choose another name, or ask the operator")

// allows reports whether the policy lets a party own a name.
func (reg *Registry) allows(owner *identity.Credential, name string) bool {
	pinned := reg.setup.Policy.Load().For(name).Owner
	return pinned == "" || slices.Contains(chainOf(owner), pinned)
}

// review returns t as it now counts here, or why it does not.
func (reg *Registry) review(now time.Time, t *typerecord.Type) (*typerecord.Type, error) {
	if !reg.allows(t.Owner.By, t.Name) {
		return nil, errPinned
	}
	return reg.verifier.Review(now, t)
}

// current returns the record that counts for a name, or nil. It does not wait for Run to
// have noticed an end or a revocation.
func (reg *Registry) current(now time.Time, name string) *typerecord.Type {
	e := reg.index.get(name)
	if e == nil {
		return nil
	}
	t, _ := reg.review(now, e.Type)
	return t
}

// hold and drop need reg.mu.
func (reg *Registry) hold(t *typerecord.Type) {
	if old := reg.index.get(t.Name); old != nil {
		reg.accounts.charge(old.Type, -1)
	}
	reg.accounts.charge(t, 1)
	reg.index.put(t)
}

func (reg *Registry) drop(e *entry) {
	reg.accounts.charge(e.Type, -1)
	reg.index.remove(e)
	reg.unsaved[e.key] = true
}
