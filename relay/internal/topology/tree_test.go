package topology_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/topology"
)

var epoch = time.Unix(1e9, 0)

type states map[identity.ID]topology.State

func id(n int) identity.ID { return sha256.Sum256(fmt.Append(nil, n)) }

func (s states) name(from, to int, link topology.Link) {
	link.Peer = id(to)
	s[id(from)] = topology.State{Links: append(s[id(from)].Links, link)}
}

func (s states) join(link topology.Link, path ...int) states {
	for i := 1; i < len(path); i++ {
		s.name(path[i-1], path[i], link)
		s.name(path[i], path[i-1], link)
	}
	return s
}

func (s states) tree(from int, family string) *topology.Tree {
	return topology.NewGraph(s).Tree(epoch, id(from), family, nil)
}

var plain = topology.Link{Cost: 1, Whole: []string{"*"}}

func TestEveryRelaySeesTheSameSpanningTree(t *testing.T) {
	for seed := range uint64(100) {
		r, s := rand.New(rand.NewPCG(seed, 0)), states{}
		n := 2 + r.IntN(20)
		for i := 1; i < 2*n; i++ {
			a, b := i, r.IntN(i)
			if i >= n {
				a, b = r.IntN(n), r.IntN(n) // loops and repeats too
			}
			s.join(topology.Link{Cost: 1 + r.IntN(2), Whole: []string{"*"}}, a, b)
		}
		trees, ends := map[identity.ID]*topology.Tree{}, 0
		for i := range n {
			trees[id(i)] = s.tree(i, "quake")
			ends += len(trees[id(i)].Neighbours)
		}
		if ends != 2*(n-1) {
			t.Fatalf("seed %d: %d relays have %d link ends on the tree", seed, n, ends)
		}
		for from, tree := range trees {
			for to, route := range tree.All() {
				next, _ := trees[route.NextHop].Route(to)
				if tree.Root != trees[to].Root || next.Hops != route.Hops-1 || !trees[route.NextHop].RoutesVia(from, from) {
					t.Fatalf("seed %d: two relays disagree on the way between them", seed)
				}
			}
		}
	}
}

func TestALinkCountsOnlyAsFarAsBothEndsNameIt(t *testing.T) {
	for family := range strings.FieldsSeq("a b c d e f g h") {
		s := states{}.join(plain, 0, 1, 2, 3)
		s.name(3, 0, plain)
		if route, _ := s.tree(0, family).Route(id(3)); route.Hops != 3 {
			t.Errorf("a link that one end names made a way of %d hops", route.Hops)
		}
		s.name(0, 3, topology.Link{Cost: 100, Whole: []string{"*"}})
		if route, _ := s.tree(0, family).Route(id(3)); route.Hops != 3 {
			t.Errorf("one end's low cost drew the tree onto a link: %d hops", route.Hops)
		}
	}
}

func TestTreesKeepToTheLinksThatCarryTheFamily(t *testing.T) {
	s := states{}.join(topology.Link{Cost: 1, Whole: []string{"quake"}, Partly: []string{"alert"}}, 0, 1, 2).join(plain, 2, 3, 4, 0)
	if _, ok := s.tree(0, "flight").Route(id(1)); ok {
		t.Error("a relay without the grant is on the tree")
	}
	alert := s.tree(0, "alert")
	if _, ok := alert.Route(id(1)); !ok || !alert.RoutesVia(id(4), id(2)) {
		t.Error("a relay with part of the family should be a leaf")
	}
}

func TestARootWithPartOfTheFamilyIsALeafToo(t *testing.T) {
	s := states{}.join(topology.Link{Cost: 1, Partly: []string{"*"}}, 0, 1, 2).join(plain, 2, 3, 4, 0)
	roots := map[identity.ID]bool{}
	for _, family := range strings.Split("abcdefghijklmnopqrstuvwxyz", "") {
		tree := s.tree(0, family)
		if roots[tree.Root] = true; !tree.RoutesVia(id(4), id(2)) {
			t.Errorf("the way for %s is through the relay with part of it", family)
		}
	}
	if !roots[id(1)] {
		t.Error("it was never the root")
	}
}

