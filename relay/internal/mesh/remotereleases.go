package mesh

import (
	"cmp"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	// One ingress may release twice as fast as weir does. The burst is for what a slow link has bunched.
	releaseLimit, releaseBurst = 2 * releaseRate, 128 << 20
	maxReleaseStreams          = 1024
	// releaseGrace is how long a stream may stand still behind its count before the rest is a gap.
	releaseGrace = releasePatience + 2*time.Second
)

var (
	errReleaser       = wire.Refuse(wire.Untrusted, "held events were released by a relay that is not trusted here, or is revoked or listed; `weir trust add` adds its root")
	errReleaseRoot    = wire.Refuse(wire.Untrusted, "held events were released whose publisher is under a root that is not trusted here; `weir trust add` adds it")
	errReleaseStale   = wire.Refuse(wire.Stale, "a release was signed more than %v from this relay's time; check the clocks", pla.TransitTolerance)
	errReleasedBefore = wire.Refuse(wire.Replay, "a release came before, or from a side of the mesh where its ingress is not")
	errReleaseRate    = wire.Defer(wire.Rate, 0, "another relay releases held events faster, or in more families, than this one takes")
)

// A releaser is another relay that has lately released events.
type releaser struct {
	streams   *pla.Window[releaseProgress]
	allowance *rate.Limiter
}

// releaseProgress is what has become of one stream of releases.
type releaseProgress struct {
	tree    treeKey
	count   uint64    // that its ingress has announced
	settled uint64    // the numbers below have come, or subscribers have been told of a gap
	since   time.Time // when it last moved, or fell behind its count
}

func (l *Link) receiveRelease(now time.Time, body []byte) (reject *wire.Refusal) {
	l.reader.changes = 1 + len(body)/datagramBytesPerChange
	r, err := wire.ParseRelease(body)
	if err != nil || !isFamily(r.Notice.Type) {
		return l.malformed("a release")
	}
	b, frame := new(admission.Burst), outbox.BufferOf(r.Packet)
	defer frame.Release()
	if len(r.Packet) > 0 && (b.Parse(frame.B) != nil || event.Family(b.Type) != r.Notice.Type || !r.Names(&b.Packet)) {
		return l.Reject(wire.Refuse(wire.Replay, "it forwarded events as released that their ingress has not released"))
	}
	by, reject := l.authenticate(r.Notice)
	if reject != nil {
		return reject
	}
	tree := treeKey{r.Notice.Type, r.Root()}
	f, ignore := l.takeRelease(now, tree, r.Notice, by, b)
	if ignore != nil {
		l.Drop(ignore, tree.root, tree.family, len(b.Leaves))
		return nil
	}
	if len(r.Packet) > 0 {
		b.Mark, b.Publisher = wire.MarkReleased, l.node.setup.Notices.Verify(r.Chain)
		// Relays further on learn of what is shed here by the number that they miss.
		if shed, reject := l.TransitReleased(now, b, transitLink{l}); shed || reject != nil {
			return reject
		}
	}
	l.node.forwardRelease(f, r.Notice, b, l)
	if len(b.Admitted) > 0 {
		l.counters.received.Add(int64(len(b.Admitted)))
		l.port.Publish(b, frame)
	}
	return nil
}

func isFamily(name string) bool { return name != event.AnyType && name == event.Family(name) }

// takeRelease makes a duplicate of an authentic notice, whose signer by is nil if it is not trusted.
func (l *Link) takeRelease(now time.Time, tree treeKey, signed *wire.Notice, by *identity.Credential, b *admission.Burst) (_ *family, ignore *wire.Refusal) {
	n := l.node
	switch {
	case by == nil || !by.Has(identity.RoleRelay) || by.ValidAt(signed.Time) != nil || n.setup.Lists.Refuse(by) != nil:
		return nil, errReleaser
	case signed.Fresh(now, pla.TransitTolerance) != nil || signed.Expiry.Sub(signed.Time) > releaseLife:
		return nil, errReleaseStale
	case !l.touches(signed.Type):
		return nil, admission.NotCarried(signed.Type)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.trusts(now, tree) {
		return nil, errReleaseRoot
	}
	f := n.obtainFamily(now, tree, l.id, maxAudited)
	if f == nil {
		return nil, errReleaseRate
	}
	if !f.comesBy(now, l.id, signed.SignerID()) {
		return nil, errReleasedBefore
	}
	from, s := n.releaseStreamOf(now, tree, signed)
	if s != nil && signed.First < s.Next() {
		return nil, errReleasedBefore
	}
	cost := 0
	for _, leaf := range b.Leaves {
		cost += len(leaf.Data)
	}
	if s == nil || !from.allowance.AllowN(now, max(cost, minReleaseCost)) {
		return nil, errReleaseRate
	}
	if signed.First > s.State.settled {
		n.noteLocalLoss(f.name, signed.SignerID(), releaseLost)
	}
	s.Take(signed.First)
	s.State.settled, s.State.since = max(s.State.settled, s.Next()), now
	f.edgeOf(l).noteRecent()
	return f, nil
}

// releaseStreamOf returns the stream of an authentic notice, or nil if its signer has too many.
func (n *Node) releaseStreamOf(now time.Time, tree treeKey, signed *wire.Notice) (*releaser, *pla.Stream[releaseProgress]) {
	from := n.releasers[signed.SignerID()]
	if from == nil {
		from = &releaser{pla.NewWindow[releaseProgress](maxReleaseStreams), rate.NewLimiter(releaseLimit, releaseBurst)}
		n.releasers[signed.SignerID()] = from
	}
	h := signed.Header
	h.First = 0 // where every stream starts
	s, err := from.streams.Open(&h, now)
	if err != nil {
		return from, nil
	}
	s.State.tree = cmp.Or(s.State.tree, tree)
	return from, s
}

// receiveCount takes an ingress's word of how many releases it has made.
func (l *Link) receiveCount(now time.Time, signed *wire.Notice) (reject *wire.Refusal) {
	n := l.node
	if !isFamily(signed.Type) || len(signed.Body) != len(topology.RootTag{}) || signed.Expiry.Sub(signed.Time) > releaseLife {
		return l.malformed("a count of releases")
	}
	if !l.touches(signed.Type) || signed.SignerID() == l.self {
		return nil
	}
	reject = l.refuse(n.setup.Notices.Receive(now, signed, l.id))
	kept := n.setup.Notices.Get(signed.Key())
	n.mu.Lock()
	defer n.mu.Unlock()
	if kept == nil || kept.Notice != signed {
		return reject
	}
	_, s := n.releaseStreamOf(now, treeKey{signed.Type, topology.RootTag(signed.Body)}, signed)
	if s == nil {
		return reject
	}
	p := &s.State
	if p.count <= p.settled {
		p.since = now
	}
	p.count = max(p.count, signed.First)
	if signed.Time.Before(n.started) {
		p.settled = max(p.settled, p.count) // no subscriber here can have missed those
	}
	return reject
}

// reviewReleases tells subscribers of releases that were announced and have not come.
func (n *Node) reviewReleases(now time.Time) {
	for id, from := range n.releasers {
		for s := range from.streams.All() {
			if p := &s.State; p.count > p.settled && now.Sub(p.since) >= releaseGrace {
				p.settled = p.count
				if n.trusted.list.Include(p.tree.root, p.tree.family) {
					n.noteLocalLoss(p.tree.family, id, releaseLost)
				}
			}
		}
		if from.streams.Live(now) == 0 {
			delete(n.releasers, id)
		}
	}
}
