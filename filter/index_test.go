package filter

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weir-relay/weir/event"
)

func checkIndex(t *testing.T, index *Index[int], filters map[int]*Filter, w world) {
	t.Helper()
	var want []int
	for key, f := range filters {
		if f.Match(w.event, w.by) {
			want = append(want, key)
		}
	}
	candidates := index.Candidates(nil, w.event, w.by)
	if slices.ContainsFunc(want, func(key int) bool { return !slices.Contains(candidates, key) }) ||
		slices.ContainsFunc(candidates, func(key int) bool { return filters[key] == nil }) {
		t.Fatalf("on %v: the candidates for %v are %v", w, want, candidates)
	}
	got := index.Match(nil, w.event, w.by)
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) || index.Len() != len(filters) {
		t.Fatalf("on %v:\ngot  %v of %d\nwant %v of %d", w, got, index.Len(), want, len(filters))
	}
}

func TestIndexAgainstMatch(t *testing.T) {
	for seed, v := range []vocabulary{
		rich("a"), rich("a", "b"), plain("a", "b", "c"),
		rich("a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "$publisher", "$issuer"),
		listed("a"), listed("a", "b", "c", "d", "e", "f"),
	} {
		r := rand.New(rand.NewPCG(3, uint64(seed)))
		for _, size := range []int{3, 12, 100, 1500} {
			index, filters := NewIndex[int](), map[int]*Filter{}
			for step := range 500 + 3*size {
				key := r.IntN(size)
				if f, err := Parse(v.expr(r, r.IntN(4)).text); err == nil && r.IntN(4) > 0 {
					filters[key] = f
					index.Add(key, f)
				} else {
					delete(filters, key)
					index.Remove(key)
				}
				if size < 100 || step%20 == 0 {
					checkIndex(t, index, filters, v.world(t, r))
				}
			}
			for key := range size {
				index.Remove(key)
			}
			if !index.root.isEmpty() {
				t.Error("an index with no filters still has nodes")
			}
		}
	}
}

func TestIndexOfLongLists(t *testing.T) {
	list := "(" + series(200, "#", ",") + ")"
	index, filters := NewIndex[int](), map[int]*Filter{}
	texts := []string{
		"a IN " + list, "a NOT IN " + list, "a IN " + list + " AND b IN " + list + " AND c IN " + list,
		"a IN " + list + " AND (" + series(100, "b = # AND c > #", " OR ") + ")", series(12, "x# = 1", " AND "),
	}
	for i := range 8 * len(texts) {
		filters[i] = parse(t, texts[i%len(texts)])
		index.Add(i, filters[i])
	}
	if n := countPlaces(index.root); n > 8*1500 {
		t.Errorf("the filters are filed in %d places", n)
	}
	r := rand.New(rand.NewPCG(4, 4))
	for i := range 300 {
		attrs := map[string]event.Value{}
		for _, name := range []string{"a", "b", "c"} {
			attrs[name] = event.Int(r.Int64N(250))
		}
		for j := range i % 13 {
			attrs[fmt.Sprint("x", j)] = event.Int(1)
		}
		checkIndex(t, index, filters, newWorld(t, attrs, nil))
	}
}

func countPlaces(s slot[int]) int {
	if s.node == nil {
		return oneIf(s.one != nil)
	}
	n := len(s.node.waiting) + len(s.node.finished)
	for _, b := range s.node.branches {
		for _, c := range b.numbers.cells {
			n += countPlaces(c.slot)
		}
	}
	return n
}

// The index may check a few filters that do not match, but not a share of all.
func TestIndexIsSelective(t *testing.T) {
	const size = 8000
	for _, load := range workloads {
		index, filters := NewIndex[int](), make([]*Filter, size)
		for _, i := range rand.New(rand.NewPCG(5, 5)).Perm(size) {
			filters[i] = parse(t, load.filter(i, size))
			index.Add(i, filters[i])
		}
		// With every filter made blank, Match returns all that it would have checked.
		for _, f := range filters {
			*f = Filter{}
		}
		checked := 0
		for i := 0; i < size; i += size / 100 {
			got := index.Match(nil, jsonEvent(t, load.event(i, size)), nil)
			if checked += len(got); !slices.Contains(got, i) {
				t.Fatalf("%s: filter %d was not reached", load.name, i)
			}
		}
		if checked > 100*20 {
			t.Errorf("%s: %d filters checked for each event", load.name, checked/100)
		}
	}
}

// Each of the event's attributes leads to a node, and to none of the filters there.
func TestCandidatesNameTheFiltersBehindDeadEnds(t *testing.T) {
	const paths = 100
	for _, last := range []string{"z = %d", "z = 's%d'", "z%d = 1"} {
		index, attributes := NewIndex[int](), map[string]event.Value{}
		for i := range paths {
			attributes[fmt.Sprint("a", i)] = event.Int(1)
			for j := range 2 * maxBranches {
				index.Add(i*paths+j, parse(t, fmt.Sprintf("a%d = 1 AND "+last, i, j)))
			}
		}
		e, blamed := newWorld(t, attributes, nil).event, map[int]bool{}
		for _, key := range index.Candidates(nil, e, nil) {
			blamed[key/paths] = true
		}
		if matches := index.Match(nil, e, nil); len(blamed) < paths-freeDeadEnds || len(matches) > 0 {
			t.Errorf("%s: %d paths are blamed, and %v match", last, len(blamed), matches)
		}
	}
}

// The elements that lead nowhere are no dead ends, and those that repeat are followed once.
func TestIndexOfALongArray(t *testing.T) {
	index := NewIndex[int]()
	for i := range 200 {
		index.Add(i, parse(t, fmt.Sprintf("'t%d' IN tags", i%2)))
	}
	e := jsonEvent(t, `{"tags": [`+series(5000, `"t0", #`, ",")+`]}`)
	for _, got := range [][]int{index.Match(nil, e, nil), index.Candidates(nil, e, nil)} {
		if len(got) != 100 || slices.ContainsFunc(got, func(key int) bool { return key%2 != 0 }) {
			t.Errorf("got the keys %v, want the even ones", got)
		}
	}
}

func TestIndexMatchesConcurrently(t *testing.T) {
	index := NewIndex[int]()
	for i := range 50 {
		index.Add(i, parse(t, "a = 1 OR b > 0"))
	}
	e := jsonEvent(t, `{"a": 1, "b": 1}`)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 200 {
				if got := index.Match(nil, e, nil); len(got) != 50 {
					t.Errorf("got %d keys, want 50", len(got))
				}
			}
		})
	}
	group.Wait()
}

