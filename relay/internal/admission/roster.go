package admission

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/weir-relay/weir/blacklist/evidence"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
)

// Bounds on what outlives a connection. Nothing is evicted early, since that
// would refill a budget or reopen a stream; newcomers are refused instead.
const (
	maxRemembered   = 1 << 18 // identities, and as many prefixes
	maxPartyStreams = 8192
	maxStreams      = 1 << 20 // past it, only an identity with fewStreams gets another
	fewStreams      = 8
	maxReading      = 16 << 20
	maxShunned      = 1 << 14
)

var (
	// shunLimit is how often a listed address gets a handshake, to be told so.
	shunLimit = ratelimit.Limit{Events: 1, Burst: 10}
	// effortLimit is the work, in microseconds, that an identity may cause with
	// frames that no other budget pays for.
	effortLimit = ratelimit.Limit{Events: 250_000, Burst: 2_000_000}
)

// A roster keeps the budgets that connections share.
type roster struct {
	streams atomic.Int64
	shunned *lru.Cache[netip.Addr, *ratelimit.Bucket]

	mu          sync.Mutex // never held with a party's
	connections int
	networks    map[netip.Prefix]*network
	sponsors    map[sponsorKey]*account
	parties     map[identity.ID]*party
}

// An account is a budget and its connections. All but bucket belongs to roster.mu.
type account struct {
	bucket      ratelimit.Bucket
	connections int
	allowance   identity.Allowance
}

func (a *account) idle(now time.Time) bool { return a.connections == 0 && a.bucket.Full(now) }

// A network is an address prefix.
type network struct {
	account
	dials, enrolments ratelimit.Bucket
	exempt            bool
}

// A sponsorKey names an issuer, or one of its invites.
type sponsorKey struct {
	issuer identity.ID
	invite string
}

// A party is one identity, over all its connections.
type party struct {
	account
	admin      bool
	issued     time.Time // of the credential that set the allowance
	left       time.Time // when a connection last closed, or another process charged it
	changes    ratelimit.Bucket
	effort     ratelimit.Bucket
	publishers atomic.Int32 // connections that have published
	reading    atomic.Int64 // bytes of large frames being read

	// mu is held from deciding a packet to forwarding it, which keeps a stream in
	// order when it comes over an old connection and a new one at once.
	mu         sync.Mutex
	streams    *pla.Window[history]
	witness    *evidence.Witness // once it has published
	refusals   int               // ranges in the streams' histories
	typeBudget map[string]*ratelimit.Bucket
	claims     [2]claimSet // subscriptions, advertisements
}

func newRoster() *roster {
	shunned, _ := lru.New[netip.Addr, *ratelimit.Bucket](maxShunned) // fails only on a size below 1
	return &roster{
		shunned:  shunned,
		networks: map[netip.Prefix]*network{},
		sponsors: map[sponsorKey]*account{},
		parties:  map[identity.ID]*party{},
	}
}

