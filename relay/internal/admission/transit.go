package admission

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit/accounts"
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
	OnReversePath(now time.Time, b *Burst) bool
	// Arrived is told of each authentic packet. Forward is told of those with admitted events,
	// by their positions in the call of Transit.
	Arrived(now time.Time, b *Burst)
	Forward(position int)
}

// MaxTransit is how many packets are worth giving to one call of [Neighbour.Transit].
const MaxTransit = maxGroup

// A transit is a packet that has passed the checks that come before its signature's.
type transit struct {
	*Burst
	position int
	origin   *origin
	key      *pla.PublicKey
	shared   SharedGrant
}

// Transit judges packets of events that have come together from the neighbour, in their order.
// Their signatures are verified in one batch.
func (n *Neighbour) Transit(now time.Time, bursts []Burst, link Link) (reject *wire.Refusal) {
	passed := make([]transit, 0, MaxTransit)
	for i := 0; i < len(bursts) && reject == nil; i++ {
		t := transit{Burst: &bursts[i], position: i}
		reject = n.screen(now, &t, link)
		if t.key != nil {
			passed = append(passed, t)
		}
	}
	for i, err := range n.verify(now, passed, make([]error, 0, MaxTransit)) {
		if err != nil {
			return n.Reject(forged(err))
		}
		if r := n.admit(now, &passed[i], link); r != nil {
			return r
		}
	}
	return reject
}

func (n *Neighbour) verify(now time.Time, packets []transit, results []error) []error {
	if len(packets) == 1 {
		return append(results, n.gate.signatures.verify(now, &packets[0].Packet, packets[0].key))
	}
	batch := batches.Get().(*pla.Batch)
	defer batches.Put(batch)
	for _, t := range packets {
		batch.Add(&t.Packet, t.key)
	}
	return batch.Verify(results)
}

func forged(err error) *wire.Refusal {
	r := wire.RefusePacket(err)
	return wire.Refuse(r.Reason, "it forwarded a forged packet: %s", r.Message)
}

// screen makes the cheap checks, and sets t.key if the packet is worth verifying.
func (n *Neighbour) screen(now time.Time, t *transit, link Link) (reject *wire.Refusal) {
	b := t.Burst
	if b.Kind != pla.KindEvents {
		return n.Reject(wire.Refuse(wire.Malformed, "it sent a deliver frame without events"))
	}
	b.Publisher = link.Publisher(b.Credential)
	if b.Publisher == nil {
		return n.ignorePacket(errUnknownPublisher, b)
	}
	if b.Signer != [32]byte(b.Publisher.Key()) {
		return n.Reject(errImpostor)
	}
	shared, carried := link.Carries(b.Type)
	if !carried {
		return n.ignorePacket(NotCarried(b.Type), b)
	}
	if err := b.Fresh(now, pla.TransitTolerance); err != nil {
		return n.ignorePacket(wire.Refuse(wire.Stale, "%v", err), b)
	}
	o, r := n.gate.lockOrigin(now, b.Publisher, b.Time)
	if r != nil {
		return n.ignorePacket(r, b)
	}
	defer o.mu.Unlock()
	if n.overBudget(now, b) {
		return nil
	}
	if o.firstNew(b) == len(b.Leaves) {
		return n.ignorePacket(ErrForwardedBefore, b)
	}
	key, err := o.keyOf(b)
	if err != nil {
		return n.Reject(forged(err))
	}
	t.origin, t.key, t.shared = o, key, shared
	return nil
}

// overBudget charges the link for a packet, or reports that it is to be dropped.
func (n *Neighbour) overBudget(now time.Time, b *Burst) bool {
	wait := n.budgets.events.Take(now, len(b.Leaves), accounts.Size(b.Leaves))
	return wait > 0 && n.judgeUnder(n.gate.Policy().RateLimit.Mode, errLinkBudget, rootOf(b.Publisher), b.Type, len(b.Leaves))
}

// admit judges an authentic packet, and forwards the events that pass.
func (n *Neighbour) admit(now time.Time, t *transit, link Link) (reject *wire.Refusal) {
	b, o, rules := t.Burst, t.origin, n.gate.Policy().For(t.Type)
	// The lock keeps a stream in order while it moves from one link to another.
	o.mu.Lock()
	defer o.mu.Unlock()
	start := o.firstNew(b)
	if start == len(b.Leaves) {
		return n.ignorePacket(ErrForwardedBefore, b)
	}
	// Otherwise a relay off the path could send a stream's last event ahead, and so make
	// duplicates of the rest.
	if !link.OnReversePath(now, b) {
		return n.ignorePacket(errWrongSide, b)
	}
	link.Arrived(now, b)
	wait := o.allowance.Take(b.Time, len(b.Leaves)-start, accounts.Size(b.Leaves[start:]))
	if wait > 0 && n.judgeUnder(rules.RateMode, overAllowance(b.Publisher), rootOf(b.Publisher), b.Type, len(b.Leaves)-start) {
		return nil
	}
	if r := o.take(now, b); r != nil {
		return n.ignorePacket(r, b)
	}
	if r := n.admitEvents(b, start, t.shared, &rules); r != nil {
		return r
	}
	if len(b.Admitted) > 0 {
		link.Forward(t.position)
	}
	return nil
}

