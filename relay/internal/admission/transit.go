package admission

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
)

// This file is the admission chain for events that another relay forwards. The neighbour
// is rejected only for what it could have checked itself. Whatever rests on our policy,
// clock or trust is ignored. The publisher is never blamed: a forwarder can bunch or
// pick packets to frame one.

// A Link is the link that a packet came over. Its methods may not call back into the gate.
type Link interface {
	// Publisher returns a trusted credential that the neighbour has sent, or nil.
	Publisher(hash [32]byte) *identity.Credential
	// Carries reports whether both relays are granted a type, and how much of it.
	Carries(eventType string) (SharedGrant, bool)
	// OnReversePath reports whether the way to the packet's ingress is over this link.
	OnReversePath(now time.Time, h *pla.Header) bool
	// Arrived is told of each authentic packet, and Forward of those with admitted events.
	Arrived(now time.Time, b *Burst)
	Forward(b *Burst)
}

// Transit judges a packet of events from the neighbour.
func (n *Neighbour) Transit(now time.Time, b *Burst, link Link) (reject *wire.Refusal) {
	if b.Kind != pla.KindEvents {
		return n.Reject(wire.Refuse(wire.Malformed, "it sent a deliver frame without events"))
	}
	ignore := func(r *wire.Refusal) *wire.Refusal { n.Ignore(r, b.Type, len(b.Leaves)); return nil } //nolint:unparam // so that it can be returned
	if b.Publisher = link.Publisher(b.Credential); b.Publisher == nil {
		return ignore(errStranger)
	}
	if b.Signer != [32]byte(b.Publisher.Key()) {
		return n.Reject(errImpostor)
	}
	shared, carried := link.Carries(b.Type)
	if !carried {
		return ignore(NotCarried(b.Type))
	}
	if err := b.Fresh(now, pla.TransitTolerance); err != nil {
		return ignore(wire.Refuse(wire.Stale, "%v", err))
	}
	o, r := n.gate.origins.obtain(now, b.Publisher)
	if r != nil {
		return ignore(r)
	}
	// The lock keeps a stream in order while it moves from one link to another.
	defer o.mu.Unlock()
	if r := cmp.Or(o.standing(now, n.gate, b.Publisher), wire.CheckDates("a publisher", b.Publisher, b.Time)); r != nil {
		return ignore(r)
	}
	rules, size := n.gate.Policy().For(b.Type), b.bytes(0, len(b.Leaves))
	if !afford(now, &n.budgets.events, len(b.Leaves), size) && n.judge(n.gate.Policy().RateLimit.Mode, errLinkBudget, b.Type, len(b.Leaves)) {
		return nil
	}
	start := o.firstNew(b)
	if start == len(b.Leaves) {
		return ignore(errForwardedBefore)
	}
	if r := o.verify(now, n.gate, &b.Packet); r != nil {
		return n.Reject(wire.Refuse(r.Reason, "it forwarded a forged packet: %s", r.Message))
	}
	// Otherwise a relay off the path could send a stream's last event ahead, and so make
	// duplicates of the rest.
	if !link.OnReversePath(now, &b.Header) {
		return ignore(errWrongSide)
	}
	link.Arrived(now, b)
	if !afford(b.Time, &o.allowance, len(b.Leaves)-start, b.bytes(start, len(b.Leaves))) && n.judge(rules.RateMode, overAllowance(b.Publisher), b.Type, len(b.Leaves)-start) {
		return nil
	}
	if r := o.take(now, b); r != nil {
		return ignore(r)
	}
	if r := n.checkEvents(b, start, shared, &rules); r != nil {
		return n.Reject(r)
	}
	if len(b.Admitted) > 0 {
		link.Forward(b)
	}
	return nil
}

