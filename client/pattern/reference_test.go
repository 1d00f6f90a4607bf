package pattern_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client/pattern"
	"github.com/weir-relay/weir/event"
)

// The reference follows the words of docs/reference/filters.md, and shares no code with the package:
// it lists every way to match, and picks one.

type fact struct {
	id, time, key int // a key of 0 is missing
	kind          int // a bit for each of the attributes a, b and c
	eventType     string
}

type shape struct {
	op        string // "step", "then", "any", "all" or "times"
	parts     []shape
	n         int // a count, or which attribute
	eventType string
}

func randomShape(r *rand.Rand, depth int) shape {
	if depth == 0 || r.IntN(4) == 0 {
		return shape{op: "step", n: r.IntN(3), eventType: []string{"", "", "", "x", "x.y", "z"}[r.IntN(6)]}
	}
	s := shape{op: []string{"then", "then", "any", "all", "times"}[r.IntN(5)], n: 1 + r.IntN(3)}
	for range 2 + r.IntN(4)/3 {
		s.parts = append(s.parts, randomShape(r, depth-1))
	}
	return s
}

func (s shape) String() string {
	var parts []string
	for _, part := range s.parts {
		parts = append(parts, part.String())
	}
	switch s.op {
	case "step":
		return fmt.Sprintf("%s(%c = 1)", s.eventType, 'a'+s.n)
	case "then":
		return "(" + strings.Join(parts, " FOLLOWED BY ") + ")"
	case "times":
		return fmt.Sprintf("(%s %d TIMES)", parts[0], s.n)
	default:
		return s.op + " of (" + strings.Join(parts, ", ") + ")"
	}
}

// ways returns every set of facts that s matches, each as a bit for each position.
func (s shape) ways(facts []fact) (sets []uint) {
	parts := s.parts
	switch s.op {
	case "step":
		for i, f := range facts {
			if f.kind>>s.n&1 == 1 && (s.eventType == "" || strings.HasPrefix(f.eventType, s.eventType)) {
				sets = append(sets, 1<<i)
			}
		}
		return sets
	case "any":
		for _, part := range parts {
			sets = append(sets, part.ways(facts)...)
		}
		return sets
	case "times":
		parts = slices.Repeat(parts[:1], s.n)
	}
	sets = []uint{0}
	for _, part := range parts {
		var longer []uint
		for _, next := range part.ways(facts) {
			for _, set := range sets {
				if s.op == "all" && set&next == 0 || set < next&-next {
					longer = append(longer, set|next)
				}
			}
		}
		slices.Sort(longer)
		sets = slices.Compact(longer)
	}
	return sets
}

func reference(s shape, within int, facts []fact) (matches [][]int) {
	facts = slices.Clone(facts)
	slices.SortStableFunc(facts, func(a, b fact) int { return a.time - b.time })
	unused := map[int][]fact{}
	for _, f := range facts {
		if f.key == 0 {
			continue
		}
		recent := slices.DeleteFunc(append(unused[f.key], f), func(old fact) bool { return f.time-old.time > within })
		unused[f.key] = recent
		var best uint
		for _, set := range s.ways(recent) {
			if first, bestFirst := set&-set, best&-best; first > bestFirst || first == bestFirst && set > best {
				best = set
			}
		}
		if best == 0 {
			continue
		}
		var ids []int
		for i, used := range recent {
			if best>>i&1 == 1 {
				ids = append(ids, used.id)
			}
		}
		matches, unused[f.key] = append(matches, ids), nil
	}
	return matches
}

func (f fact) input(t *testing.T) *pattern.Input {
	key := []string{"null", "1", `"1"`, "true"}[f.key]
	if f.key == 1 && f.id%2 == 0 {
		key = "1.0"
	}
	text := fmt.Sprintf(`{"t":%d,"k":%s,"a":%d,"b":%d,"c":%d}`, f.time, key, f.kind&1, f.kind>>1&1, f.kind>>2)
	return &pattern.Input{Event: parseEvent(t, text), Type: f.eventType, Tie: [3]uint64{uint64(f.id)}}
}

func TestMatchesEqualTheReference(t *testing.T) {
	seeds, total, longest := uint64(1500), 0, 0
	if testing.Short() {
		seeds = 300
	}
	for seed := range seeds {
		r := rand.New(rand.NewPCG(seed, 0))
		s, within := randomShape(r, 1+r.IntN(3)), r.IntN(14)
		text := fmt.Sprintf("%s WITHIN %ds BY k", s, within)
		p, err := pattern.Parse(text, event.AnyType)
		if err != nil && strings.Contains(err.Error(), "too many ways") {
			continue
		} else if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		m := pattern.NewMatcher[int](p, pattern.Options{Time: "t", Tolerance: disorder * time.Second, Memory: pattern.DefaultMemory})
		var facts []fact
		var got [][]int
		for id, now := 0, 0; id < 120; id, now = id+1, now+r.IntN(2) {
			f := fact{id, now + r.IntN(disorder+1), r.IntN(4), r.IntN(8), []string{"x", "x.y", "z"}[r.IntN(3)]}
			facts = append(facts, f)
			m.Add(f.input(t), func() (int, int) { return id, 0 })
			got = append(got, drain(m, m.Newest())...)
		}
		got = append(got, drain(m, pattern.End)...)
		if want := reference(s, within, facts); !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("seed %d: %s\n got %v\nwant %v", seed, text, got, want)
		}
		for _, match := range got {
			total, longest = total+1, max(longest, len(match))
		}
	}
	if total < 10*int(seeds) || longest < 7 {
		t.Errorf("the traces gave only %d matches, of up to %d events", total, longest)
	}
	t.Logf("%d matches, of up to %d events", total, longest)
}
