package mesh_test

import (
	"crypto/ed25519"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/overlay"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	families = 40
	// These are the default policy's: three quarters of the keepalive, and the handshake's timeout.
	silenceTimeout, dialTimeout = 7500 * time.Millisecond, 10 * time.Second
)

// A joinedMesh is relays that choose their links with the real planner, and admit them by the real bounds. The
// simulation stands in for package link: a dial takes three round trips, and a relay retries its join address each second.
//
// If routed, each relay also has a real node, which floods signed link state and forwards real events. If not, all
// that are connected share one graph, which is up to a round old, and no link is ever in use.
type joinedMesh struct {
	*world
	routed  bool
	paused  bool
	joiners []*joiner
	byID    map[identity.ID]*joiner

	made, ended int // links
	signed      int // link states, counting one a round at most for each relay
	stale       bool
	graph       *topology.Graph
	hops        map[arrival]int
}

func newJoinedMesh(t *testing.T, seed uint64, routed bool) *joinedMesh {
	return &joinedMesh{world: unlinked(t, seed, 0), routed: routed, byID: map[identity.ID]*joiner{}, hops: map[arrival]int{}}
}

type arrival struct {
	event int64
	at    *joiner
}

type joiner struct {
	*relay
	overlay.Relay
	planner  *overlay.Planner
	members  *mesh.Members
	changed  <-chan struct{}
	view     *overlay.View
	links    []*joinedLink
	contacts []*overlay.Relay
	nextJoin time.Time

	alive, silent, outdated bool
}

type joinedLink struct {
	overlay.Link
	*end
	mesh  *joinedMesh
	at    *joiner
	other *joinedLink
	spare bool
}

var fullRoom = overlay.Room{Most: overlay.MaxLinks}

func familyName(rank int) string { return fmt.Sprint("family", rank) }