func TestChangesAreToldApart(t *testing.T) {
	before := states{}.join(plain, 0, 1, 2).tree(0, "quake")
	for _, c := range []struct {
		name  string
		after states
		want  topology.Change
	}{
		{"none", states{}.join(plain, 0, 1, 2), topology.Change{}},
		{"a relay joins", states{}.join(plain, 0, 1, 2, 3), topology.Change{Grown: true}},
		{"a relay leaves", states{}.join(plain, 0, 1), topology.Change{Broken: []identity.ID{id(1)}}},
		{"a way moves", states{}.join(plain, 1, 0, 2), topology.Change{Moved: true, Broken: []identity.ID{id(1)}}},
	} {
		after := topology.NewGraph(c.after).Tree(epoch.Add(time.Second), id(0), "quake", before)
		if got := after.Since(before); got.Moved != c.want.Moved || got.Grown != c.want.Grown || !slices.Equal(got.Broken, c.want.Broken) {
			t.Errorf("%s: got %+v", c.name, got)
		}
		if route, _ := after.Route(id(1)); !route.Since.Equal(epoch) {
			t.Errorf("%s: a way that has not changed dates from %v", c.name, route.Since)
		}
	}
}

func TestBadLinkStateIsRefused(t *testing.T) {
	peer := `{"peer": "` + id(1).String() + `", `
	for body, ok := range map[string]bool{
		`{"links": [` + peer + `"cost": 1, "later": true}]}`: true,
		`{"links": [` + peer + `"cost": 0}]}`:                false,
		`{"links": [` + peer + `"cost": 1001}]}`:             false,
		`{"links": [{"peer": "r2", "cost": 1}]}`:             false,
		`[]`:                                                 false,
	} {
		if _, err := topology.ParseState([]byte(body)); (err == nil) != ok {
			t.Errorf("%s: %v", body, err)
		}
	}
}

func (s states) trust(root identity.ID, eventType string, relays ...int) states {
	for _, n := range relays {
		state := s[id(n)]
		state.Trusts = append(state.Trusts, topology.TrustsOf(map[identity.ID][]string{root: {eventType}})...)
		s[id(n)] = state
	}
	return s
}

func TestTreesAndPathsTakeTheRelaysThatTrustARootBest(t *testing.T) {
	root := id(100)
	for _, c := range []struct {
		short, long string // for what the relays on the two ways from 0 to 2 trust the root
		via         int
	}{{"*", "*", 1}, {"tide", "quake", 4}, {"quake.deep", "quake", 4}, {"tide", "quake.deep", 4}} {
		s := states{}.join(plain, 0, 1, 2).join(topology.Link{Cost: 5, Whole: []string{"*"}}, 2, 3, 4, 0)
		g := topology.NewGraph(s.trust(root, "*", 0, 2).trust(root, c.short, 1).trust(root, c.long, 3, 4))
		if !g.TreeUnder(epoch, id(0), "quake", topology.TagOf(root), nil).RoutesVia(id(c.via), id(2)) {
			t.Errorf("%+v: the tree goes the other way", c)
		}
		if path := g.Path(id(0), id(2), "quake", nil, topology.TagOf(root)); path[1] != id(c.via) {
			t.Errorf("%+v: the path goes the other way", c)
		}
	}
}

func TestARelayThatDoesNotTrustARootIsOnItsTreeOnlyBetweenOthers(t *testing.T) {
	root := id(100)
	g := topology.NewGraph(states{}.join(plain, 0, 1, 2, 3, 4).trust(root, "*", 0, 2))
	tree := g.TreeUnder(epoch, id(0), "quake", topology.TagOf(root), nil)
	if _, on := tree.Route(id(3)); on || !tree.RoutesVia(id(1), id(2)) {
		t.Errorf("the tree has the neighbours %v and the depth %d", tree.Neighbours, tree.Depth)
	}
}
