package pattern_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client/pattern"
	"github.com/weir-relay/weir/event"
)

// absenceReference follows the words of docs/reference/filters.md. The input ends with its latest event.
func absenceReference(s, absent shape, within int, facts []fact) (matches [][]int) {
	facts = slices.Clone(facts)
	slices.SortStableFunc(facts, func(a, b fact) int { return a.time - b.time })
	unused, pending := map[int][]fact{}, map[int][]fact{}
	for _, f := range facts {
		for key, match := range pending {
			if f.time-match[len(match)-1].time > within {
				var ids []int
				for _, used := range match {
					ids = append(ids, used.id)
				}
				matches, unused[key] = append(matches, ids), nil
				delete(pending, key)
			}
		}
		if f.key == 0 {
			continue
		}
		if len(absent.ways([]fact{f})) > 0 {
			delete(pending, f.key)
		}
		recent := slices.DeleteFunc(append(unused[f.key], f), func(old fact) bool { return f.time-old.time > within })
		unused[f.key] = recent
		var best uint
		for _, set := range s.ways(recent) {
			first, bestFirst := set&-set, best&-best
			if set>>(len(recent)-1) == 1 && pending[f.key] == nil && (first > bestFirst || first == bestFirst && set > best) {
				best = set
			}
		}
		for i, used := range recent {
			if best>>i&1 == 1 {
				pending[f.key] = append(pending[f.key], used)
			}
		}
	}
	return matches
}

// A restarter is a matcher that is often replaced by one which has only the events that it still kept.
type restarter struct {
	t       *testing.T
	p       *pattern.Pattern
	matcher *pattern.Matcher[int]
	kept    map[int]fact
}

const disorder = 3

func (r *restarter) restart() {
	r.matcher = pattern.NewMatcher[int](r.p, pattern.Options{Time: "t", Tolerance: disorder * time.Second, Memory: pattern.DefaultMemory})
	r.matcher.OnDrop(func(id int) { delete(r.kept, id) })
	kept := r.kept
	r.kept = map[int]fact{}
	for _, id := range slices.Sorted(maps.Keys(kept)) {
		r.add(kept[id])
	}
}

// add gives a fact as from a log. Its clock is a second ahead of the facts', since 0 stands for a file.
func (r *restarter) add(f fact) {
	f.time++
	in := f.input(r.t)
	f.time--
	in.Arrived, in.Seen, in.Replayed = seconds(f.time+1), pattern.End, true
	r.matcher.Add(in, func() (int, int) { r.kept[f.id] = f; return f.id, 0 })
}

func seconds(n int) int64 { return int64(n) * int64(time.Second) }

func sorted(matches [][]int) [][]int {
	return slices.SortedFunc(slices.Values(matches), slices.Compare)
}

