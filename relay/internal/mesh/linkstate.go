package mesh

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	stateLife    = 15 * time.Minute
	stateRefresh = 5 * time.Minute
	// stateSpacing lets changes that come together share one link state, and one graph.
	stateSpacing = 50 * time.Millisecond
	// Another relay's link state is taken at this pace, and the latest of the rest later.
	stateRate, stateBurst = 1, 20

	maxRelays = 1024 // under one root
	// maxStrangers bounds the relays under roots that are not trusted here. They are in the
	// graph all the same, since their neighbours' trees must agree with ours.
	maxStrangers = 256
)

var errRelays = wire.Refuse(wire.TooLarge, "this relay knows as many relays of one organisation, or of untrusted ones, as it can; split the mesh")

// An atlas holds the link state of every relay.
type atlas struct {
	records map[identity.ID]*record
	byRoot  map[identity.ID]int // strangers are under the zero id
	graph   *topology.Graph
	reach   *topology.Tree
	changed bool // since the graph was drawn
	drawn   time.Time
	due     time.Time // no record needs maintaining before

	logs     []topology.Log // this relay's
	outdated bool           // our own link state is
	told     time.Time
	seq      uint64
}

type record struct {
	account
	pace    *rate.Limiter
	waiting *account    // newer, but it came too soon
	side    identity.ID // by which it was last reached
}

type account struct {
	notice *wire.Notice
	state  topology.State
	root   identity.ID
	name   string
}

func newAtlas() atlas {
	return atlas{records: map[identity.ID]*record{}, byRoot: map[identity.ID]int{}, graph: topology.NewGraph(nil)}
}

func (a *atlas) isNew(n *wire.Notice) bool {
	r := a.records[n.SignerID()]
	return r == nil || n.First > r.notice.First && (r.waiting == nil || n.First > r.waiting.notice.First)
}

func (l *Link) receiveLinkState(now time.Time, ls *wire.Notice) (reject *wire.Refusal) {
	n := l.node
	if !inForce(now, ls, stateLife) || !locked(n, func() bool { return n.atlas.isNew(ls) }) {
		return nil
	}
	cred, reject := l.authenticate(ls)
	if reject != nil {
		return reject
	}
	state, err := topology.ParseState(ls.Body)
	if err != nil {
		return l.malformed("link state")
	}
	news := account{notice: ls, state: state}
	if cred != nil && cred.Has(identity.RoleRelay) {
		news.root, news.name = cred.Root(), cred.Name()
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	a, id := &n.atlas, ls.SignerID()
	switch r := a.records[id]; {
	case !a.isNew(ls):
	case id == n.ID(): // from before a restart, by a clock that was ahead
		a.seq, a.outdated = max(a.seq, ls.First), true
		n.wake()
	case r == nil && !a.hasRoom(news.root):
		l.Ignore(errRelays, "", 0)
	case r != nil && !r.pace.AllowN(now, 1):
		r.waiting, a.due = &news, now
	default:
		a.put(id, news)
		n.flood(ls, l)
	}
	return nil
}

func (a *atlas) hasRoom(root identity.ID) bool {
	if root == (identity.ID{}) {
		return a.byRoot[root] < maxStrangers
	}
	return a.byRoot[root] < maxRelays
}

func (a *atlas) put(id identity.ID, news account) {
	r := a.records[id]
	if r == nil {
		r = &record{pace: rate.NewLimiter(stateRate, stateBurst)}
		a.records[id] = r
	} else {
		a.byRoot[r.root]--
	}
	a.byRoot[news.root]++
	a.changed = a.changed || r.notice == nil || !bytes.Equal(r.notice.Body, news.notice.Body)
	r.account, r.waiting, a.due = news, nil, earlier(a.due, news.notice.Expiry)
}

// maintainAtlas drops the link state that has run out, and takes in what has waited.
func (n *Node) maintainAtlas(now time.Time) {
	a := &n.atlas
	a.outdated = a.outdated || len(n.allLinks()) > 0 && now.Sub(a.told) >= stateRefresh
	if now.Before(a.due) {
		return
	}
	a.due = now.Add(stateLife)
	for id, r := range a.records {
		if r.waiting != nil && r.pace.AllowN(now, 1) {
			a.put(id, *r.waiting)
			n.flood(r.notice, nil)
		}
		if a.due = earlier(a.due, r.notice.Expiry); r.waiting != nil {
			a.due = now
		}
		if !now.Before(r.notice.Expiry) {
			delete(a.records, id)
			a.byRoot[r.root]--
			a.changed = true
		}
	}
	maps.DeleteFunc(a.byRoot, func(_ identity.ID, n int) bool { return n == 0 })
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// tellLinkState signs the relay's links if they have changed.
func (n *Node) tellLinkState(now time.Time) {
	a := &n.atlas
	if !a.outdated || now.Sub(a.told) < stateSpacing {
		return
	}
	state := topology.State{Logs: a.logs}
	for _, l := range n.allLinks() {
		state.Links = append(state.Links, l.describe())
	}
	a.outdated, a.told, a.seq = false, now, max(a.seq+1, uint64(now.UnixNano()))
	if ls := n.sign(pla.Header{Kind: pla.KindLinkState, First: a.seq, Time: now, Expiry: now.Add(stateLife)}, state.Encode()); ls != nil {
		me := n.self.Load().cred
		a.put(me.ID(), account{ls, state, me.Root(), me.Name()})
		n.flood(ls, nil)
	}
}

func (a *atlas) redraw(now time.Time, self identity.ID) {
	states := make(map[identity.ID]topology.State, len(a.records))
	for id, r := range a.records {
		states[id] = r.state
	}
	a.graph, a.changed, a.drawn = topology.NewGraph(states), false, now
	a.reach = a.graph.Tree(now, self, topology.Control, nil)
	for id, route := range a.reach.All() {
		a.records[id].side = route.NextHop
	}
}

func (a *atlas) reaches(id identity.ID) bool {
	_, ok := a.reach.Route(id)
	return ok
}

func (a *atlas) inOrder() (states []*wire.Notice) {
	for _, r := range a.records {
		states = append(states, r.notice)
	}
	slices.SortFunc(states, func(x, y *wire.Notice) int { return bytes.Compare(x.Signer[:], y.Signer[:]) })
	return states
}