func (n *Neighbour) checkEvents(b *Burst, start int, shared SharedGrant, rules *policies.Rules) (reject *wire.Refusal) {
	b.Admitted, b.Positions = b.Admitted[:0], b.Positions[:0]
	by := b.Publisher.Signer()
	scope, granted := b.Publisher.PublishScope(b.Type)
	if !granted {
		return n.ungranted(b.Publisher, b.Type, len(b.Leaves)-start)
	}
	var (
		outside, misfits int
		misfit           error
	)
	checker := n.gate.checkerOf(rules.Schema)
	for i := start; i < len(b.Leaves); i++ {
		e, err := event.Decode(b.Leaves[i].Data)
		switch {
		case err != nil:
			return wire.Refuse(wire.Schema, "it forwarded what is no event: %v", err)
		case !scope.Allows(e, by):
			b.Admitted, b.Positions = b.Admitted[:0], b.Positions[:0]
			return n.outsideGrant(b.Publisher, scope, b.Type, len(b.Leaves)-start)
		case !shared.Allows(e, by):
			outside++
			continue
		}
		if checker != nil && rules.SchemaMode != policies.Off {
			if err := checker.Check(e); err != nil {
				if misfit, misfits = err, misfits+1; rules.SchemaMode == policies.Enforce {
					continue
				}
			}
		}
		b.Admitted, b.Positions = append(b.Admitted, e), append(b.Positions, i)
	}
	if outside > 0 {
		n.Ignore(NotCarried(b.Type), b.Type, outside)
	}
	if misfits > 0 {
		n.judge(rules.SchemaMode, wire.Refuse(wire.Schema, "an event of %q does not fit this relay's schema: %v", by.Name, misfit), b.Type, misfits)
	}
	return nil
}

// ungranted returns a rejection unless it may be our own trust that narrows the grant.
func (n *Neighbour) ungranted(publisher *identity.Credential, eventType string, events int) (reject *wire.Refusal) {
	if _, foreign := publisher.Voucher(); foreign {
		n.Ignore(wire.Refuse(wire.NotGranted, "%q is not trusted here to publish %s; `weir trust list` shows for what its root is", publisher.Name(), eventType), eventType, events)
		return nil
	}
	return wire.Refuse(wire.NotGranted, "it forwarded %s for %q, who has no grant to publish that", eventType, publisher.Name())
}

// outsideGrant returns a rejection unless the neighbour may read the grant another way. Only
// its own organisation takes a proxied credential's word for who its issuer is.
func (n *Neighbour) outsideGrant(publisher *identity.Credential, scope identity.Scope, eventType string, events int) (reject *wire.Refusal) {
	if publisher.Steps()[0].Proxied && strings.Contains(scope.String(), "$issuer") {
		n.Ignore(wire.Refuse(wire.NotGranted, "an event is outside the grant of %q, whose $issuer differs between organisations; issue it a grant without $issuer", publisher.Name()), eventType, events)
		return nil
	}
	return wire.Refuse(wire.NotGranted, "it forwarded an event that is outside the grant of %q", publisher.Name())
}

// firstNew returns the position of the first leaf that is no duplicate.
func (o *origin) firstNew(b *Burst) int {
	s := o.streams.Find(&b.Header)
	if s == nil {
		return 0
	}
	i, _ := slices.BinarySearchFunc(b.Leaves, s.Next(), func(l pla.Leaf, next uint64) int { return cmp.Compare(b.First+uint64(l.Index), next) })
	return i
}

// afford spends from a bucket, if it can pay now.
func afford(now time.Time, b *ratelimit.Bucket, events, bytes int) bool {
	budget := ratelimit.Budget{b}
	wait, _ := budget.Wait(now, events, bytes)
	if wait == 0 {
		budget.Charge(now, events, bytes)
	}
	return wait == 0
}

var (
	errStranger        = wire.Refuse(wire.Untrusted, "the publisher's credential is unknown, or under a root that this relay does not trust; add that with `weir trust add`")
	errImpostor        = wire.Refuse(wire.BadSignature, "it forwarded a packet that names another party's credential")
	errForwardedBefore = wire.Refuse(wire.Replay, "the events came before, and were not forwarded again")
	errWrongSide       = wire.Refuse(wire.Replay, "the packet came from a side of the mesh where its ingress is not; this passes once routes have settled")
	errLinkBudget      = wire.Defer(wire.Rate, 0, "the link is over its budget, so events were dropped; raise mesh.budget at the receiving relay")
)

// NotCarried refuses what one end of a link has no grant for.
func NotCarried(eventType string) *wire.Refusal {
	return wire.Refuse(wire.NotGranted, "this link is not granted these events of %s; issue both relays a grant for them", eventType)
}

func overAllowance(publisher *identity.Credential) *wire.Refusal {
	return wire.Defer(wire.Rate, 0, "%q has signed more than its credential allows; its ingress relay should slow it", publisher.Name())
}
