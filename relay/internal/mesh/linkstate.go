package mesh

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	stateRefresh = 5 * time.Minute
	// stateSpacing lets changes that come together share one link state, and one graph.
	stateSpacing = 50 * time.Millisecond
)

// linkStates are those of every relay, as of the latest graph.
type linkStates struct {
	byRelay map[identity.ID]*gossip.Notice
	lastVia map[identity.ID]identity.ID // the neighbour through which each relay was last reached
	graph   *topology.Graph
	reach   *topology.Tree
	built   time.Time
	changed bool // since then

	watchers async.Signal
}

// ownState is the link state that this relay signs.
type ownState struct {
	choice   ownChoice
	logs     topology.Logs
	outdated bool
	signed   time.Time
	seq      uint64
}

// announceLinkState signs the relay's links if they have changed.
func (n *Node) announceLinkState(now time.Time) {
	own, me := &n.own, n.self.Load().Credential
	// A neighbour can bring back one from before a restart, by a clock that was ahead.
	if held := n.setup.Notices.Get(wire.NoticeKey{Kind: pla.KindLinkState, Signer: [32]byte(me.Key())}); held != nil && held.First > own.seq {
		own.seq, own.outdated = held.First, true
	}
	due := own.outdated || n.Linked() && now.Sub(own.signed) >= stateRefresh
	if !due || now.Sub(own.signed) < stateSpacing {
		return
	}
	state := topology.State{Trusts: n.trusted.list, Logs: own.logs}
	for _, l := range n.allLinks() {
		state.Links = append(state.Links, l.describe())
	}
	own.choice.addTo(&state)
	state.Shorten()
	own.outdated, own.signed, own.seq = false, now, max(own.seq+1, uint64(now.UnixNano()))
	if signed := n.sign(pla.Header{Kind: pla.KindLinkState, First: own.seq, Time: now, Expiry: now.Add(gossip.LinkStateLife)}, state.Encode()); signed != nil {
		n.setup.Notices.Announce(&gossip.Notice{Notice: signed, Root: me.Root(), Name: me.Name(), State: state})
	}
}

// updateGraph builds the graph and the trees anew, if the link states have changed.
func (n *Node) updateGraph(now time.Time, tick bool) {
	t := &n.states
	t.changed = n.setup.Notices.LinksChanged() || t.changed
	if !t.changed || !tick && now.Sub(t.built) < stateSpacing {
		return
	}
	states := make(map[identity.ID]topology.State, len(t.byRelay))
	clear(t.byRelay)
	for notice := range n.setup.Notices.All {
		if notice.Kind == pla.KindLinkState {
			id := notice.SignerID()
			t.byRelay[id], states[id] = n.withRoot(notice), notice.State
		}
	}
	t.graph, t.built, t.changed = topology.NewGraph(states), now, false
	t.reach = t.graph.Tree(now, n.ID(), topology.Control, nil)
	maps.DeleteFunc(t.lastVia, func(id, _ identity.ID) bool { return t.byRelay[id] == nil })
	for id, route := range t.reach.All() {
		t.lastVia[id] = route.NextHop
	}
	for _, f := range n.families {
		n.updateTree(now, f)
	}
	t.watchers.Notify()
}

func (t *linkStates) reaches(id identity.ID) bool {
	_, ok := t.reach.Route(id)
	return ok
}

// RemoteLogs are what another trusted relay has said of its logs.
type RemoteLogs struct {
	topology.Logs
	Relay, Root identity.ID
	Name, Chain string
	Reachable   bool
}

// SetLogs tells the mesh which logs this relay has.
func (n *Node) SetLogs(logs topology.Logs) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if old := n.own.logs; logs.Store != old.Store || !slices.Equal(logs.Types, old.Types) {
		n.own.logs, n.own.outdated = logs, n.own.outdated || n.Linked()
		n.wake()
	}
}

// RemoteLogs returns those of each relay whose link state is in force.
func (n *Node) RemoteLogs() (logs []RemoteLogs) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, r := range n.states.byRelay {
		if id != n.ID() && r.Root != (identity.ID{}) {
			logs = append(logs, RemoteLogs{r.State.Logs, id, r.Root, r.Name, r.Chain, n.states.reaches(id)})
		}
	}
	return logs
}

// WatchLinks returns a channel that has a value after any change to the link states.
func (n *Node) WatchLinks() <-chan struct{} { return n.states.watchers.Watch() }
