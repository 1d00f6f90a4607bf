// Package accounts keeps the budgets of identities, their sponsors and their networks, and applies
// them to connections and packets. It reads no clock, and a packet takes no lock here.
//
// It is part of weir's implementation, and its API may change in any release.
package accounts

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
)

const (
	// maxRemembered bounds the identities, and likewise the networks. None is evicted early,
	// since that would refill a budget or reopen a stream; newcomers are refused instead.
	maxRemembered = 1 << 18
	maxListed     = 1 << 14
)

// A Table holds the accounts that connections share, for as long as they owe anything. T is whatever
// else the owner keeps for each identity. A Table is safe for concurrent use.
type Table[T any] struct {
	policy   *atomic.Pointer[policies.Policy]
	newState func() *T
	listed   lru.Shared[netip.Addr, *ratelimit.Bucket] // handshakes left to addresses that were found listed

	mu          sync.Mutex
	connections int
	networks    map[netip.Prefix]*network
	sponsors    map[sponsorKey]*account
	identities  map[identity.ID]*Identity[T]
}

// An Identity is one identity's accounts, and the owner's state.
type Identity[T any] struct {
	identityAccount
	State *T
}

// A sponsorKey names an issuer, or one of its invites.
type sponsorKey struct {
	issuer identity.ID
	invite string
}

// NewTable returns an empty Table, in which each identity starts with the result of newState.
func NewTable[T any](policy *atomic.Pointer[policies.Policy], newState func() *T) *Table[T] {
	listed := lru.NewShared[netip.Addr, *ratelimit.Bucket](maxListed)
	return &Table[T]{
		policy: policy, newState: newState, listed: listed,
		networks: map[netip.Prefix]*network{}, sponsors: map[sponsorKey]*account{}, identities: map[identity.ID]*Identity[T]{},
	}
}

// network returns the account of addr's prefix. Exempt addresses share one without limits.
func (t *Table[T]) network(now time.Time, addr netip.Addr) (*network, *wire.Refusal) {
	policy := t.policy.Load()
	var prefix netip.Prefix
	if !policy.RateLimit.Exempts(addr) {
		prefix = policy.RateLimit.Network(addr)
	}
	n := t.networks[prefix]
	if n == nil {
		if len(t.networks) >= maxRemembered {
			return nil, wire.Defer(wire.Unavailable, 10*time.Second, "the relay is tracking too many networks; try again shortly")
		}
		n = &network{prefix: prefix}
		n.setLimits(now, policy)
		t.networks[prefix] = n
	}
	return n, nil
}

func (t *Table[T]) identity(now time.Time, cred *identity.Credential) (*Identity[T], *wire.Refusal) {
	a := t.identities[cred.ID()]
	if a == nil {
		if len(t.identities) >= maxRemembered && !cred.Has(identity.RoleAdmin) {
			return nil, wire.Defer(wire.Unavailable, 10*time.Second, "the relay is tracking too many identities; try again shortly")
		}
		a = &Identity[T]{State: t.newState()}
		a.work.SetLimit(now, workLimit)
		t.identities[cred.ID()] = a
	}
	a.setCredential(now, t.policy.Load(), cred)
	return a, nil
}

// budgetOf returns the buckets of an identity, of its invite and issuers, and of its network, if any.
// An admin has only its own.
func (t *Table[T]) budgetOf(now time.Time, own *identityAccount, cred *identity.Credential, n *network) (budget ratelimit.Budget, sponsors []*account) {
	budget = ratelimit.Budget{&own.bucket}
	if own.admin {
		return budget, nil
	}
	add := func(key sponsorKey, allowance identity.Allowance) {
		a := t.sponsors[key]
		if a == nil {
			a = new(account)
			t.sponsors[key] = a
		}
		a.allowance = allowance
		a.setLimit(now, t.policy.Load().RateLimit.Sponsor)
		budget, sponsors = append(budget, &a.bucket), append(sponsors, a)
	}
	invite := cred.Claims().Invite
	for i, s := range cred.Sponsors() {
		if i == 0 && invite != "" {
			add(sponsorKey{s.ID, invite}, identity.Allowance{})
		}
		add(sponsorKey{issuer: s.ID}, s.Allowance)
	}
	if n != nil {
		budget = append(budget, &n.bucket)
	}
	return budget, sponsors
}

// Charge takes from the budgets what a publisher has spent at another process, whether or not it is connected here.
func (t *Table[T]) Charge(now time.Time, cred *identity.Credential, addr netip.Addr, eventType string, events, bytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a, full := t.identity(now, cred)
	if full != nil {
		return
	}
	a.lastUsed = now
	n, _ := t.network(now, addr)
	budget, _ := t.budgetOf(now, &a.identityAccount, cred, n)
	budget.Charge(now, events, bytes)
	a.typeBudget(now, cred, new(t.policy.Load().For(eventType))).Charge(now, events, bytes)
}

// Usage returns the state of an identity's own budget. It is zero if the table keeps none.
func (t *Table[T]) Usage(now time.Time, id identity.ID) admin.Usage {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.identities[id]
	if a == nil {
		return admin.Usage{}
	}
	limit := a.bucket.Limit()
	return admin.Usage{Connections: a.connections, Limited: limit.Events > 0 || limit.Bytes > 0, Rate: limit.Events, Spent: a.bucket.Spent(now)}
}

// ApplyPolicy gives every account the limits of the policy in force. Budgets keep what has been spent.
func (t *Table[T]) ApplyPolicy(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	policy := t.policy.Load()
	for _, n := range t.networks {
		n.setLimits(now, policy)
	}
	for _, a := range t.sponsors {
		a.setLimit(now, policy.RateLimit.Sponsor)
	}
	for _, a := range t.identities {
		a.setLimits(now, policy)
	}
}

// Identities returns the identities that the table holds, in no fixed order.
func (t *Table[T]) Identities() []*Identity[T] {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.identities))
}

// Prune forgets the accounts that have no connections and owe nothing. It asks of each identity's state
// whether that may go too, and holds no lock meanwhile.
func (t *Table[T]) Prune(now time.Time, forgettable func(*T) bool) {
	mayGo := map[*Identity[T]]bool{}
	for _, a := range t.Identities() {
		mayGo[a] = forgettable(a.State)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.identities, func(_ identity.ID, a *Identity[T]) bool { return mayGo[a] && a.idle(now) })
	maps.DeleteFunc(t.sponsors, func(_ sponsorKey, a *account) bool { return a.idle(now) })
	maps.DeleteFunc(t.networks, func(_ netip.Prefix, n *network) bool { return n.idle(now) })
}
