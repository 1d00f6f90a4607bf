package accounts

import (
	"net/netip"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
)

// listedLimit is how often a listed address gets a handshake, to be told so.
var listedLimit = ratelimit.Limit{Events: 1, Burst: 10}

// A Conn is one connection's credit, and the accounts that it draws on. Only one
// goroutine at a time may publish on it.
type Conn struct {
	*identityAccount // nil until it is identified
	network          *network
	sponsors         []*account
	budget           ratelimit.Budget // of the identity, its sponsors and its network, in that order
	meter            ratelimit.Meter
	publishing       bool
}

// Connect counts a new connection, unless the relay or the network has its limit. End it with [Table.Close].
func (t *Table[T]) Connect(now time.Time, addr netip.Addr) (*Conn, *wire.Refusal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	limits := &t.policy.Load().Connections
	if t.connections >= limits.Max {
		return nil, wire.Defer(wire.Unavailable, time.Second, "the relay has its limit of %d connections; raise connections.max", limits.Max)
	}
	n, refusal := t.network(now, addr)
	if refusal != nil {
		return nil, refusal
	}
	if n.prefix.IsValid() && n.connections >= limits.PerPrefix {
		return nil, wire.Defer(wire.Rate, time.Second, "this network has its limit of %d connections; close some, or raise connections.per_prefix", limits.PerPrefix)
	}
	t.connections++
	n.connections++
	return &Conn{network: n}, nil
}

// Identify gives a connection the accounts of a credential, and returns the state of its identity.
func (t *Table[T]) Identify(now time.Time, c *Conn, cred *identity.Credential) (*T, *wire.Refusal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a, refusal := t.identity(now, cred)
	if refusal != nil {
		return nil, refusal
	}
	if most := t.policy.Load().Connections.PerIdentity; a.connections >= most {
		return nil, wire.Defer(wire.Rate, time.Second, "this identity has its limit of %d connections; close some, or ask the operator to raise connections.per_identity", most)
	}
	a.connections++
	c.identityAccount = &a.identityAccount
	c.budget, c.sponsors = t.budgetOf(now, c.identityAccount, cred, c.network)
	for _, sponsor := range c.sponsors {
		sponsor.connections++
	}
	return a.State, nil
}

// Renew takes the allowance of a connection's renewed credential.
func (t *Table[T]) Renew(now time.Time, c *Conn, cred *identity.Credential) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c.setCredential(now, t.policy.Load(), cred)
}

// Close ends a connection.
func (t *Table[T]) Close(now time.Time, c *Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.connections--
	c.network.connections--
	for _, sponsor := range c.sponsors {
		sponsor.connections--
	}
	if own := c.identityAccount; own != nil {
		own.connections--
		own.lastUsed = now
	}
	if c.publishing {
		c.publishers.Add(-1)
	}
}

// Network returns the prefix whose limits the connection shares. It is not valid for an exempt address.
func (c *Conn) Network() netip.Prefix { return c.network.prefix }

// NoteListed slows the handshakes of an address that was found listed.
func (t *Table[T]) NoteListed(now time.Time, addr netip.Addr) {
	b := new(ratelimit.Bucket)
	b.SetLimit(now, listedLimit)
	t.listed.ContainsOrAdd(addr, b)
}

// ClearListed undoes [Table.NoteListed].
func (t *Table[T]) ClearListed(addr netip.Addr) { t.listed.Remove(addr) }

// CheckListed spares the handshake for a listed address that keeps connecting.
func (t *Table[T]) CheckListed(now time.Time, addr netip.Addr) *wire.Refusal {
	if b, ok := t.listed.Get(addr); ok && b.Take(now, 1, 0) > 0 {
		return wire.Refuse(wire.Listed, "the address is listed and keeps connecting; it gets one answer a second")
	}
	return nil
}

// CheckDial charges the connection's network for opening it.
func (c *Conn) CheckDial(now time.Time) *wire.Refusal {
	return takeOne(now, &c.network.dials, "this network opens connections too quickly; keep them open, or raise connections.rate")
}

// CheckEnrolment charges the connection's network for an attempt to get a credential.
func (c *Conn) CheckEnrolment(now time.Time) *wire.Refusal {
	return takeOne(now, &c.network.enrolments, "this network enrols too often; try again shortly")
}

// CheckChange charges the identity for setting a subscription or an advertisement.
func (c *Conn) CheckChange(now time.Time) *wire.Refusal {
	return takeOne(now, &c.changes, "this identity changes subscriptions or advertisements too often; keep them for longer")
}

func takeOne(now time.Time, b *ratelimit.Bucket, tooOften string) *wire.Refusal {
	if wait := b.Take(now, 1, 0); wait > 0 {
		return wire.Defer(wire.Rate, wait, "%s", tooOften)
	}
	return nil
}

// CheckGreylist makes an identity wait that the relay first saw a short while ago, unless it is an admin.
func CheckGreylist(now time.Time, rules policies.Greylist, cred *identity.Credential, firstSeen time.Time) *wire.Refusal {
	wait := firstSeen.Add(time.Duration(rules.Delay)).Sub(now)
	if wait <= 0 || cred.Has(identity.RoleAdmin) {
		return nil
	}
	return wire.Defer(wire.Greylisted, wait, "the relay makes a new identity wait; it is admitted in %v", wait.Round(time.Second))
}
