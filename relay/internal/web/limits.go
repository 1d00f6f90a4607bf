package web

import (
	"net/netip"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// placeCharges returns what a place counts against, the narrowest first. The gate counts a place as a
// connection, so idle ones must leave room under its limits for the callers' own.
func placeCharges(policy *policies.Policy, cred *identity.Credential, addr netip.Addr) (charges []quota.Charge) {
	add := func(a quota.Account, limit int) {
		charges = append(charges, quota.Charge{Account: a, Amount: 1, Limit: max(1, limit)})
	}
	limits := &policy.Connections
	all := min(maxPlaces, limits.Max/2)
	add(quota.Account{Quota: "this identity", ID: cred.Holder()}, min(all/8, limits.PerIdentity))
	add(quota.Account{Quota: "this identity's sponsor", Group: cred.Sponsor()}, all/4)
	if !policy.RateLimit.Exempts(addr) {
		add(quota.Account{Quota: "this network", Group: policy.RateLimit.Network(addr).String()}, limits.PerPrefix/2)
	}
	add(quota.Account{Quota: "the relay"}, all)
	return charges
}

// count holds an identity to its limit of connections, which the gate cannot do for one that serves several in turn.
func (p *pool) count(c *caller, cred *identity.Credential) *wire.Refusal {
	most := p.policy().Connections.PerIdentity
	charges := []quota.Charge{{Account: quota.Account{Quota: "connections", ID: cred.Holder()}, Amount: 1, Limit: most}}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ledger.Overdraft(time.Now(), charges, c.counted) != nil {
		return wire.Defer(wire.Rate, time.Second, "this identity has its limit of %d connections; close some, or ask the operator to raise connections.per_identity", most)
	}
	p.ledger.Refund(c.counted)
	p.ledger.Pay(charges)
	c.counted = charges
	return nil
}

func (p *pool) uncount(c *caller) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ledger.Refund(c.counted)
}