func TestAbsencesAndRestartsEqualTheReference(t *testing.T) {
	seeds, total := uint64(400), 0
	if testing.Short() {
		seeds = 60
	}
	for seed := range seeds {
		r := rand.New(rand.NewPCG(seed, 1))
		s, absent, within := randomShape(r, r.IntN(3)), randomShape(r, 0), r.IntN(12)
		if r.IntN(3) == 0 {
			absent = shape{op: "any", parts: []shape{absent, randomShape(r, 0)}}
		}
		text := fmt.Sprintf("%s NOT FOLLOWED BY %s WITHIN %ds BY k", s, absent, within)
		if seed%5 == 0 {
			text = fmt.Sprintf("%s WITHIN %ds BY k", s, within)
		}
		p, err := pattern.Parse(text, event.AnyType)
		if err != nil && strings.Contains(err.Error(), "too many ways") {
			continue
		} else if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		file := pattern.NewMatcher[int](p, pattern.Options{Time: "t", Tolerance: disorder * time.Second, Memory: pattern.DefaultMemory})
		durable := &restarter{t: t, p: p}
		durable.restart()
		var facts []fact
		var fromFile, fromLog [][]int
		newest := 0
		for id, now := 0, 0; id < 100; id, now = id+1, now+r.IntN(2)+r.IntN(20)/19*r.IntN(15) {
			f := fact{id, now + r.IntN(disorder+1), r.IntN(4), r.IntN(8), []string{"x", "x.y", "z"}[r.IntN(3)]}
			facts, newest = append(facts, f), max(newest, f.time)
			file.Add(f.input(t), func() (int, int) { return id, 0 })
			fromFile = append(fromFile, drain(file, file.Newest())...)
			if r.IntN(10) == 0 {
				durable.restart()
			}
			durable.add(f)
			if p.Absence() {
				durable.matcher.Confirm(seconds(now + 1))
			}
			fromLog = append(fromLog, drain(durable.matcher, seconds(now+1))...)
		}
		want := reference(s, within, facts)
		if p.Absence() {
			want = absenceReference(s, absent, within, facts)
			durable.matcher.Finish(seconds(newest + 1))
			total += len(want)
		}
		fromFile, fromLog = append(fromFile, drain(file, pattern.End)...), append(fromLog, drain(durable.matcher, pattern.End)...)
		if !slices.EqualFunc(sorted(fromFile), sorted(want), slices.Equal) || !slices.EqualFunc(sorted(fromLog), sorted(want), slices.Equal) {
			t.Fatalf("seed %d: %s\nfile %v\n log %v\nwant %v", seed, text, sorted(fromFile), sorted(fromLog), sorted(want))
		}
		byEnd := func(a, b []int) int { return cmp.Compare(facts[a[len(a)-1]].time, facts[b[len(b)-1]].time) }
		if !slices.IsSortedFunc(fromFile, byEnd) {
			t.Fatalf("seed %d: %s: the matches are out of order: %v", seed, text, fromFile)
		}
	}
	if total < 3*int(seeds) {
		t.Errorf("the traces gave only %d absences", total)
	}
}

func TestTheDocumentedAbsences(t *testing.T) {
	for _, c := range []struct{ pattern, events, want string }{
		{"(a) NOT FOLLOWED BY (a)", "aaxxaxxxxaaxxxx", "[[4] [10]]"},
		{"(a) NOT FOLLOWED BY (a)", "axxx", "[]"},
		{"(a) NOT FOLLOWED BY (b)", "axxbxxxx", "[]"},
		{"(a) NOT FOLLOWED BY (b)", "aaaaaaaaa", "[[0] [4]]"},
		{"(a) 2 TIMES NOT FOLLOWED BY (a)", "aaaaaxxxx", "[[3 4]]"},
		{"(a) FOLLOWED BY (c) NOT FOLLOWED BY (b)", "axxcxxbxx", "[]"},
	} {
		var events []string
		for i, name := range c.events {
			events = append(events, fmt.Sprintf(`{"t":%d,"%c":true}`, i, name))
		}
		if got := feed(t, newMatcher(t, c.pattern+" WITHIN 3s", 1<<20), events...); got != c.want {
			t.Errorf("%s over %s: got %s, want %s", c.pattern, c.events, got, c.want)
		}
	}
}

func TestAWrongTimeInAFileChangesNoOtherKey(t *testing.T) {
	const year = 365 * 24 * 3600
	for _, offset := range []func(round int) int{
		func(int) int { return year },
		func(int) int { return -year },
		func(round int) int { return year * (round % 30 / 29) },
	} {
		var events []string
		for round := range 50 {
			now := 2*year + 10*round
			if round < 20 || round > 40 {
				events = append(events, fmt.Sprintf(`{"t":%d,"k":"quiet"}`, now))
			}
			events = append(events, fmt.Sprintf(`{"t":%d,"k":"a"}`, now), fmt.Sprintf(`{"t":%d,"k":"b"}`, now), fmt.Sprintf(`{"t":%d,"k":"c"}`, now),
				fmt.Sprintf(`{"t":%d,"k":"d"}`, now), fmt.Sprintf(`{"t":%d,"k":"wrong"}`, now+offset(round)))
		}
		m := newMatcher(t, "() NOT FOLLOWED BY () WITHIN 1m BY k", 1<<20)
		var others []string
		for _, id := range strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(feed(t, m, events...))) {
			var i int
			if _, err := fmt.Sscan(id, &i); err != nil || !strings.Contains(events[i], "wrong") {
				others = append(others, events[i])
			}
		}
		if want := fmt.Sprintf(`{"t":%d,"k":"quiet"}`, 2*year+190); !slices.Equal(others, []string{want}) {
			t.Errorf("with an offset of %d: got %v, want %s", offset(29), others, want)
		}
	}
}

