package admission

import (
	"bytes"
	"cmp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

const (
	// maxFilterText bounds the text of one identity's filters of one kind.
	maxFilterText = 4 << 20
	// maxStored bounds one identity's readers of the logs, each of which verifies all that it passes.
	maxStored = 64
	// maxAdvertisementLife makes an advertisement that nobody renews expire.
	maxAdvertisementLife = 15 * time.Minute
)

var (
	errNoChange  = wire.Refuse(wire.Malformed, "a state frame must hold one subscription or advertisement")
	errEveryType = wire.Refuse(wire.BlackHole, "an advertisement of every type would draw in everyone's subscriptions; advertise each type, or ask the operator for a wide grant")
)

// Options say how a subscription is served.
type Options struct {
	// Stored says that it reads the logs, and gets no live events.
	Stored bool
	// Current says, with Stored, that those are the logs of current values.
	Current bool
	// MQTT says, with Stored, that it also reads the QoS logs. No client can ask for that.
	MQTT bool
	Spam wire.Spam
}

// A Claim is a subscription or an advertisement. It holds until it expires, is
// withdrawn or cut, or its connection ends.
type Claim struct {
	Kind    pla.Kind
	Subject pla.StreamID
	Type    string
	// Filter is nil if there is none. A subscription's is in this organisation's names, and an advertisement's in its publisher's.
	Filter  *filter.Filter
	Scope   identity.Scope
	Options Options
	// An advertisement keeps its latest packet and that one's credential, for other relays.
	Signed    *wire.Notice
	Publisher *identity.Credential

	// A client's claim has a peer, and one from another relay is remote. A read that has ended has neither.
	peer   *Peer
	remote *RemoteAd
	read   Read // of a stored subscription that is to be remembered

	text   string
	own    *filter.Filter // an advertisement's, where its names differ from ours
	seq    uint64
	expiry time.Time

	// These are for black-hole checks.
	exempt, passed bool
	serial         uint64           // its place among its identity's claims
	policy         *policies.Policy // in force when it came
	cut            atomic.Bool
	probation      probation
}

// Cut reports whether a review has found the claim to be a black hole.
func (c *Claim) Cut() bool { return c.cut.Load() }

// Text returns the filter as the client has written it.
func (c *Claim) Text() string { return c.text }

func (c *Claim) ended() bool { return c.peer == nil && c.remote == nil }

// peerClaims are the claims of one connection. They change under the identity's claimsMu.
type peerClaims struct {
	bySubject  map[pla.StreamID]*Claim
	ads        advertised
	nextExpiry time.Time // belongs to the connection's goroutine
}

// A change is what a state packet asks for.
type change struct {
	withdraw bool
	options  Options
	text     string // of the filter
}

// parseChange reads a state packet's one leaf: a byte for the operation and its options, then a filter.
func parseChange(packet *pla.Packet) (change, *wire.Refusal) {
	body := packet.Leaves[0].Data
	if packet.Kind != pla.KindSubscription && packet.Kind != pla.KindAdvertisement || packet.Count != 1 || len(body) == 0 || len(body) > wire.MaxNotice {
		return change{}, errNoChange
	}
	c := change{text: strings.TrimSpace(string(body[1:]))}
	op := body[0]
	if packet.Kind == pla.KindSubscription {
		op, c.options.Spam = wire.CutSpam(op)
	}
	switch {
	case body[0] == wire.OpWithdraw:
		c.withdraw = true
	case (op == wire.OpFollow || op == wire.OpCurrent) && packet.Kind == pla.KindSubscription:
		c.options.Stored, c.options.Current = true, op == wire.OpCurrent
	case op != wire.OpSet:
		return change{}, errNoChange
	}
	return c, nil
}

// checkStored judges a subscription that reads the logs.
func (p *Peer) checkStored(c *Claim) *wire.Refusal {
	check := p.checkRetained
	if c.Options.Current {
		check = p.checkKeyed
	}
	r := check(c)
	if r == nil && p.identity.claimsOf(c.Kind).stored >= maxStored {
		return wire.Refuse(wire.TooLarge, "an identity may read %d durable subscriptions at once; end some, or join their filters with OR", maxStored)
	}
	return r
}

func (p *Peer) checkRetained(c *Claim) *wire.Refusal {
	retained := p.gate.setup.Retention.Rules().For(c.Type).Type != ""
	var unknown *wire.Refusal
	if !retained {
		retained, unknown = p.out.RetainedElsewhere(c.Type)
	}
	switch {
	case unknown != nil:
		return unknown
	case !retained:
		return wire.Refuse(wire.NotGranted, "this relay does not retain %[1]s; subscribe without --durable, --since or --group, or have the operator put "+
			`retain = "24h" in the policy, under a [[type]] with name = %[1]q`, c.Type)
	default:
		return nil
	}
}

func (p *Peer) answer(h *pla.Header, r *wire.Refusal) {
	p.out.Result(wire.Result{Subject: h.Stream, Seq: h.First, Refusal: r})
}

// apply lets the highest sequence number of a subject win.
func (p *Peer) apply(packet *pla.Packet, ch change) *wire.Refusal {
	h := &packet.Header
	old := p.claims.bySubject[h.Stream]
	switch {
	case old == nil:
	case h.First <= old.seq:
		return p.judge(policies.Enforce, wire.Refuse(wire.Replay, "the relay holds this subject at the same or a later sequence number; use a higher one"), h.Type, 0)
	case !ch.withdraw && old.Kind == h.Kind && old.Type == h.Type && old.text == ch.text && old.Options == ch.options:
		// A renewal is no new claim, so it is not judged as one.
		p.extend(old, packet)
		if old.Kind == pla.KindAdvertisement {
			p.out.Route(old)
		}
		return nil
	default:
		p.release(old)
	}
	if ch.withdraw {
		return nil
	}
	return p.admitClaim(packet, ch)
}

// extend gives a claim the number and the life of its latest packet.
func (p *Peer) extend(c *Claim, packet *pla.Packet) {
	c.seq, c.expiry = packet.First, ExpiryOf(&packet.Header)
	p.claims.noteExpiry(c.expiry)
	if c.Kind != pla.KindAdvertisement {
		return
	}
	// A renewal may just have pushed the named one out.
	c.Publisher = cmp.Or(p.named(packet.Credential), p.Credential())
	c.Signed, _ = wire.ParseNotice(c.Publisher.String(), bytes.Clone(packet.Bytes())) // it has parsed before
}

// ExpiryOf returns when the state in a packet ends.
func ExpiryOf(h *pla.Header) time.Time {
	if h.Kind == pla.KindAdvertisement && h.Expiry.Sub(h.Time) > maxAdvertisementLife {
		return h.Time.Add(maxAdvertisementLife)
	}
	return h.Expiry
}

func (p *Peer) newClaim(h *pla.Header, ch change) (*Claim, *wire.Refusal) {
	set, most := p.identity.claimsOf(h.Kind), p.gate.Policy().Subscribers.MaxFilters
	if set.count >= most || set.text+len(ch.text) > maxFilterText {
		what := "subscriptions"
		if h.Kind == pla.KindAdvertisement {
			what = "advertisements"
		}
		return nil, wire.Refuse(wire.TooLarge, "an identity may hold %d %s, with 4 MiB of filters; end some, or join them with IN", most, what)
	}
	c := &Claim{Subject: h.Stream, Type: h.Type, peer: p, Kind: h.Kind, Options: ch.options, text: ch.text}
	return c, c.readFilter()
}

func (c *Claim) readFilter() *wire.Refusal {
	if c.text == "" {
		return nil
	}
	var err error
	c.Filter, err = filter.Parse(c.text)
	if err != nil {
		return wire.Refuse(wire.Malformed, "the filter cannot be read: %v", err)
	}
	return nil
}

// checkClaimGrant also sets the claim's scope.
func (p *Peer) checkClaimGrant(c *Claim) *wire.Refusal {
	use, scopeOf := "subscribe", p.Credential().SubscribeScope
	if c.Kind == pla.KindAdvertisement {
		use, scopeOf = "publish", p.Credential().PublishScope
	}
	scope, granted := scopeOf(c.Type)
	if !granted {
		return noGrant(use, c.Type)
	}
	c.Scope, c.exempt = scope, scope.Exempt()
	switch {
	case c.Kind == pla.KindSubscription && !c.Scope.Overlaps(c.Filter):
		return wire.Refuse(wire.NotGranted, "the filter can match nothing within this credential's grant (%.300v); change it, or ask the operator for a wider grant", c.Scope)
	case c.Kind == pla.KindAdvertisement && !c.readAdvertised(p.Credential()):
		return wire.Refuse(wire.NotGranted, "the advertisement leaves this credential's grant (%.300v); add the grant's filter to it with AND", c.Scope)
	case c.Kind == pla.KindSubscription:
		c.Filter = p.Credential().LocalFilter(c.Filter)
	}
	return nil
}

// readAdvertised reads an advertisement's filter as its publisher means it, and reports whether that is within the scope.
func (c *Claim) readAdvertised(publisher *identity.Credential) bool {
	own := publisher.OwnFilter(c.Type, c.Filter)
	if !publisher.HasOneName() {
		c.own = own
	}
	return own == nil || c.Scope.Covers(own)
}

// localFilter returns the filter to match events with here.
func (c *Claim) localFilter() *filter.Filter { return cmp.Or(c.own, c.Filter) }

func (c *Claim) checkEveryType() *wire.Refusal {
	if c.Kind == pla.KindAdvertisement && c.Type == event.AnyType && !c.Scope.Wide() {
		return errEveryType
	}
	return nil
}

// hold puts in force a claim that is already in its identity's set.
func (p *Peer) hold(c *Claim, packet *pla.Packet) {
	if p.claims.bySubject == nil {
		p.claims.bySubject = map[pla.StreamID]*Claim{}
	}
	p.claims.bySubject[c.Subject] = c
	p.extend(c, packet)
	if c.Kind == pla.KindAdvertisement {
		p.claims.ads.setOf(c).Add(c.Type, c, c.localFilter())
	} else {
		c.startProbation(p.gate)
	}
	p.out.Route(c)
}

func (p *Peer) release(c *Claim) {
	delete(p.claims.bySubject, c.Subject)
	p.identity.claimsOf(c.Kind).remove(c)
	p.identity.claimsOf(c.Kind).noteLapse(c)
	if c.read != (Read{}) {
		p.gate.setup.Reads.End(c.read)
	}
	if c.Kind == pla.KindAdvertisement {
		p.claims.ads.setOf(c).Remove(c.Type, c)
	}
	p.out.Unroute(c)
	c.EndProbation()
}

func (p *Peer) dropClaims() {
	p.identity.claimsMu.Lock()
	defer p.identity.claimsMu.Unlock()
	for _, c := range p.claims.bySubject {
		p.release(c)
	}
}

// Expire ends the claims that have run out.
func (p *Peer) Expire(now time.Time) {
	if next := p.claims.nextExpiry; next.IsZero() || !now.After(next) {
		return
	}
	p.identity.claimsMu.Lock()
	defer p.identity.claimsMu.Unlock()
	p.claims.nextExpiry = time.Time{}
	for _, c := range p.claims.bySubject {
		if now.After(c.expiry) {
			p.release(c)
		} else {
			p.claims.noteExpiry(c.expiry)
		}
	}
}

func (pc *peerClaims) noteExpiry(t time.Time) {
	if pc.nextExpiry.IsZero() || t.Before(pc.nextExpiry) {
		pc.nextExpiry = t
	}
}
