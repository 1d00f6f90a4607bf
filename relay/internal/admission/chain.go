package admission

import (
	"cmp"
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

// CheckEnrolment judges an attempt to get a credential, by its address.
func (p *Peer) CheckEnrolment(now time.Time) *wire.Refusal {
	if wait := spend(now, &p.network.enrolments); wait > 0 {
		return p.refuse(wire.Defer(wire.Rate, wait, "this network enrols too often; try again shortly"))
	}
	return nil
}

// Identify takes in a client whose key and credential have been verified, and which
// the relay with the id ingress first saw at firstSeen.
func (p *Peer) Identify(now time.Time, cred *identity.Credential, ingress identity.ID, firstSeen time.Time) *wire.Refusal {
	p.cred.Store(cred)
	p.ingress = ingress
	rules := &p.gate.Policy().Greylist
	if wait := firstSeen.Add(time.Duration(rules.Delay)).Sub(now); wait > 0 && !cred.Has(identity.RoleAdmin) {
		r := wire.Defer(wire.Greylisted, wait, "the relay makes a new identity wait; it is admitted in %v", wait.Round(time.Second))
		if p.judge(rules.Mode, r, "", 0) != nil {
			return r
		}
	}
	return p.refuse(p.joinParty(now))
}

// CheckListing judges what the blacklists say of a peer. It is safe
// for concurrent use, and is repeated while the connection is live.
func (p *Peer) CheckListing(now time.Time, v blacklist.Verdict, live bool) *wire.Refusal {
	rules := &p.gate.Policy().Blacklist
	switch p.allowed.Store(v.Allowed); {
	case p.Credential() != nil && p.Credential().Has(identity.RoleAdmin): // somebody must be able to undo a listing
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
	if b.Publisher, reject = p.checkSender(&b.Header); reject != nil {
		return false, p.judge(policies.Enforce, reject, b.Type, b.Count)
	}
	t := p.begin(now, b)
	if r := p.checkTime(now, &b.Header, b.Publisher); r != nil {
		t.ignore(r)
		return false, nil
	}
	if !p.grantFor(b.Type).granted {
		t.ignore(noGrant("publish", b.Type))
		return false, nil
	}
	t.checkFlood()
	if !t.checkOrder() || !t.checkLadder() || !t.checkRoom() || !t.checkBudget() {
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
	t.checkEvents(p.eventChecks(&t))
	t.checkSweep()
	t.decide()
	// The ack leaves first, so that its timing says nothing about subscribers.
	t.acknowledge()
	if len(b.Admitted) > 0 {
		p.out.Forward(b)
		p.gate.Sample(now, b)
	}
	return true, nil
}

// checkSender holds a client to its own key and credentials, and to this relay. It
// returns the credential that the packet names.
func (p *Peer) checkSender(h *pla.Header) (*identity.Credential, *wire.Refusal) {
	switch named := p.named(h.Credential); {
	case h.Signer != [32]byte(p.Credential().Key()):
		return nil, wire.Refuse(wire.Replay, "the packet names another key than this connection's; a client may send only its own packets")
	case named == nil:
		return nil, wire.Refuse(wire.Untrusted, "the packet names another credential than this connection's; reconnect with that one")
	case h.Ingress != p.ingress:
		return nil, wire.Refuse(wire.Replay, "the packet was made for another relay; sign it anew for this one")
	default:
		return named, nil
	}
}

func (p *Peer) checkTime(now time.Time, h *pla.Header, named *identity.Credential) *wire.Refusal {
	if err := h.Fresh(now, pla.IngressTolerance); err != nil {
		return wire.Refuse(wire.Stale, "%v", err)
	}
	// Subscribers judge the credential at the signed time, so the relay does too.
	r := cmp.Or(wire.CheckDates("this client", named, now), wire.CheckDates("at the packet's signed time", named, h.Time))
	if r != nil && named != p.Credential() {
		return wire.Defer(wire.Unavailable, 0, "the packet names a credential that has since been renewed; sign it anew")
	}
	return r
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
	ch, r := parseChange(packet)
	named, foreign := p.checkSender(&packet.Header)
	if r = cmp.Or(r, foreign); r != nil {
		return p.judge(policies.Enforce, r, packet.Type, 0)
	}
	ignore := p.judge(policies.Enforce, p.checkTime(now, &packet.Header, named), packet.Type, 0)
	if ignore == nil && !ch.withdraw {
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
	p.answer(&packet.Header, p.apply(now, packet, ch))
	return nil
}

// CheckCall judges the packet of a call. Whether its sender may make that call is for
// the relay's authority to say.
func (p *Peer) CheckCall(now time.Time, packet *pla.Packet) (reject *wire.Refusal) {
	if packet.Kind != pla.KindCall || packet.Count != 1 {
		return p.refuse(wire.Refuse(wire.Malformed, "a call frame must hold one call"))
	}
	named, r := p.checkSender(&packet.Header)
	if r == nil {
		r = p.checkTime(now, &packet.Header, named)
	}
	if r == nil {
		r = p.verify(now, packet)
	}
	return p.refuse(r)
}

// admitClaim judges a new subscription or advertisement, and holds it if it passes.
func (p *Peer) admitClaim(packet *pla.Packet, ch change) *wire.Refusal {
	h := &packet.Header
	c, r := p.newClaim(h, ch)
	if r == nil {
		r = p.checkClaimGrant(c)
	}
	if r == nil && c.Options.Stored {
		r = p.checkStored(c)
	}
	if r != nil {
		return p.judge(policies.Enforce, r, h.Type, 0)
	}
	if mode, r := p.checkSpelling(c); p.judge(mode, r, c.Type, 0) != nil {
		return r
	}
	set := p.party.claimsOf(c.Kind)
	set.add(c)
	if !c.exempt {
		if mode, r := p.gate.checkBlackHole(set, c.Kind, c.Type); p.judge(mode, r, c.Type, 0) != nil {
			set.remove(c)
			return r
		}
	}
	if c.Kind == pla.KindAdvertisement {
		p.keepSigned(c, packet)
	}
	p.hold(c)
	return nil
}
