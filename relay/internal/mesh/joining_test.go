package mesh_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/overlay"
)

// These are the largest meshes whose relays have nodes while they join, and once they have joined. The
// work grows with the cube of the size.
const mostRoutedJoining, mostRouted = 50, 200

func TestJoining(t *testing.T) {
	testbed.Long(t)
	sizes := map[int]bool{10: true, 50: false}
	if *largest != defaultLargest {
		sizes = map[int]bool{*largest: *largest <= mostRoutedJoining}
	}
	for relays, routed := range sizes {
		t.Run(fmt.Sprintf("%d relays", relays), func(t *testing.T) {
			t.Parallel()
			simulateJoining(t, 1, relays, routed)
		})
	}
}

func TestJoiningWithWideGrantsAndRelaysThatOnlyDial(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	m := newJoinedMesh(t, 1, false)
	var many []string
	for rank := range families - 2 {
		many = append(many, familyName(rank+3))
	}
	for i := range 40 {
		types := m.someFamilies()
		switch i {
		case 5, 6:
			types = []string{event.AnyType}
		case 7, 8, 9:
			types = many
		}
		j := m.add(types...)
		if i%2 == 1 {
			j.Address = ""
		}
		m.launch(j)
	}
	m.keepRounds()
	m.await("all have joined", time.Minute)
	m.run(45 * time.Second)
	m.lose(m.joiners[:4], false, nil)
}

func simulateJoining(t *testing.T, seed uint64, relays int, routed bool) {
	m := newJoinedMesh(t, seed, routed)
	m.add(event.AnyType) // as `weir init` makes it
	for range relays - 1 {
		m.add(m.someFamilies()...)
	}
	// Two fifths are to die, the first among them. The last few join one by one.
	doomed, late := slices.Clone(m.joiners), m.joiners[relays-min(20, relays/10):]
	m.Shuffle(relays-1, func(a, b int) { doomed[a+1], doomed[b+1] = doomed[b+1], doomed[a+1] })
	fifth := relays / 5
	writers := m.addClients(doomed[2*fifth:])

	began := m.now
	for _, j := range m.joiners[:relays-len(late)] {
		m.launch(j)
	}
	m.keepRounds()
	m.await("all at once have joined", time.Duration(relays)*time.Second)
	m.run(45 * time.Second)
	t.Logf("%d links were made and %d ended in the first %v", m.made, m.ended, m.now.Sub(began))

	m.made, m.ended, m.signed = 0, 0, 0
	clear(m.traffic)
	for _, j := range late {
		m.launch(j)
		m.run(5 * time.Second)
	}
	m.run(45 * time.Second)
	changed := float64(m.made+m.ended) / float64(len(late))
	t.Logf("one join makes or ends %.1f links, and has %.1f link states signed", changed, float64(m.signed)/float64(len(late)))
	m.logTraffic("for one join", len(late))
	m.made, m.ended = 0, 0
	mean := m.measure()
	if changed > 20 || mean > 12.5 {
		t.Errorf("a join changes %.1f links, and a relay has %.1f; want at most 20, and about 12", changed, mean)
	}
	if !routed && relays <= mostRouted && relays == *largest {
		m.startRouting()
		m.logTraffic("for a start", 1)
		writers = m.addClients(doomed[2*fifth:])
		m.run(5 * time.Second)
		clear(m.traffic)
	}
	if m.routed {
		m.measureEvents(writers)
	}
	if m.made+m.ended > 0 {
		t.Errorf("%d links have changed in a steady mesh", m.made+m.ended)
	}
	m.lose(doomed[:fifth], true, writers)
	m.run(20 * time.Second)
	m.lose(doomed[fifth:2*fifth], false, writers)
}

// addClients subscribes at each relay to all that it carries, and gives each family a publisher at one of some relays.
func (m *joinedMesh) addClients(lasting []*joiner) (writers []*writer) {
	if !m.routed {
		return nil
	}
	for _, j := range m.joiners {
		for _, g := range j.Grants {
			m.subscribe(j.relay, g.Type, "")
		}
	}
	for rank := 1; rank <= families; rank++ {
		if members := carrying(lasting, familyName(rank)); len(members) > 0 {
			writers = append(writers, m.advertise(pick(m.world, members).relay, familyName(rank)))
		}
	}
	m.renewLater(writers)
	return writers
}

func (m *joinedMesh) renewLater(writers []*writer) {
	m.after(4*time.Minute, func() {
		for _, p := range writers {
			h := p.claim.Signed.Header
			h.First, h.Time, h.Expiry = h.First+1, m.now, m.now.Add(h.Expiry.Sub(h.Time))
			signed, err := wire.SignNotice(p.Key, p.Credential, h, p.claim.Signed.Body)
			testbed.Check(m.t, err)
			p.claim.Signed = signed
			p.source.Route(p.claim)
			m.tend(p.relay)
		}
		m.renewLater(writers)
	})
}

func carrying(relays []*joiner, family string) []*joiner {
	return slices.DeleteFunc(slices.Clone(relays), func(j *joiner) bool { return !j.carries(family) })
}

