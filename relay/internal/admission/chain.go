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
	"github.com/weir-relay/weir/ratelimit/accounts"
)

// This file is the admission chain, from top to bottom, cheapest check first.
// A check accepts, ignores or rejects. What is ignored is dropped and answered
// through the Outlet. A rejection is returned, and ends the connection.
//
// A check only says what is wrong. The chain gives it a mode, and judge, passes or
// judgeEvent then enforces the refusal, only reports it, or leaves it out.

var errRenewed = wire.Defer(wire.Unavailable, 0, "the packet names a credential that has since been renewed; sign it anew")

// Connect judges a new connection by its address, before any cryptography. The
// Peer, if there is one, must be closed.
func (g *Gate) Connect(now time.Time, addr netip.Addr, out Outlet) (*Peer, *wire.Refusal) {
	p := g.newPeer(addr, out)
	if r := p.refuse(g.accounts.CheckListed(now, p.addr)); r != nil {
		return nil, r
	}
	if r := p.refuse(p.countConnection(now)); r != nil {
		return nil, r
	}
	if r := p.judge(g.Policy().RateLimit.Mode, p.account.CheckDial(now), "", 0); r != nil {
		p.Close(now)
		return nil, r
	}
	return p, nil
}

// CheckEnrolment judges an attempt to get a credential, by its address.
func (p *Peer) CheckEnrolment(now time.Time) *wire.Refusal {
	return p.refuse(p.account.CheckEnrolment(now))
}

// Identify takes in a client whose key and credential have been verified, and which
// the relay with the id ingress first saw at firstSeen.
func (p *Peer) Identify(now time.Time, cred *identity.Credential, ingress identity.ID, firstSeen time.Time) *wire.Refusal {
	p.cred.Store(cred)
	p.ingress = ingress
	rules := p.gate.Policy().Greylist
	r := p.judge(rules.Mode, accounts.CheckGreylist(now, rules, cred, firstSeen), "", 0)
	if r != nil {
		return r
	}
	p.identity, r = p.gate.accounts.Identify(now, p.account, cred)
	return p.refuse(r)
}

// CheckListing judges what the blacklists say of a peer. It is safe
// for concurrent use, and is repeated while the connection is live.
func (p *Peer) CheckListing(now time.Time, v blacklist.Verdict, live bool) *wire.Refusal {
	rules := &p.gate.Policy().Blacklist
	p.allowed.Store(v.Allowed)
	switch {
	case p.Credential() != nil && p.Credential().Has(identity.RoleAdmin): // somebody must be able to undo a listing
		return nil
	case v.Status == blacklist.Listed:
		return p.refuseListed(now, rules.Mode, v)
	case v.Status == blacklist.Unknown && rules.OnFailure == policies.Refuse && !live:
		return p.judge(rules.Mode, wire.Defer(wire.Unavailable, time.Second,
			"the relay cannot reach its blacklists, and admits nobody until it can; try again later"), "", 0)
	default:
		p.wasListed.Store(false)
		p.gate.accounts.ClearListed(p.addr)
		return nil
	}
}

// Publish judges a packet of events. It reports whether the sender's budget paid
// for the work.
func (p *Peer) Publish(now time.Time, b *Burst) (paid bool, reject *wire.Refusal) {
	if !b.Kind.HasEvents() || len(b.Leaves) != b.Count {
		return false, p.refuse(wire.Refuse(wire.Malformed, "a publish frame must hold a whole packet of events"))
	}
	b.Publisher, reject = p.checkSender(&b.Header)
	if reject != nil {
		return false, p.judge(policies.Enforce, reject, b.Type, b.Count)
	}
	c := p.newPacketCheck(now, b)
	if !c.worthVerifying() {
		if r := c.verifyResend(); r != nil {
			return false, p.judge(policies.Enforce, r, b.Type, b.Count)
		}
		c.acknowledge()
		return false, nil
	}
	if r := p.verify(now, &b.Packet); r != nil {
		return false, p.judge(policies.Enforce, r, b.Type, b.Count)
	}
	c.charge()
	p.Expire(c.now)
	if !c.openStream() {
		c.acknowledge()
		return true, nil
	}

	p.publishing.Lock()
	defer p.publishing.Unlock()
	c.stream.State.mu.Lock()
	defer c.stream.State.mu.Unlock()
	c.stream.State.verified.add(&b.Packet)
	if c.place(c.stream) {
		c.checkEvents()
		c.passes(c.rules.Floodwatch, c.checkSpam)
		c.decide()
		c.cancelUnused()
	}
	if b.Kind == pla.KindDeletion { // the ack takes them to their log, and they go nowhere else
		c.acknowledge()
		return true, nil
	}
	if !b.InOwnLog() && len(b.Admitted) > 0 {
		_, isMQTT := b.Stream.MQTT()
		p.gate.setup.Retention.NoteUnstored(b.Type, !isMQTT)
	}
	// The ack leaves first, so that its timing says nothing about subscribers.
	c.acknowledge()
	if len(b.Admitted) > 0 {
		p.gate.notePublisher(now, b.Publisher, b.Type)
	}
	for part := range b.Parts {
		p.out.Forward(part)
		p.gate.Sample(now, part)
	}
	return true, nil
}

