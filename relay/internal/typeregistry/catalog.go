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
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/authority"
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
	setup Setup
	judge typerecord.Verifier
	due   chan struct{}

	// saving makes writes to the store take turns, and comes between the store's turn and mu.
	saving sync.Mutex

	mu       sync.RWMutex
	shelf    shelf
	accounts accounts
	paces    *simplelru.LRU[identity.ID, *rate.Limiter] // of owners
	unsaved  map[string]bool                            // keys
	doubted  map[string][]byte                          // by key: what another process stored, and this one cannot verify yet

	// What the records were last judged by. These belong to Run.
	trust  *authority.Trust
	policy *policies.Policy
}

// New returns an empty Catalog, which takes over the calls about types.
func New(setup Setup) *Registry {
	c := &Registry{
		setup: setup, due: make(chan struct{}, 1), accounts: accounts{}, unsaved: map[string]bool{}, doubted: map[string][]byte{},
		shelf: shelf{byKey: map[string]*entry{}, below: map[string]map[string]bool{}},
		trust: setup.Authority.Trust(), policy: setup.Policy.Load(),
	}
	c.paces, _ = simplelru.NewLRU[identity.ID, *rate.Limiter](rememberedOwners, nil) // fails only on a size below 1
	c.judge = typerecord.Verifier{Verify: setup.Verify, Revoked: func(by *identity.Credential) bool { return setup.Authority.Trust().Revoked(by) }}
	setup.Authority.Route(
		authority.Handle(admin.TypeDraft, c.draft).Public(), authority.Handle(admin.TypePut, c.put).Public(),
		authority.Handle(admin.TypeFind, c.find).Public(), authority.Handle(admin.TypeShow, c.show).Public(),
	)
	return c
}

// Recheck has [Catalog.Run] look for changes of trust and policy.
func (c *Registry) Recheck() {
	chore.Nudge(c.due)
}

// Run collects the types that end or stop counting, and stores what was heard, until ctx ends.
func (c *Registry) Run(ctx context.Context) {
	for {
		c.reconsider(time.Now())
		next := c.collect(time.Now())
		if !c.save(ctx) {
			next = min(next, retryAfter)
		}
		select {
		case <-ctx.Done():
			return
		case <-c.due:
		case <-time.After(next):
		}
	}
}

// collect removes the types that have ended, and returns how soon to look again.
func (c *Registry) collect(now time.Time) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.shelf.byEnd) > 0 {
		first := c.shelf.byEnd[0].entry
		if now.Before(first.End) {
			return min(first.End.Sub(now), time.Hour) // timers miss a step of the clock
		}
		c.drop(first)
		c.setup.Ended(first.Name, first.Since)
	}
	return typerecord.MaxLife
}

// reconsider judges every record again after a change of trust or policy. Readers and
// changes wait for one record at a time.
func (c *Registry) reconsider(now time.Time) {
	trust, policy := c.setup.Authority.Trust(), c.setup.Policy.Load()
	if trust == c.trust && policy == c.policy {
		return
	}
	rootsChanged := !slices.Equal(trust.Statements, c.trust.Statements)
	c.trust, c.policy = trust, policy
	for _, name := range c.Names() {
		e := c.shelf.get(name)
		if e == nil || !now.Before(e.End) {
			continue
		}
		t, err := c.review(now, e.Type)
		if err == nil && rootsChanged {
			t, err = c.judge.Open(now, t.Record())
		}
		if err == nil {
			t = c.confirm(now, t, nil)
		}
		if t != e.Type {
			c.replace(e, t, err)
		}
	}
	c.retryDoubted(now)
}

// replace puts t in the place of e, or removes e for a reason, unless that has changed meanwhile.
func (c *Registry) replace(e *entry, t *typerecord.Type, why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.shelf.get(e.Name) != e:
	case why != nil:
		c.setup.Log.Info("an owned type no longer counts", "type", e.Name, "why", why)
		c.drop(e)
	case t.Same(e.Record()):
		c.hold(t) // its credentials are as the new roots read them
	default:
		c.hold(t)
		c.unsaved[e.key] = true
		c.setup.Spread(t.Name, identity.ID{})
	}
}

var errPinned = errors.New("this relay's policy gives the name to another owner; choose another name, or ask the operator")

// allows reports whether the policy lets a party own a name.
func (c *Registry) allows(owner *identity.Credential, name string) bool {
	pinned := c.setup.Policy.Load().For(name).Owner
	return pinned == "" || slices.Contains(chainOf(owner), pinned)
}

// review returns t as it now counts here, or why it does not.
func (c *Registry) review(now time.Time, t *typerecord.Type) (*typerecord.Type, error) {
	if !c.allows(t.Owner.By, t.Name) {
		return nil, errPinned
	}
	return c.judge.Review(now, t)
}

// current returns the record that counts for a name, or nil. It does not wait for Run to
// have noticed an end or a revocation.
func (c *Registry) current(now time.Time, name string) *typerecord.Type {
	e := c.shelf.get(name)
	if e == nil {
		return nil
	}
	t, _ := c.review(now, e.Type)
	return t
}

// hold and drop need c.mu.
func (c *Registry) hold(t *typerecord.Type) {
	if old := c.shelf.get(t.Name); old != nil {
		c.accounts.charge(old.Type, -1)
	}
	c.accounts.charge(t, 1)
	c.shelf.put(t)
}

func (c *Registry) drop(e *entry) {
	c.accounts.charge(e.Type, -1)
	c.shelf.remove(e)
	c.unsaved[e.key] = true
}
