package identity

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

// chainOf has a step for each text, from the root down, with grants split by ";".
func chainOf(texts ...string) *Credential {
	var steps []Claims
	for i, text := range texts {
		steps = append(steps, issuerClaims(fmt.Sprint("step ", i), strings.Split(text, ";")...))
	}
	return must(roots.Verify(signChain(steps...)))
}

func TestScope(t *testing.T) {
	for _, c := range []struct {
		steps        []string
		want         string
		wide, exempt bool
	}{
		{[]string{"wide *", "wide a"}, "a.b", true, true},
		{[]string{"wide *", "a"}, "a.b", false, false},
		{[]string{"wide *", "a: x = 1"}, "a.b: x = 1", false, true},
		{[]string{"wide *", "a: x = 1;a.b"}, "a.b", false, false},
		{[]string{"wide *", "a: x = 1;wide c"}, "a.b: x = 1", false, true},
		{[]string{"*", "a: x = 1"}, "a.b: x = 1", false, false},
		{[]string{"*", "wide a"}, "a.b", false, false},
		{[]string{"a: x = 1", "a"}, "a.b: x = 1", false, true},
		{[]string{"a: x = 1;a.b: x = 2", "a: y = 1"}, "a.b: (x = 1 OR x = 2) AND (y = 1)", false, true},
		{[]string{"wide *", "wide a.b.c"}, "nothing", false, false},
		{[]string{"a.bc", "wide *"}, "nothing", false, false},
	} {
		s, ok := chainOf(c.steps...).SubscribeScope("a.b")
		if s.String() != c.want || ok != (c.want != "nothing") || s.Wide() != c.wide || s.Exempt() != c.exempt {
			t.Errorf("%q: got %q, wide %v, exempt %v", c.steps, s, s.Wide(), s.Exempt())
		}
	}
}

func TestScopeAgainstFilters(t *testing.T) {
	s, _ := chainOf("a: x < 10;a: x >= 10 AND x < 20", "a: x > 5").PublishScope("a")
	for text, want := range map[string][2]bool{
		"x BETWEEN 6 AND 19": {true, true}, "x > 15": {false, true}, "x = 2": {false, false}, "x = 30": {false, false},
	} {
		f := must(filter.Parse(text))
		if got := [2]bool{s.Covers(f), s.Overlaps(f)}; got != want {
			t.Errorf("%s: covers and overlaps are %v", text, got)
		}
	}
	if s.Covers(nil) || !s.Overlaps(nil) {
		t.Error("a nil filter should stand for every event")
	}
	if none := (Scope{}); none.Allows(event.Event{}, nil) || none.Covers(nil) || none.Overlaps(nil) {
		t.Error("the zero Scope grants something")
	}
}

func TestPacketPathDoesNotAllocate(t *testing.T) {
	c := chainOf("wide *", "a: x > 1 AND $publisher = 'step 1'")
	s, _ := c.PublishScope("a")
	e := eventOf(`{"x":2}`)
	if n := testing.AllocsPerRun(100, func() {
		_, _, _, _ = c.Hash(), c.Key(), c.ID(), c.Expires()
		if !c.Has(RoleIssuer) || c.ValidAt(epoch) != nil || !s.Allows(e, c.Signer()) {
			t.Fatal("refused")
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

var someTypes = []string{"*", "a", "a.b", "a.b.c", "ab"}

func randomStep(r *rand.Rand, name string) Claims {
	c := issuerClaims(name)
	for range r.IntN(12) {
		text := someTypes[r.IntN(len(someTypes))]
		if r.IntN(3) > 0 {
			text += fmt.Sprintf(": x %s %d", []string{"<", ">", "=", "<>"}[r.IntN(4)], r.IntN(5))
		}
		list := []*[]Grant{&c.Publish, &c.Subscribe}[r.IntN(2)]
		*list = append(*list, grants([]string{"", "wide "}[r.IntN(2)]+text)...)
	}
	c.Roles = append(c.Roles, allRoles[r.IntN(3)])
	c.IssuedAt = epoch.Add(-time.Duration(r.IntN(5)) * time.Hour)
	c.Expires = epoch.Add(time.Duration(1+r.IntN(5)) * time.Hour)
	c.Allowance = Allowance{Events: float64(r.IntN(4)), Burst: r.IntN(9), Bytes: float64(r.IntN(4)), ByteBurst: r.IntN(9)}.WithDefaults()
	return c
}

func TestChainGrantsExactlyWhatEveryStepDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var allowed int
	for range 400 {
		steps := make([]Claims, 1+r.IntN(4))
		for i := range steps {
			steps[i] = randomStep(r, fmt.Sprint("step ", i))
		}
		c := must(roots.Verify(signChain(steps...)))
		all := func(ok func(Claims) bool) bool {
			return !slices.ContainsFunc(steps, func(s Claims) bool { return !ok(s) })
		}

		for _, role := range allRoles {
			if c.Has(role) != all(func(s Claims) bool { return slices.Contains(s.Roles, role) }) {
				t.Fatalf("role %s of %v", role, steps)
			}
		}
		at := epoch.Add(time.Duration(r.IntN(11)-5) * time.Hour)
		if (c.ValidAt(at) == nil) != all(func(s Claims) bool { return !at.Before(s.IssuedAt) && at.Before(s.Expires) }) {
			t.Fatalf("validity at %v of %v", at, steps)
		}
		if a := c.Allowance(); !all(func(s Claims) bool {
			b := s.Allowance
			return (b.Events == 0 || a.Events > 0 && a.Events <= b.Events && a.Burst <= b.Burst) &&
				(b.Bytes == 0 || a.Bytes > 0 && a.Bytes <= b.Bytes && a.ByteBurst <= b.ByteBurst)
		}) {
			t.Fatalf("allowance %v of %v", a, steps)
		}

		for _, typ := range someTypes {
			publish, _ := c.PublishScope(typ)
			subscribe, _ := c.SubscribeScope(typ)
			for d, scope := range map[direction]Scope{publishing: publish, subscribing: subscribe} {
				granted := func(ok func(Grant) bool) bool {
					return all(func(s Claims) bool {
						return slices.ContainsFunc(s.grants(d), func(g Grant) bool { return event.Includes(g.Type, typ) && ok(g) })
					})
				}
				if scope.Wide() != granted(func(g Grant) bool { return g.Wide }) {
					t.Fatalf("wide to %s %s of %v", d, typ, steps)
				}
				for x := range 5 {
					e, only := eventOf(fmt.Sprintf(`{"x":%d}`, x)), must(filter.Parse(fmt.Sprint("x = ", x)))
					want := granted(func(g Grant) bool { return g.Filter.Match(e, nil) })
					if scope.Allows(e, nil) != want || scope.Covers(only) && !want || want && !scope.Overlaps(only) {
						t.Fatalf("%s %s %s of %v", d, typ, e, steps)
					}
					if want {
						allowed++
					}
				}
			}
		}
	}
	if allowed < 1000 {
		t.Errorf("only %d events were allowed, which proves little", allowed)
	}
}