func FuzzParse(f *testing.F) {
	r := rand.New(rand.NewPCG(6, 6))
	v := rich("a", "b", "$publisher")
	v.arrays = listed().arrays
	var worlds []world
	for range 30 {
		f.Add(v.expr(r, 2).text)
		worlds = append(worlds, v.world(f, r))
	}
	for _, c := range syntaxErrors {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := Parse(text)
		if err != nil {
			if strings.ContainsAny(err.Error(), "\n\r\x1b") || strings.Count(syntaxError(t, err).Caret(), "\n") != 1 {
				t.Fatalf("unsafe error %q", err)
			}
			return
		}
		again := parse(t, parsed.String())
		index, filters := NewIndex[int](), map[int]*Filter{}
		for i := range 2 * maxWaiting {
			filters[i] = parsed
			index.Add(i, again)
		}
		catchAll, covers, overlaps := CatchAll(parsed), parsed.Covers(nil), parsed.Overlaps(again)
		for _, w := range worlds {
			checkIndex(t, index, filters, w)
			if got := parsed.Match(w.event, w.by); got && !overlaps || !got && covers {
				t.Fatalf("on %v: match %v, catch-all %v, covers all %v, overlaps itself %v", w, got, catchAll, covers, overlaps)
			}
		}
	})
}