func exempt(policy *policies.Policy, addr netip.Addr) bool {
	return slices.ContainsFunc(policy.RateLimit.Exempt, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// network returns the prefix of addr. Exempt addresses share one without limits.
func (r *roster) network(now time.Time, policy *policies.Policy, addr netip.Addr) (*network, *wire.Refusal) {
	var prefix netip.Prefix
	if !exempt(policy, addr) {
		prefix = policy.RateLimit.Network(addr)
	}
	n := r.networks[prefix]
	if n == nil {
		if len(r.networks) >= maxRemembered {
			return nil, wire.Defer(wire.Unavailable, 10*time.Second, "the relay is tracking too many networks; try again shortly")
		}
		n = &network{exempt: !prefix.IsValid()}
		n.setLimits(now, policy)
		r.networks[prefix] = n
	}
	return n, nil
}

func (r *roster) party(now time.Time, policy *policies.Policy, cred *identity.Credential) (*party, *wire.Refusal) {
	p := r.parties[cred.ID()]
	if p == nil {
		if len(r.parties) >= maxRemembered && !cred.Has(identity.RoleAdmin) {
			return nil, wire.Defer(wire.Unavailable, 10*time.Second, "the relay is tracking too many identities; try again shortly")
		}
		p = &party{streams: pla.NewWindow[history](maxPartyStreams)}
		p.effort.SetLimit(now, effortLimit)
		r.parties[cred.ID()] = p
	}
	p.adopt(now, policy, cred)
	return p, nil
}

// adopt takes the allowance of the party's latest credential.
func (p *party) adopt(now time.Time, policy *policies.Policy, cred *identity.Credential) {
	if issued := cred.Claims().IssuedAt; !issued.Before(p.issued) {
		p.issued, p.allowance, p.admin = issued, cred.Allowance(), cred.Has(identity.RoleAdmin)
		p.setLimits(now, policy)
	}
}

// sponsorsOf returns the accounts of a credential's invite and issuers.
func (r *roster) sponsorsOf(now time.Time, policy *policies.Policy, cred *identity.Credential) []*account {
	var accounts []*account
	add := func(key sponsorKey, allowance identity.Allowance) {
		a := r.sponsors[key]
		if a == nil {
			a = &account{}
			r.sponsors[key] = a
		}
		a.allowance = allowance
		a.setLimit(now, policy.RateLimit.Sponsor)
		accounts = append(accounts, a)
	}
	if invite := cred.Claims().Invite; invite != "" && len(cred.Sponsors()) > 0 {
		add(sponsorKey{cred.Sponsors()[0].ID, invite}, identity.Allowance{})
	}
	for _, s := range cred.Sponsors() {
		add(sponsorKey{issuer: s.ID}, s.Allowance)
	}
	return accounts
}

func (r *roster) setLimits(now time.Time, policy *policies.Policy) {
	for _, n := range r.networks {
		n.setLimits(now, policy)
	}
	for _, a := range r.sponsors {
		a.setLimit(now, policy.RateLimit.Sponsor)
	}
	for _, p := range r.parties {
		p.setLimits(now, policy)
	}
}

func (n *network) setLimits(now time.Time, policy *policies.Policy) {
	n.enrolments.SetLimit(now, ratelimit.Limit{Events: policy.Enrolment.Rate, Burst: policy.Enrolment.Burst})
	if !n.exempt {
		n.setLimit(now, policy.RateLimit.Prefix)
		n.dials.SetLimit(now, ratelimit.Limit{Events: policy.Connections.Rate, Burst: policy.Connections.Burst})
	}
}

func (p *party) setLimits(now time.Time, policy *policies.Policy) {
	limit := policy.RateLimit.Identity
	if p.admin {
		limit = policies.Limit{}
	}
	p.setLimit(now, limit)
	p.changes.SetLimit(now, ratelimit.Limit{Events: policy.RateLimit.Changes, Burst: policy.RateLimit.ChangesBurst})
}

func (a *account) setLimit(now time.Time, l policies.Limit) {
	a.bucket.SetLimit(now, narrowest(a.allowance, l))
}

// narrowest is the limit that respects both a credential and the policy.
func narrowest(a identity.Allowance, l policies.Limit) (limit ratelimit.Limit) {
	limit.Events, limit.Burst = narrower(a.Events, a.Burst, l.Events, l.Burst)
	limit.Bytes, limit.ByteBurst = narrower(a.Bytes, a.ByteBurst, float64(l.Bytes), int(l.ByteBurst))
	return limit
}

func narrower(rateA float64, burstA int, rateB float64, burstB int) (float64, int) {
	burst := func(rate float64, stated int) int {
		if stated > 0 {
			return stated
		}
		return int(math.Ceil(min(rate, math.MaxInt32)))
	}
	switch {
	case rateA == 0:
		return rateB, burstB
	case rateB == 0:
		return rateA, burstA
	default:
		return min(rateA, rateB), min(burst(rateA, burstA), burst(rateB, burstB))
	}
}

func (r *roster) allParties() map[identity.ID]*party {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.parties)
}

func (r *roster) sweep(now time.Time) {
	parties := r.allParties()
	var streams int
	for id, p := range parties {
		live, settled := p.sweep(now)
		if streams += live; !settled {
			delete(parties, id)
		}
	}
	r.streams.Store(int64(streams))

	r.mu.Lock()
	defer r.mu.Unlock()
	for id, p := range parties {
		// One that left during this sweep may have published since it was found settled.
		if p.left.Before(now.Add(-time.Second)) && p.idle(now) && p.changes.Full(now) && p.effort.Full(now) {
			delete(r.parties, id)
		}
	}
	maps.DeleteFunc(r.sponsors, func(_ sponsorKey, a *account) bool { return a.idle(now) })
	maps.DeleteFunc(r.networks, func(_ netip.Prefix, n *network) bool {
		return n.idle(now) && n.dials.Full(now) && n.enrolments.Full(now)
	})
}

// sweep returns the party's live streams, and whether nothing under its lock
// needs remembering.
func (p *party) sweep(now time.Time) (streams int, settled bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	streams = p.streams.Live(now)
	if p.refusals > 0 {
		p.refusals = 0
		for s := range p.streams.All() {
			p.refusals += len(s.State.refused)
		}
	}
	for _, b := range p.typeBudget {
		if !b.Full(now) {
			return streams, false
		}
	}
	return streams, streams == 0
}