// admitEvents sets b.Admitted to the events from start on that the grants, our topics and our schema allow.
func (n *Neighbour) admitEvents(b *Burst, start int, shared SharedGrant, rules *policies.Rules) (reject *wire.Refusal) {
	if r := n.checkEvents(b, start, shared); r != nil {
		return n.Reject(r)
	}
	n.judgeTopics(b, rules.Topic)
	if checker := n.gate.checkerOf(rules.Schema); checker != nil {
		n.judgeEvents(rules.SchemaMode, b, checker.Check, wire.Schema, "does not fit this relay's schema")
	}
	return nil
}

//nolint:unparam // so that it can be returned
func (n *Neighbour) ignorePacket(r *wire.Refusal, b *Burst) (reject *wire.Refusal) {
	n.Drop(r, rootOf(b.Publisher), b.Type, len(b.Leaves))
	return nil
}

func (n *Neighbour) checkEvents(b *Burst, start int, shared SharedGrant) (reject *wire.Refusal) {
	b.Admitted, b.Positions = b.Admitted[:0], b.Positions[:0]
	by := b.Publisher.Signer()
	scope, granted := b.Publisher.PublishScope(b.Type)
	if !granted {
		return n.ungranted(b.Publisher, b.Type, len(b.Leaves)-start)
	}
	outside := 0
	for i := start; i < len(b.Leaves); i++ {
		e, err := event.Decode(b.Leaves[i].Data)
		switch {
		case err != nil:
			return wire.Refuse(wire.Schema, "it forwarded what is no event: %v", err)
		case !scope.Allows(e, by):
			b.Admitted, b.Positions = b.Admitted[:0], b.Positions[:0]
			return wire.Refuse(wire.NotGranted, "it forwarded an event that is outside the grant of %q", b.Publisher.Name())
		case !shared.Allows(e, by):
			outside++
		default:
			b.Admitted, b.Positions = append(b.Admitted, e), append(b.Positions, i)
		}
	}
	if outside > 0 {
		n.Drop(NotCarried(b.Type), rootOf(b.Publisher), b.Type, outside)
	}
	return nil
}

// judgeEvents makes a check of each admitted event in a mode. It reports the events that fail
// in one refusal, and takes them out of the burst if that binds.
func (n *Neighbour) judgeEvents(mode policies.Mode, b *Burst, check func(event.Event) error, reason wire.Reason, fault string) {
	if mode == policies.Off {
		return
	}
	var failed []int
	var last error
	for i, e := range b.Admitted {
		if err := check(e); err != nil {
			failed, last = append(failed, i), err
		}
	}
	if last != nil && n.judgeUnder(mode, wire.Refuse(reason, "an event of %q %s: %v", b.Publisher.Signer().Name, fault, last), rootOf(b.Publisher), b.Type, len(failed)) {
		b.Admitted, b.Positions = without(b.Admitted, failed), without(b.Positions, failed)
	}
}

// without removes from s the elements at some places, which are in order.
func without[T any](s []T, places []int) []T {
	kept := s[:0]
	for i, v := range s {
		if _, found := slices.BinarySearch(places, i); !found {
			kept = append(kept, v)
		}
	}
	return kept
}

// ungranted returns a rejection unless it may be our own trust that narrows the grant.
func (n *Neighbour) ungranted(publisher *identity.Credential, eventType string, events int) (reject *wire.Refusal) {
	if _, foreign := publisher.Voucher(); foreign {
		n.Drop(wire.Refuse(wire.NotGranted, "%q is not trusted here to publish %s; `weir trust list` shows for what its root is", publisher.Name(), eventType), rootOf(publisher), eventType, events)
		return nil
	}
	return wire.Refuse(wire.NotGranted, "it forwarded %s for %q, who has no grant to publish that", eventType, publisher.Name())
}

// firstNew returns the position of the first leaf that is no duplicate.
func (o *origin) firstNew(b *Burst) int {
	h := atIngress(b)
	s := o.streams.Find(&h)
	if s == nil {
		return 0
	}
	i, _ := slices.BinarySearchFunc(b.Leaves, s.Next(), func(l pla.Leaf, next uint64) int { return cmp.Compare(b.First+uint64(l.Index), next) })
	return i
}

var (
	errUnknownPublisher = wire.Refuse(wire.Untrusted, "the publisher's credential is unknown, or under a root that this relay does not trust; add that with `weir trust add`")
	errImpostor         = wire.Refuse(wire.BadSignature, "it forwarded a packet that names another party's credential")
	errWrongSide        = wire.Refuse(wire.Replay, "the packet came from a side of the mesh where its ingress is not; this passes once routes have settled")
	errLinkBudget       = wire.Defer(wire.Rate, 0, "the link is over its budget, so events were dropped; raise mesh.budget at the receiving relay")
)

// ErrForwardedBefore refuses duplicates, which no subscriber misses.
var ErrForwardedBefore = wire.Refuse(wire.Replay, "the events came before, and were not forwarded again")

// NotCarried refuses what one end of a link has no grant for.
func NotCarried(eventType string) *wire.Refusal {
	return wire.Refuse(wire.NotGranted, "this link is not granted these events of %s; issue both relays a grant for them", eventType)
}

func overAllowance(publisher *identity.Credential) *wire.Refusal {
	return wire.Defer(wire.Rate, 0, "%q has signed more than its credential allows; its ingress relay should slow it", publisher.Name())
}