// worthVerifying makes the checks that are cheaper than a signature.
func (c *packetCheck) worthVerifying() bool {
	return c.passes(policies.Enforce, c.checkTime) &&
		c.passes(policies.Enforce, c.checkGrant) &&
		c.passes(c.rules.RateMode, c.checkFlood) &&
		c.checkOrder() &&
		c.passes(c.penaltyMode(), c.checkPenalty) &&
		c.passes(policies.Enforce, c.checkRoom) &&
		c.passes(c.rules.RateMode, c.checkBudget)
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
		return errRenewed
	}
	return r
}

// checkEvent judges one new event of a verified packet that the budget has paid for.
func (c *packetCheck) checkEvent(data []byte) (event.Event, *wire.Refusal) {
	if c.refuseAll != nil {
		return event.Event{}, c.refuseAll
	}
	e, err := event.Decode(data)
	switch r := c.checkTopic(e); {
	case errors.Is(err, event.ErrTooLarge):
		return e, wire.Refuse(wire.TooLarge, "%v", err)
	case err != nil:
		return e, wire.Refuse(wire.Schema, "%v", err)
	case r != nil:
		return e, r
	case c.burst.Kind == pla.KindDeletion: // it can withdraw only its signer's value, and needs only the key
		return e, nil
	case !c.peer.grant.scope.Allows(e, c.signer):
		return e, c.outsideGrant()
	case !c.wholeType && !c.peer.claims.ads.match(e, c.signer):
		return e, c.outsideAdvertisement()
	default:
		return e, c.judgeEvent(c.rules.SchemaMode, c.checkSchema, e)
	}
}

// Change judges a packet that sets or withdraws a subscription or an advertisement.
func (p *Peer) Change(now time.Time, packet *pla.Packet) (reject *wire.Refusal) {
	ch, r := parseChange(packet)
	named, foreign := p.checkSender(&packet.Header)
	r = cmp.Or(r, foreign)
	if r != nil {
		return p.judge(policies.Enforce, r, packet.Type, 0)
	}
	ignore := p.judge(policies.Enforce, p.checkTime(now, &packet.Header, named), packet.Type, 0)
	if ignore == nil && !ch.withdraw {
		ignore = p.judge(p.gate.Policy().RateLimit.Mode, p.account.CheckChange(now), packet.Type, 0)
	}
	if ignore != nil {
		p.answer(&packet.Header, ignore)
		return nil
	}
	if r := p.verify(now, packet); r != nil {
		return p.judge(policies.Enforce, r, packet.Type, 0)
	}

	p.Expire(now)
	p.identity.claimsMu.Lock()
	defer p.identity.claimsMu.Unlock()
	r = p.apply(packet, ch)
	if r == nil && !ch.withdraw && packet.Kind == pla.KindAdvertisement {
		p.gate.notePublisher(now, named, packet.Type)
	}
	p.answer(&packet.Header, r)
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
	c, r := p.newClaim(&packet.Header, ch)
	if r != nil {
		return p.judge(policies.Enforce, r, packet.Type, 0)
	}
	policy, set := p.gate.Policy(), p.identity.claimsOf(c.Kind)
	r = p.judge(policies.Enforce, p.checkClaimGrant(c), c.Type, 0)
	if r == nil {
		r = p.judge(policy.BlackHole.Mode, c.checkEveryType(), c.Type, 0)
	}
	if r == nil && c.Options.Stored {
		r = p.judge(policies.Enforce, p.checkStored(c), c.Type, 0)
	}
	if r == nil {
		r = p.judge(policy.For(c.Type).SchemaMode, p.checkSpelling(policy, c), c.Type, 0)
	}
	if r != nil {
		return r
	}
	set.recallReads(p.gate, p.Credential().ID(), c)
	mode, r := set.add(p.gate, c)
	r = p.judge(mode, r, c.Type, 0)
	if r == nil {
		r = p.beginRead(c)
	}
	if r != nil {
		set.remove(c)
		return r
	}
	p.hold(c, packet)
	return nil
}
