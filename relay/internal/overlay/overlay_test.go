package overlay

import (
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/topology"
)

var room = Room{Most: MaxLinks}

// A scene is one relay's planner in a mesh that is otherwise fixed.
type scene struct {
	*Planner
	now    time.Time
	self   *Relay
	relays []*Relay
	links  []Link
	spare  []identity.ID
	dials  map[identity.ID]int
	// outcomes has those of the relays that do not link.
	outcomes map[identity.ID]Outcome
}

func newScene() *scene {
	s := &scene{Planner: NewPlanner(), now: time.Unix(1e9, 0), dials: map[identity.ID]int{}, outcomes: map[identity.ID]Outcome{}}
	s.self = s.add(identity.ID{100}, "")
	return s
}

func (s *scene) add(id identity.ID, sponsor string) *Relay {
	r := &Relay{ID: id, Sponsor: sponsor, Grants: []Grant{{Type: "quake"}}, Member: topology.Member{Address: "relay.example:7460", Dials: true}}
	s.relays = append(s.relays, r)
	return r
}

// view has the other relays in a row, if they are linked at all.
func (s *scene) view(row bool) *View {
	states := map[identity.ID]topology.State{}
	link := func(a, b identity.ID, spare bool) {
		for _, ends := range [][2]identity.ID{{a, b}, {b, a}} {
			states[ends[0]] = topology.State{Links: append(states[ends[0]].Links, topology.Link{Peer: ends[1], Cost: 1, Whole: []string{"quake"}, Spare: spare})}
		}
	}
	for i := 2; row && i < len(s.relays); i++ {
		link(s.relays[i-1].ID, s.relays[i].ID, false)
	}
	for _, l := range s.links {
		link(s.self.ID, l.Peer, slices.Contains(s.spare, l.Peer))
	}
	return NewView(topology.NewGraph(states), slices.Clone(s.relays), func(identity.ID) bool { return true })
}

func (s *scene) run(d time.Duration, row bool) {
	for end := s.now.Add(d); s.now.Before(end); s.now = s.now.Add(Round) {
		plan := s.Plan(s.now, s.self.ID, room, s.view(row), slices.Clone(s.links), nil)
		for _, w := range plan.Dial {
			s.dials[w.ID]++
			s.Dialled(s.now, w, s.outcomes[w.ID])
			if s.outcomes[w.ID] == Linked {
				s.links = append(s.links, Link{Peer: w.ID, Sponsor: w.Sponsor, Purpose: w.Purpose, Dialled: true, Began: s.now})
			}
		}
		s.spare = plan.Spare
		s.links = slices.DeleteFunc(s.links, func(l Link) bool { return slices.Contains(plan.Close, l.Peer) })
	}
}

// want takes the first bytes of the neighbours' ids.
func (s *scene) want(t *testing.T, want ...byte) {
	t.Helper()
	var got []byte
	for _, l := range s.links {
		got = append(got, l.Peer[0])
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Fatalf("the links are to %v, want %v", got, want)
	}
}

func TestIdsThatAreMadeToSurroundARelayGetOneLink(t *testing.T) {
	s := newScene()
	s.add(identity.ID{10}, "")
	s.add(identity.ID{200}, "")
	s.add(identity.ID{50}, "root:honest")
	s.add(identity.ID{99, 255}, "root:hostile")
	for i := range 100 {
		s.add(identity.ID{100, 1, byte(i)}, "root:hostile")
	}
	s.self.Grants = append(s.self.Grants, Grant{Type: "tide"}) // so that the bridges fall to it
	s.run(5*time.Second, true)
	s.want(t, 10, 50, 100, 200)
}

func TestOutsidersGetAShareAndThoseThatJoinAlwaysFindRoom(t *testing.T) {
	var links []Link
	now := time.Unix(1e9, 0)
	fill := func(sponsor string, purpose Purpose) (taken int) {
		for range 100 {
			l := Link{Peer: identity.ID{byte(len(links))}, Sponsor: sponsor, Purpose: purpose, Began: now}
			if displaced, ok := room.Admit(now, links, l); ok && displaced == nil {
				links, taken = append(links, l), taken+1
			}
		}
		return taken
	}
	got := []int{fill("a", Ring), fill("a", Peer), fill("b", Ring), fill("a", Join), fill("c", Join), fill("", Chord), fill("", Ring), fill("", Join)}
	if want := []int{10, 0, 4, 2, 0, 10, 4, 2}; !slices.Equal(got, want) {
		t.Fatalf("took %v, want %v", got, want)
	}
	if displaced, _ := room.Admit(now, links, Link{Purpose: Join}); displaced == nil || displaced.Sponsor != "a" || displaced.Purpose != Join {
		t.Errorf("one of our own that joins displaces %+v", displaced)
	}
	if _, ok := room.Admit(now, links, Link{Sponsor: "c", Purpose: Join}); ok {
		t.Error("an outsider displaces a relay that has only just come")
	}
	if displaced, _ := room.Admit(now.Add(visit), links, Link{Sponsor: "c", Purpose: Join}); displaced == nil || displaced.Sponsor != "a" {
		t.Errorf("later, an outsider that joins displaces %+v", displaced)
	}
}

func TestARelayThatRefusesIsPassedOverAndLeftAlone(t *testing.T) {
	s := newScene()
	for _, id := range []byte{90, 110, 120} {
		s.add(identity.ID{id}, "")
	}
	s.outcomes[identity.ID{110}] = Refused
	s.run(9*time.Minute, true)
	s.want(t, 90, 120)
	if dials := s.dials[identity.ID{110}]; dials != 1 {
		t.Errorf("it was dialled %d times", dials)
	}
	clear(s.outcomes)
	s.Forget()
	s.run(time.Minute, true)
	s.want(t, 90, 110)
}

func TestALinkGoesOnlyOnceNothingNeedsIt(t *testing.T) {
	s := newScene()
	s.add(identity.ID{90}, "")
	s.add(identity.ID{120}, "")
	s.run(2*time.Second, true)
	s.add(identity.ID{110}, "")
	s.run(patience-time.Second, true)
	s.want(t, 90, 110, 120)

	s.links[0].InUse = true
	s.run(time.Minute, true)
	if len(s.spare) > 0 {
		t.Fatal("a tree is moved off a link that it uses")
	}
	s.links[0].InUse = false
	s.run(time.Minute, false) // nothing else leads to it
	s.want(t, 90, 110, 120)
	s.run(2*drain, true)
	s.want(t, 90, 110)
}
