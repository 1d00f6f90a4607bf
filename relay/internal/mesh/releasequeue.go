package mesh

import (
	"crypto/sha256"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

const (
	// An ingress sends this many bytes of releases a second. Each packet counts for at least minReleaseCost.
	releaseRate    = 8 << 20
	minReleaseCost = 4 << 10
	// releaseSlack is how much of that pace a late step may make up for.
	releaseSlack = 50 * time.Millisecond
	// releasePatience is how long a packet waits for slow links, so that no neighbour can hold up a release.
	releasePatience = 5 * time.Second
	// releaseSettle is how long after a change of the graph releases wait, for other relays to see it too.
	releaseSettle = time.Second
	// releasePart bounds the events in one frame, which leaves room for two chains.
	releasePart = event.MaxSize

	// Past the first of these bytes the releaser is asked to wait, and past the second its events are lost.
	releasesAhead, maxReleasesQueued = 1 << 20, 256 << 20

	// releaseLife is that of the notices. An ingress starts a new stream after half of it without a release.
	releaseLife = 10 * time.Minute
	countEvery  = time.Second
)

// A releaseQueue has the events that this relay has released, until they are sent. No filter is known
// for a publisher that has left, so they go over the whole of their family's tree.
type releaseQueue struct {
	inbox async.Queue[*queuedRelease]
	size  atomic.Int64

	// The rest belongs to the node's lock.
	queue   []*queuedRelease
	next    time.Time // when the pace allows another
	streams map[treeKey]*releaseStream
}

type queuedRelease struct {
	tree   treeKey
	burst  *admission.Burst // nil if the events cannot be sent
	frame  *outbox.Buffer
	size   int64
	since  time.Time
	stream pla.StreamID
	number uint64
}

// A releaseStream numbers the releases on one tree, so that other relays can tell a loss or a replay.
type releaseStream struct {
	id            pla.StreamID
	next, counted uint64
	countedAt     time.Time
}

// queueRelease takes no lock.
func (n *Node) queueRelease(b *admission.Burst, frame *outbox.Buffer) {
	defer n.wake()
	q, tree := &n.releases, treeKeyOf(b)
	// Only the key that the publisher named can release. It is gone if the relay has had a new one since.
	if !n.Linked() || b.Ingress != n.ID() || q.size.Load() > maxReleasesQueued {
		q.inbox.Push(&queuedRelease{tree: tree})
		return
	}
	for rest := b.Clone(); len(rest.Admitted) > 0; {
		count, part := countThatFit(rest.Admitted), rest
		part.Admitted, part.Positions = rest.Admitted[:count], rest.Positions[:count]
		rest.Admitted, rest.Positions = rest.Admitted[count:], rest.Positions[count:]
		r := &queuedRelease{tree: tree, burst: &part, frame: frame, size: b.CloneSize(frame.B)}
		frame.Retain()
		q.size.Add(r.size)
		q.inbox.Push(r)
	}
}

// countThatFit returns how many of the first events go in one frame.
func countThatFit(events []event.Event) int {
	size := 0
	for i, e := range events {
		size += len(e.Bytes())
		if size > releasePart && i > 0 {
			return i
		}
	}
	return len(events)
}

// sendReleases sends what the pace and the links allow, and reports whether anything is left to send.
func (n *Node) sendReleases(now time.Time) (pending bool) {
	q := &n.releases
	for _, r := range q.inbox.Drain(nil) {
		n.number(now, r)
		if r.burst != nil {
			q.queue = append(q.queue, r)
		}
	}
	if earliest := now.Add(-releaseSlack); q.next.Before(earliest) {
		q.next = earliest
	}
	for len(q.queue) > 0 && !q.next.After(now) && n.sendRelease(now, q.queue[0]) {
		q.queue[0].frame.Release()
		q.size.Add(-q.queue[0].size)
		q.queue[0], q.queue = nil, q.queue[1:]
	}
	return n.announceCounts(now) || len(q.queue) > 0
}

// number counts a release before it is sent. So it becomes a gap if it never is, even after a crash.
func (n *Node) number(now time.Time, r *queuedRelease) {
	s := n.releases.streams[r.tree]
	if s == nil {
		seed := n.seedFor("releases", r.tree.family, string(r.tree.root[:]), now.String())
		s = &releaseStream{id: pla.StreamID(seed[:])}
		n.releases.streams[r.tree] = s
	}
	r.since, r.stream, r.number = now, s.id, s.next
	s.next++
}

// sendRelease reports false if the events have to wait.
func (n *Node) sendRelease(now time.Time, r *queuedRelease) bool {
	f := n.obtainFamily(now, r.tree, identity.ID{}, maxFamilies)
	if f == nil {
		return true
	}
	if now.Sub(r.since) < releasePatience && !n.readyFor(now, f, r.burst) {
		return false
	}
	h := pla.Header{Kind: pla.KindRelease, Type: f.name, Stream: r.stream, First: r.number, Time: now, Expiry: now.Add(releaseLife)}
	if signed := n.sign(h, wire.ReleaseBody(f.root, &r.burst.Packet, r.burst.Positions)); signed != nil {
		n.forwardRelease(f, signed, r.burst, nil)
	}
	n.releases.next = n.releases.next.Add(time.Duration(releaseCost(r.burst)) * time.Second / releaseRate)
	return true
}

// readyFor reports whether the tree is steady, and each of its links has room for b.
func (n *Node) readyFor(now time.Time, f *family, b *admission.Burst) bool {
	chains := len(b.Publisher.String()) + len(n.self.Load().Credential.String())
	size := releaseCost(b) + chains + sha256.Size*b.Count + minReleaseCost // no less than its frame
	full := slices.ContainsFunc(f.edges, func(e *edge) bool { return e.onTree && !e.link.port.CanOffer(size) })
	return !full && !n.own.outdated && !n.states.changed && now.Sub(n.states.built) >= releaseSettle
}

// releaseCost is what the admitted events of b count for against an ingress's pace.
func releaseCost(b *admission.Burst) (bytes int) {
	for _, at := range b.Positions {
		bytes += len(b.Leaves[at].Data)
	}
	return max(bytes, minReleaseCost)
}

// forwardRelease sends each neighbour on the tree, other than from, the admitted events of b that its link
// carries. With none it still gets the notice, or it would take the number for a loss.
func (n *Node) forwardRelease(f *family, signed *wire.Notice, b *admission.Burst, from *Link) {
	var (
		frame []byte
		last  []int // the positions in frame
	)
	for _, l := range n.allLinks() {
		if l == from || l.id == signed.SignerID() || !slices.Contains(f.tree().Neighbours, l.id) {
			continue
		}
		positions := l.carriedOf(b)
		if frame == nil || !slices.Equal(positions, last) {
			r := wire.Release{Notice: signed}
			if len(positions) > 0 {
				r.Chain, r.Packet = b.Publisher.String(), b.AppendSubset(nil, positions)
			}
			frame, last = r.Append(nil), positions
		}
		// A proof can outgrow the leaves that it stands for.
		l.counters.countSent(len(positions), len(frame) <= wire.MaxBody && l.port.Offer(frame))
	}
}

// carriedOf returns the positions of the admitted events that are within the link's grants.
func (l *Link) carriedOf(b *admission.Burst) (positions []int) {
	if len(b.Admitted) == 0 {
		return nil
	}
	grant, carried := l.Carries(b.Type)
	for i, e := range b.Admitted {
		if carried && grant.Allows(e, b.Publisher.Signer()) {
			positions = append(positions, b.Positions[i])
		}
	}
	return positions
}

// announceCounts tells all relays how far each stream has come, by a way that loses nothing. It
// reports whether a count has yet to be told.
func (n *Node) announceCounts(now time.Time) (pending bool) {
	for tree, s := range n.releases.streams {
		switch since := now.Sub(s.countedAt); {
		case s.counted == s.next:
			if since > releaseLife/2 {
				delete(n.releases.streams, tree)
			}
		case since < countEvery:
			pending = true
		default:
			s.counted, s.countedAt = s.next, now
			h := pla.Header{Kind: pla.KindReleaseCount, Type: tree.family, Stream: s.id, First: s.next, Time: now, Expiry: now.Add(releaseLife)}
			if signed := n.sign(h, tree.root[:]); signed != nil {
				n.setup.Notices.Announce(&gossip.Notice{Notice: signed})
			}
		}
	}
	return pending
}
