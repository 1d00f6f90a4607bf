package admission

import (
	"crypto/ed25519"
	"errors"
	"net/netip"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// This file is the admission chain, from top to bottom, cheapest check first.
// A check accepts, ignores or rejects. What is ignored is dropped and answered
// through the Outlet. A rejection is returned, and ends the connection.

// Connect judges a new connection by its address, before any cryptography. The
// Peer, if there is one, must be closed.
func (g *Gate) Connect(now time.Time, addr netip.Addr, out Outlet) (*Peer, *wire.Refusal) {
	p := &Peer{gate: g, addr: addr.Unmap().WithZone(""), out: out}
	if r := p.refuse(p.checkShunned(now)); r != nil {
		return nil, r
	}
	if r := p.refuse(p.joinNetwork(now)); r != nil {
		return nil, r
	}
	if r := p.judge(g.Policy().RateLimit.Mode, p.checkDialRate(now), "", 0); r != nil {
		p.Close(now)
		return nil, r
	}
	return p, nil
}

// Identify judges a client's credential, given the key that it proved in TLS.
func (p *Peer) Identify(now time.Time, key ed25519.PublicKey, hello *wire.Hello) *wire.Refusal {
	cred, r := hello.Check("the relay refused this client", key, p.gate.roots, now)
	if p.cred = cred; r != nil {
		return p.refuse(r)
	}
	return p.refuse(p.joinParty(now))
}

// CheckListing judges what the blacklists say of an identified peer. It is safe
// for concurrent use, and is repeated while the connection is live.
func (p *Peer) CheckListing(now time.Time, v blacklist.Verdict, live bool) *wire.Refusal {
	rules := &p.gate.Policy().Blacklist
	switch {
	case p.cred.Has(identity.RoleAdmin): // somebody must be able to undo a listing
		return nil
	case v.Status == blacklist.Listed:
		return p.refuseListed(now, rules.Mode, v)
	case v.Status == blacklist.Unknown && rules.OnFailure == policies.Refuse && !live:
		return p.judge(rules.Mode, wire.Defer(wire.Unavailable, time.Second,
			"the relay cannot reach its blacklists, and admits nobody until it can; try again later"), "", 0)
	default:
		p.clearListed()
		return nil
	}
}

// Publish judges a packet of events. It reports whether the sender's budget paid
// for the work.
func (p *Peer) Publish(now time.Time, b *Burst) (paid bool, reject *wire.Refusal) {
	if b.Kind != pla.KindEvents || len(b.Leaves) != b.Count {
		return false, p.refuse(wire.Refuse(wire.Malformed, "a publish frame must hold a whole packet of events"))
	}
	if r := p.checkSender(now, &b.Header); r != nil {
		return false, p.judge(policies.Enforce, r, b.Type, b.Count)
	}
	t := p.begin(now, b)
	if r := p.checkTime(now, &b.Header); r != nil {
		t.ignore(r)
		return false, nil
	}
	if !p.grantFor(b.Type).granted {
		t.ignore(noGrant("publish", b.Type))
		return false, nil
	}
	if !t.checkOrder() || !t.checkBudget() {
		return false, nil
	}
	if r := p.verify(now, &b.Packet); r != nil {
		return false, p.judge(policies.Enforce, r, b.Type, b.Count)
	}
	t.charge()

	p.party.mu.Lock()
	defer p.party.mu.Unlock()
	if !t.openStream() {
		return true, nil
	}
	t.decide(p.eventChecks(&t))
	// The ack leaves first, so that its timing says nothing about subscribers.
	t.acknowledge()
	if len(b.Admitted) > 0 {
		p.out.Forward(b)
		p.gate.traffic.Observe(now, b.Type, p.cred.Signer(), b.Admitted)
	}
	return true, nil
}

// checkSender holds a client to its own key and credential, and to this relay.
func (p *Peer) checkSender(now time.Time, h *pla.Header) *wire.Refusal {
	switch {
	case h.Signer != [32]byte(p.cred.Key()):
		return wire.Refuse(wire.Replay, "the packet names another key than this connection's; a client may send only its own packets")
	case h.Credential != p.cred.Hash():
		return wire.Refuse(wire.Untrusted, "the packet names another credential than this connection's; reconnect with that one")
	case h.Ingress != p.gate.self:
		return wire.Refuse(wire.Replay, "the packet was made for another relay; sign it anew for this one")
	default:
		return wire.CheckDates("this client", p.cred, now)
	}
}

func (p *Peer) checkTime(now time.Time, h *pla.Header) *wire.Refusal {
	if err := h.Fresh(now, pla.IngressTolerance); err != nil {
		return wire.Refuse(wire.Stale, "%v", err)
	}
	// Subscribers judge the credential at the signed time, so the relay does too.
	return wire.CheckDates("at the packet's signed time", p.cred, h.Time)
}

// check judges one new event of a verified packet that the budget has paid for.
func (c *eventChecks) check(data []byte) (event.Event, *wire.Refusal) {
	if c.refuseAll != nil {
		return event.Event{}, c.refuseAll
	}
	e, err := event.Decode(data)
	switch {
	case errors.Is(err, event.ErrTooLarge):
		return e, wire.Refuse(wire.TooLarge, "%v", err)
	case err != nil:
		return e, wire.Refuse(wire.Schema, "%v", err)
	case !c.scope.Allows(e, c.by):
		return e, c.outsideGrant()
	case !c.advertised(e):
		return e, c.outsideAdvertisement()
	default:
		return e, c.checkSchema(e)
	}
}

// Change judges a packet that sets or withdraws a subscription or an advertisement.
func (p *Peer) Change(now time.Time, packet *pla.Packet) (reject *wire.Refusal) {
	withdraw, text, r := parseChange(packet)
	if r == nil {
		r = p.checkSender(now, &packet.Header)
	}
	if r != nil {
		return p.judge(policies.Enforce, r, packet.Type, 0)
	}
	ignore := p.judge(policies.Enforce, p.checkTime(now, &packet.Header), packet.Type, 0)
	if ignore == nil && !withdraw {
		ignore = p.chargeChange(now, packet.Type)
	}
	if ignore != nil {
		p.answer(&packet.Header, ignore)
		return nil
	}
	if r := p.verify(now, packet); r != nil {
		return p.judge(policies.Enforce, r, packet.Type, 0)
	}

	p.party.mu.Lock()
	defer p.party.mu.Unlock()
	p.answer(&packet.Header, p.apply(now, &packet.Header, withdraw, text))
	return nil
}

// admitClaim judges a new subscription or advertisement, and holds it if it passes.
func (p *Peer) admitClaim(h *pla.Header, text string) *wire.Refusal {
	c, r := p.newClaim(h, text)
	if r == nil {
		r = p.checkClaimGrant(c)
	}
	if r != nil {
		return p.judge(policies.Enforce, r, h.Type, 0)
	}
	set := p.party.claimsOf(c.kind)
	set.add(c)
	if !c.exempt {
		if mode, r := p.gate.checkBlackHole(set, c.kind, c.Type); p.judge(mode, r, c.Type, 0) != nil {
			set.remove(c)
			return r
		}
	}
	p.hold(c)
	return nil
}