// someFamilies makes from 1 to 7 draws by Zipf's law.
func (w *world) someFamilies() (names []string) {
	for draws := 1 + w.IntN(7); draws > 0; {
		if rank := 1 + w.IntN(families); w.IntN(rank) == 0 {
			names, draws = append(names, familyName(rank)), draws-1
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// add makes a relay, and does not start it.
func (m *joinedMesh) add(types ...string) *joiner {
	key, grants := ed25519.NewKeyFromSeed(new(m.seed())[:]), []identity.Grant{}
	for _, name := range types {
		grants = append(grants, identity.Grant{Type: name})
	}
	name := fmt.Sprint("relay-", len(m.joiners))
	cred, err := identity.IssueFromRoot(m.root, key.Public().(ed25519.PublicKey), identity.Claims{
		Name: name, Roles: []identity.Role{identity.RoleRelay}, Publish: grants, Subscribe: grants, IssuedAt: m.now, Expires: m.now.Add(24 * time.Hour),
	})
	testbed.Check(m.t, err)
	j := &joiner{relay: &relay{Identity: &identity.Identity{Key: key, Credential: cred}}, Relay: overlay.RelayOf(cred), planner: overlay.NewPlanner()}
	j.Member = topology.Member{Address: name + ".example:7460", Dials: true}
	m.chains[cred.String()], m.byID[j.ID], m.joiners = cred, j, append(m.joiners, j)
	return j
}

func (j *joiner) carries(family string) bool {
	return slices.ContainsFunc(j.Grants, func(g overlay.Grant) bool { return event.Includes(g.Type, family) })
}

func (m *joinedMesh) living() []*joiner {
	return slices.DeleteFunc(slices.Clone(m.joiners), func(j *joiner) bool { return !j.alive })
}

func (m *joinedMesh) launch(j *joiner) {
	j.alive, m.stale = true, true
	if m.routed {
		m.startNode(j)
		j.view, _ = j.members.View()
	}
}

func (m *joinedMesh) startNode(j *joiner) {
	m.start(j.relay)
	j.node.SetMember(j.Member)
	j.members, j.changed = j.node.Members(), j.node.WatchLinks()
}

// startRouting gives nodes to relays that have their links already. No relay plans until their link state has spread.
func (m *joinedMesh) startRouting() {
	m.routed, m.paused = true, true
	for _, j := range m.joiners {
		m.startNode(j)
		for _, l := range j.links {
			l.link = j.node.Attach(m.now, netip.IPv6Loopback(), l.other.at.Credential, l)
			l.setSpare(l.spare)
		}
	}
	m.run(2 * time.Second)
	m.paused = false
}

// kill has a relay's connections reset, or else leaves its neighbours to notice its silence.
func (m *joinedMesh) kill(j *joiner, silent bool) {
	j.alive, j.silent, j.node = false, silent, nil
	for _, l := range j.links {
		l.link = nil
		m.after(map[bool]time.Duration{true: silenceTimeout, false: l.cable.delay}[silent], l.other.close)
	}
}

// keepRounds has each relay plan once a round, at its own moment.
func (m *joinedMesh) keepRounds() {
	if m.stale && !m.routed {
		m.share()
	}
	for i, j := range m.joiners {
		if j.alive {
			m.after(overlay.Round*time.Duration(i)/time.Duration(len(m.joiners)), func() { m.plan(j) })
		}
		if j.outdated {
			j.outdated, m.signed = false, m.signed+1
		}
	}
	m.after(overlay.Round, m.keepRounds)
}

func (j *joiner) state() topology.State {
	state := topology.State{Member: &j.Member}
	for _, l := range j.links {
		state.Links = append(state.Links, topology.Link{Peer: l.Peer, Cost: 1, Whole: l.types(), Spare: l.spare})
	}
	return state
}

func (l *joinedLink) types() (shared []string) {
	narrow, broad := l.at, l.other.at
	if narrow.carries(event.AnyType) {
		narrow, broad = broad, narrow
	}
	for _, g := range narrow.Grants {
		if broad.carries(g.Type) {
			shared = append(shared, g.Type)
		}
	}
	return shared
}

// updateGraph returns the relays that have started. One that has died keeps its last link state.
func (m *joinedMesh) updateGraph() (relays []*overlay.Relay) {
	states := map[identity.ID]topology.State{}
	for _, j := range m.joiners {
		if j.alive || len(j.links) > 0 {
			r := j.Relay
			states[j.ID] = j.state()
			r.Links = states[j.ID].Links
			relays = append(relays, &r)
		}
	}
	m.graph, m.stale = topology.NewGraph(states), false
	return relays
}

// share gives one view to each part of the mesh. A relay that has had no link yet knows only itself.
func (m *joinedMesh) share() {
	relays := slices.DeleteFunc(m.updateGraph(), func(r *overlay.Relay) bool { return len(r.Links)+len(m.byID[r.ID].contacts) == 0 })
	seen := map[identity.ID]bool{}
	for _, j := range m.living() {
		if seen[j.ID] {
			continue
		}
		if len(j.links)+len(j.contacts) == 0 {
			j.view = overlay.NewView(m.graph, nil, func(identity.ID) bool { return false })
			continue
		}
		part := map[identity.ID]bool{j.ID: true}
		for id := range m.graph.Tree(m.now, j.ID, topology.Control, nil).All() {
			part[id] = true
		}
		view := overlay.NewView(m.graph, relays, func(id identity.ID) bool { return part[id] })
		for id := range part {
			seen[id], m.byID[id].view = true, view
		}
	}
}

func (j *joiner) planned() (links []overlay.Link) {
	var inUse map[identity.ID]bool
	if j.node != nil {
		inUse = j.node.LinksInUse()
	}
	for _, l := range j.links {
		l.InUse = inUse[l.Peer]
		links = append(links, l.Link)
	}
	return links
}

func (j *joiner) linkTo(id identity.ID) *joinedLink {
	if i := slices.IndexFunc(j.links, func(l *joinedLink) bool { return l.Peer == id }); i >= 0 {
		return j.links[i]
	}
	return nil
}

func (m *joinedMesh) plan(j *joiner) {
	if !j.alive || m.paused {
		return
	}
	if len(j.changed) > 0 {
		<-j.changed
		j.view, _ = j.members.View()
	}
	if first := m.joiners[0]; j != first && !j.view.Reaches(first.ID) && j.linkTo(first.ID) == nil && !m.now.Before(j.nextJoin) {
		j.nextJoin = m.now.Add(time.Second)
		m.dial(j, first, overlay.Join, func(overlay.Outcome) {})
	}
	plan := j.planner.Plan(m.now, j.ID, fullRoom, j.view, j.planned(), j.contacts)
	for _, w := range plan.Dial {
		m.dial(j, m.byID[w.ID], w.Purpose, func(o overlay.Outcome) { j.planner.Dialled(m.now, w, o) })
	}
	for _, l := range j.links {
		l.setSpare(slices.Contains(plan.Spare, l.Peer))
	}
	for _, id := range plan.Close {
		j.linkTo(id).hangUp()
	}
}

func (m *joinedMesh) dial(from, to *joiner, purpose overlay.Purpose, done func(overlay.Outcome)) {
	c := &cable{delay: m.upTo(20*time.Millisecond) + time.Millisecond}
	m.after(map[bool]time.Duration{true: dialTimeout, false: 6 * c.delay}[to.silent], func() {
		if from.alive && to.alive && (from.linkTo(to.ID) != nil || m.connect(from, to, purpose, c)) {
			done(overlay.Linked)
		} else {
			done(overlay.Failed)
		}
	})
}

func (m *joinedMesh) connect(from, to *joiner, purpose overlay.Purpose, c *cable) bool {
	out := &joinedLink{Link: overlay.Link{Peer: to.ID, Purpose: purpose, Dialled: true, Began: m.now}, at: from}
	in := &joinedLink{Link: overlay.Link{Peer: from.ID, Purpose: purpose, Began: m.now}, at: to}
	displaced, taken := fullRoom.Admit(m.now, to.planned(), in.Link)
	if _, kept := fullRoom.Admit(m.now, from.planned(), out.Link); !taken || !kept || to.linkTo(from.ID) != nil {
		return false
	}
	if displaced != nil {
		to.linkTo(displaced.Peer).hangUp()
	}
	out.other, in.other = in, out
	for _, l := range []*joinedLink{out, in} {
		j, peer := l.at, l.other.at
		l.mesh, l.end = m, &end{world: m.world, cable: c, relay: j.relay, introduced: map[[32]byte]bool{}}
		j.links, j.outdated = append(j.links, l), true
		j.contacts = slices.Insert(slices.DeleteFunc(j.contacts, func(r *overlay.Relay) bool { return r.ID == peer.ID }), 0, &peer.Relay)
		j.contacts = j.contacts[:min(len(j.contacts), overlay.MaxLinks)]
		l.setSpare(l.Dialled && purpose.Temporary())
		if m.routed {
			l.link = j.node.Attach(m.now, netip.IPv6Loopback(), peer.Credential, l)
			m.tend(j.relay)
		}
		if len(j.links) > overlay.MaxLinks {
			m.t.Fatalf("%s has %d links", j.Credential.Name(), len(j.links))
		}
	}
	out.far, in.far = in.end, out.end
	m.made, m.stale = m.made+1, true
	return true
}

func (l *joinedLink) setSpare(spare bool) {
	if l.spare != spare {
		l.spare, l.at.outdated, l.mesh.stale = spare, true, true
	}
	if l.at.node != nil {
		l.at.node.SetSpare(l.Peer, spare)
		l.world.tend(l.relay)
	}
}

func (l *joinedLink) hangUp() {
	l.close()
	l.world.after(l.cable.delay, l.other.close)
	l.mesh.ended++
}

func (l *joinedLink) close() {
	j := l.at
	if !j.alive || j.linkTo(l.Peer) != l {
		return
	}
	j.links = slices.DeleteFunc(slices.Clone(j.links), func(other *joinedLink) bool { return other == l })
	j.outdated, l.mesh.stale = true, true
	if l.link != nil {
		l.link.Detach()
		l.link = nil
		l.world.tend(j.relay)
	}
}

// Publish counts the hops of events as they arrive.
func (l *joinedLink) Publish(b *admission.Burst, frame *outbox.Buffer) {
	if !l.at.carries(b.Type) {
		l.world.t.Fatalf("an event of %s has come to %s, which lacks the family", b.Type, l.at.Credential.Name())
	}
	for _, e := range b.Admitted {
		n := e.Get("n").Int()
		l.mesh.hops[arrival{n, l.at}] = l.mesh.hops[arrival{n, l.other.at}] + 1
	}
	l.end.Publish(b, frame)
}
