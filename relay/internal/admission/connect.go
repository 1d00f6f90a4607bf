package admission

import (
	"net/netip"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
)

// Subject returns what the blacklists are to be asked about. It is safe for concurrent use.
func (p *Peer) Subject() blacklist.Subject { return lists.SubjectOf(p.addr, p.Credential()) }

// ConnectAdmin is [Gate.Connect] for a connection on which an admin has knocked. Neither
// a listing nor the haste of others at its address counts against it.
func (g *Gate) ConnectAdmin(now time.Time, addr netip.Addr, out Outlet) (*Peer, *wire.Refusal) {
	p := &Peer{gate: g, addr: addr.Unmap().WithZone(""), out: out}
	if r := p.refuse(p.joinNetwork(now)); r != nil {
		return nil, r
	}
	return p, nil
}

// checkShunned spares the handshake for an address that was just found listed.
func (p *Peer) checkShunned(now time.Time) *wire.Refusal {
	if b, ok := p.gate.roster.shunned.Get(p.addr); ok && spend(now, b) > 0 {
		return wire.Refuse(wire.Listed, "the address is listed and keeps connecting; it gets one answer a second")
	}
	return nil
}

func (p *Peer) refuseListed(now time.Time, mode policies.Mode, v blacklist.Verdict) *wire.Refusal {
	// Under observation, the rechecks of one connection count as one refusal.
	if p.wasListed.Swap(true) && mode != policies.Enforce {
		return nil
	}
	if mode == policies.Enforce && v.ByAddress && !p.network.exempt {
		b := new(ratelimit.Bucket)
		b.SetLimit(now, shunLimit)
		p.gate.roster.shunned.ContainsOrAdd(p.addr, b)
	}
	return p.judge(mode, wire.Refuse(wire.Listed, "%s", v.Reason), "", 0)
}

func (p *Peer) clearListed() {
	p.wasListed.Store(false)
	p.gate.roster.shunned.Remove(p.addr)
}

func (p *Peer) joinNetwork(now time.Time) *wire.Refusal {
	r := p.gate.roster
	r.mu.Lock()
	defer r.mu.Unlock()
	policy := p.gate.Policy()
	if r.connections >= policy.Connections.Max {
		return wire.Defer(wire.Unavailable, time.Second, "the relay has its limit of %d connections; raise connections.max", policy.Connections.Max)
	}
	n, refusal := r.network(now, policy, p.addr)
	if refusal != nil {
		return refusal
	}
	if !n.exempt && n.connections >= policy.Connections.PerPrefix {
		return wire.Defer(wire.Rate, time.Second, "this network has its limit of %d connections; close some, or raise connections.per_prefix", policy.Connections.PerPrefix)
	}
	r.connections++
	n.connections++
	p.network = n
	return nil
}

func (p *Peer) checkDialRate(now time.Time) *wire.Refusal {
	if wait := spend(now, &p.network.dials); wait > 0 {
		return wire.Defer(wire.Rate, wait, "this network opens connections too quickly; keep them open, or raise connections.rate")
	}
	return nil
}

func (p *Peer) joinParty(now time.Time) *wire.Refusal {
	r := p.gate.roster
	r.mu.Lock()
	defer r.mu.Unlock()
	policy := p.gate.Policy()
	party, refusal := r.party(now, policy, p.Credential())
	if refusal != nil {
		return refusal
	}
	if party.connections >= policy.Connections.PerIdentity {
		return wire.Defer(wire.Rate, time.Second, "this identity has its limit of %d connections; close some, or ask the operator to raise connections.per_identity", policy.Connections.PerIdentity)
	}
	party.connections++
	p.party = party
	p.purse.budget = ratelimit.Budget{&party.bucket}
	if party.admin {
		return nil
	}
	p.sponsors = r.sponsorsOf(now, policy, p.Credential())
	for _, a := range p.sponsors {
		a.connections++
		p.purse.budget = append(p.purse.budget, &a.bucket)
	}
	p.purse.budget = append(p.purse.budget, &p.network.bucket)
	return nil
}

// spend takes one token from b, or returns how long it is until there is one.
func spend(now time.Time, b *ratelimit.Bucket) time.Duration {
	budget := ratelimit.Budget{b}
	wait, _ := budget.Wait(now, 1, 0)
	if wait == 0 {
		budget.Charge(now, 1, 0)
	}
	return wait
}