func TestAnAbsenceWithNoRoomIsALoss(t *testing.T) {
	const keys = 1000
	m := newMatcher(t, "(a) NOT FOLLOWED BY (b) WITHIN 1h BY k", 100<<10)
	var events []string
	for k := range keys {
		events = append(events, fmt.Sprintf(`{"t":%d,"a":true,"k":%[1]d}`, k))
	}
	got := feed(t, m, append(events, `{"t":9000}`)...)
	losses, want := m.Losses(), fmt.Sprint(keys-strings.Count(got, "[")+1, " pending absences")
	if !strings.HasPrefix(got, "[[0] [1]") || len(losses) != 1 || !errors.Is(losses[0].Cause, pattern.ErrEvicted) || !strings.Contains(losses[0].Cause.Error(), want) {
		t.Errorf("got %s, with losses %v; want %s", got, losses, want)
	}
}

// The model: with a gap each second, an absence is reported once, as doubtful, and at most a window late.
func TestGapsPutAnAbsenceOffOnlyOnce(t *testing.T) {
	for text, want := range map[string]int{"(a) NOT FOLLOWED BY (a)": 9, "(a) NOT FOLLOWED BY (b)": 5} {
		for _, restarts := range []bool{false, true} {
			p, err := pattern.Parse(text+" WITHIN 3s", event.AnyType)
			if err != nil {
				t.Fatal(err)
			}
			e, err := event.ParseJSON([]byte(`{"a":true}`))
			if err != nil {
				t.Fatal(err)
			}
			var m *pattern.Matcher[int]
			var putOff int64
			now := 1
			for ; now < 30; now++ {
				if m == nil || restarts {
					m = pattern.NewMatcher[int](p, pattern.Options{Memory: 1 << 20})
					m.Add(&pattern.Input{Event: e, Time: seconds(1), Arrived: seconds(1), Seen: seconds(1)}, func() (int, int) { return 0, 0 })
					m.WasPutOff(putOff)
				}
				m.Missed(seconds(now), seconds(now))
				m.Confirm(seconds(now))
				if m.Next(seconds(now)) != nil {
					break
				}
				putOff = m.PutOff()
			}
			if now < 5 || now > want || !restarts && now != want || !m.Doubtful() || m.Pending() != 0 {
				t.Errorf("%s, restarts %t: reported at %d, doubtful %t; want %d", text, restarts, now, m.Doubtful(), want)
			}
		}
	}
}

func TestAnAbsenceThatIsNeverConfirmedIsDoubtfulOnceOverdue(t *testing.T) {
	m := newMatcher(t, "(a) NOT FOLLOWED BY (b) WITHIN 3s", 1<<20)
	m.Add(&pattern.Input{Event: parseEvent(t, `{"a":true,"t":1}`), Arrived: seconds(1), Seen: seconds(1)}, func() (int, int) { return 0, 0 })
	m.Hold(3 * time.Second)
	if m.Next(seconds(100)) != nil || !m.Behind(seconds(8)) || m.Behind(seconds(7)) {
		t.Fatal("it is not held for just one window")
	}
	m.Overdue(seconds(5))
	if m.Next(seconds(100)) == nil || !m.Doubtful() {
		t.Error("it is not reported as doubtful")
	}
}