// connected reports whether each family's tree has all its living relays, and no others.
func (m *joinedMesh) connected() bool {
	m.updateGraph()
	m.stale = true
	for rank := 1; rank <= families; rank++ {
		members, reached := carrying(m.living(), familyName(rank)), 1
		if len(members) == 0 {
			continue
		}
		for id := range m.graph.Tree(m.now, members[0].ID, familyName(rank), nil).All() {
			if j := m.byID[id]; !j.alive || !j.carries(familyName(rank)) {
				return false
			}
			reached++
		}
		if reached != len(members) {
			return false
		}
	}
	return true
}

func (m *joinedMesh) await(what string, within time.Duration) {
	began := m.now
	for !m.connected() {
		m.run(max(overlay.Round, within/200))
		if m.now.Sub(began) > within {
			m.t.Fatalf("the families are not connected %v after %s", within, what)
		}
	}
	m.t.Logf("every family is connected %v after %s", m.now.Sub(began), what)
}

// measure returns the mean number of links. Hops are from up to 10 relays of each family to all its others.
func (m *joinedMesh) measure() (meanLinks float64) {
	if !m.connected() {
		m.t.Fatal("some family is not connected")
	}
	var links, most, types, stateBytes, pairs, treeHops, shortestHops int
	for _, j := range m.joiners {
		links, most, types, stateBytes = links+len(j.links), max(most, len(j.links)), types+len(j.Grants), stateBytes+len(j.state().Encode())
	}
	for rank := 1; rank <= families; rank++ {
		family := familyName(rank)
		members := carrying(m.joiners, family)
		m.Shuffle(len(members), func(a, b int) { members[a], members[b] = members[b], members[a] })
		for _, from := range members[:min(10, len(members))] {
			shortest := from.distances(family)
			for id, route := range m.graph.Tree(m.now, from.ID, family, nil).All() {
				pairs, treeHops, shortestHops = pairs+1, treeHops+route.Hops, shortestHops+shortest[m.byID[id]]
			}
		}
	}
	per := func(total, count int) float64 { return float64(total) / float64(count) }
	relays := len(m.joiners)
	m.t.Logf("a relay has %.1f families and %.1f links, at most %d; its link state has a body of %d bytes", per(types, relays), per(links, relays), most, stateBytes/relays)
	m.t.Logf("mean hops: %.2f along the trees, and %.2f by the shortest paths", per(treeHops, pairs), per(shortestHops, pairs))
	return per(links, relays)
}

func (j *joiner) distances(family string) map[*joiner]int {
	hops := map[*joiner]int{j: 0}
	for queue := []*joiner{j}; len(queue) > 0; queue = queue[1:] {
		for _, l := range queue[0].links {
			if _, seen := hops[l.other.at]; !seen && l.other.at.carries(family) {
				hops[l.other.at], queue = hops[queue[0]]+1, append(queue, l.other.at)
			}
		}
	}
	return hops
}

// logTraffic reports what was sent since it was last cleared, other than events and their credentials.
func (m *joinedMesh) logTraffic(what string, parts int) {
	total, ends := -m.traffic[wire.KindDeliver]-m.traffic[wire.KindCredential], 0
	for _, bytes := range m.traffic {
		total += bytes
	}
	for _, j := range m.living() {
		ends += len(j.links)
	}
	if m.routed {
		m.t.Logf("control traffic %s: %d bytes each way on a link", what, total/ends/parts)
	}
	clear(m.traffic)
}

// undelivered returns how many deliveries to living relays are due and missing, and when the last missing event was published.
func (m *joinedMesh) undelivered(events []*posted) (due, missed int, last time.Time) {
	living := m.living()
	for _, p := range events {
		for _, j := range living {
			for _, s := range j.readers {
				if !s.wants(p) {
					continue
				}
				due++
				if !s.got[p] {
					missed, last = missed+1, p.at
				}
			}
		}
	}
	return due, missed, last
}

func (m *joinedMesh) measureEvents(writers []*writer) {
	if *largest != defaultLargest {
		m.run(5 * time.Minute) // in which each relay signs its link state again
		m.logTraffic("for a second with no events", 300)
	}
	events := m.stream(writers, 2*time.Second)
	m.run(time.Second)
	m.logTraffic("for a second of publishing", 2)
	due, missed, _ := m.undelivered(events)
	total := 0
	for _, hops := range m.hops {
		total += hops
	}
	m.t.Logf("%d of %d deliveries were made, over %.2f hops on average", due-missed, due, float64(total)/float64(len(m.hops)))
	if due == 0 || missed > 0 {
		m.t.Error("some are missing")
	}
}

// lose kills relays. Delivery has resumed when the last event that anyone misses has been published.
func (m *joinedMesh) lose(relays []*joiner, silent bool, writers []*writer) {
	const within = 10 * time.Second
	what, began := map[bool]string{true: "a fifth have fallen silent", false: "a fifth have crashed"}[silent], m.now
	for _, j := range relays {
		m.kill(j, silent)
	}
	if !m.routed {
		m.await(what, within)
		return
	}
	events := m.stream(writers, within+2*time.Second)
	m.run(4 * time.Second)
	m.logTraffic("after "+what, 1)
	_, missed, last := m.undelivered(events)
	if missed == 0 {
		last = began
	}
	m.t.Logf("no event is missed that is published over %v after %s", last.Sub(began), what)
	if last.Sub(began) >= within || !m.connected() {
		m.t.Errorf("want delivery to resume within %v", within)
	}
}
