package pattern_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client/pattern"
	"github.com/weir-relay/weir/event"
)

func parseEvent(t *testing.T, text string) event.Event {
	t.Helper()
	e, err := event.ParseJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func drain(m *pattern.Matcher[int], now int64) (matches [][]int) {
	for match := m.Next(now); match != nil; match = m.Next(now) {
		matches = append(matches, match)
	}
	return matches
}

func newMatcher(t *testing.T, text string, memory int) *pattern.Matcher[int] {
	t.Helper()
	p, err := pattern.Parse(text, event.AnyType)
	if err != nil {
		t.Fatal(err)
	}
	return pattern.NewMatcher[int](p, pattern.Options{Time: "t", Tolerance: time.Second, Memory: memory})
}

// feed returns the matches among events, as lists of their positions.
func feed(t *testing.T, m *pattern.Matcher[int], events ...string) string {
	t.Helper()
	var matches [][]int
	for i, text := range events {
		m.Add(&pattern.Input{Event: parseEvent(t, text), Tie: [3]uint64{uint64(i)}}, func() (int, int) { return i, 0 })
		matches = append(matches, drain(m, m.Newest())...)
	}
	return fmt.Sprint(append(matches, drain(m, pattern.End)...))
}

func TestTheDocumentedSelections(t *testing.T) {
	for _, c := range []struct{ pattern, events, want string }{
		{"(a) FOLLOWED BY (b)", "aab", "[[1 2]]"},
		{"(a) FOLLOWED BY (b)", "abb", "[[0 1]]"},
		{"(a) FOLLOWED BY (b)", "abab", "[[0 1] [2 3]]"},
		{"(a) FOLLOWED BY (b)", "axxxxxxxxxb", "[[0 10]]"},
		{"(a) FOLLOWED BY (b)", "axxxxxxxxxxb", "[]"},
		{"(a) 3 TIMES", "aaaaaaa", "[[0 1 2] [3 4 5]]"},
		{"(a) 3 TIMES FOLLOWED BY (b)", "aaaaab", "[[2 3 4 5]]"},
		{"(a) FOLLOWED BY (b) FOLLOWED BY (c)", "abbac", "[[0 2 4]]"},
		{"ALL OF ((a), (b))", "bba", "[[1 2]]"},
	} {
		var events []string
		for i, name := range c.events {
			events = append(events, fmt.Sprintf(`{"t":%d,"%c":true}`, i, name))
		}
		if got := feed(t, newMatcher(t, c.pattern+" WITHIN 10s", 1<<20), events...); got != c.want {
			t.Errorf("%s over %s: got %s, want %s", c.pattern, c.events, got, c.want)
		}
	}
}

func TestEverySpellingOfATimeIsTheSameInstant(t *testing.T) {
	for _, spelling := range []string{
		`"2020-01-27T21:06:44.69Z"`, `"2020-01-27 16:06:44.690-05:00"`, `"2020-01-28T02:36:44.690000+0530"`, `1580159204.69`, `1.58015920469e9`, `1580159204690`,
		`1580159204690.0`, `1580159204690000`, `1580159204690000000`, `"1580159204690000"`, `"1580159204.690000000"`,
	} {
		m := newMatcher(t, "() WITHIN 1s", 1<<20)
		feed(t, m, `{"t":`+spelling+`}`)
		if m.Newest() != 1580159204690000000 {
			t.Errorf("%s was read as %d, with losses %v", spelling, m.Newest(), m.Losses())
		}
	}
	for _, spelling := range []string{`"2020-01-27T21:06:44"`, `"9999-01-01T00:00:00Z"`, `""`, `"1.5s"`, `-1`, `1e300`, `99999999999`, `true`, `null`} {
		m := newMatcher(t, "() WITHIN 1s", 1<<20)
		if got := feed(t, m, `{"t":`+spelling+`}`); got != "[]" || !errors.Is(m.Losses()[0].Cause, pattern.ErrIncomplete) {
			t.Errorf("%s was taken for a time", spelling)
		}
	}
}

func TestKeysOfSeveralAttributesDoNotRunTogether(t *testing.T) {
	m := newMatcher(t, `() 2 TIMES BY x, geo."a ""b""" WITHIN 1s`, 1<<20)
	got := feed(t, m, `{"t":0,"x":"ab","geo":{"a \"b\"":"c"}}`, `{"t":0,"x":"a","geo":{"a \"b\"":"bc"}}`, `{"t":0,"x":"ab"}`, `{"t":0,"x":"ab","geo.a \"b\"":"c"}`)
	if losses := m.Losses(); got != "[[0 3]]" || len(losses) != 1 || losses[0].Events != 1 {
		t.Errorf("got %s, with losses %v", got, losses)
	}
}

func TestALateEventIsReportedAndLeftOut(t *testing.T) {
	m := newMatcher(t, "(a) FOLLOWED BY (b) WITHIN 1m", 1<<20)
	got := feed(t, m, `{"t":10,"b":true}`, `{"t":20,"b":true}`, `{"t":5,"a":true}`)
	losses := m.Losses()
	if got != "[]" || len(losses) != 1 || !errors.Is(losses[0].Cause, pattern.ErrLate) || !strings.Contains(losses[0].Cause.Error(), "15s behind") {
		t.Errorf("got %s, with losses %v", got, losses)
	}
	if m.Lost() {
		t.Error("the loss would be reported twice")
	}
}

func TestTheQuietestKeysAreEvictedAndCounted(t *testing.T) {
	const keys = 1000
	m := newMatcher(t, "(a) FOLLOWED BY (b) WITHIN 1h BY k", 100<<10)
	var events []string
	for k := range keys {
		events = append(events, fmt.Sprintf(`{"t":%d,"a":true,"k":%[1]d}`, k))
	}
	got := feed(t, m, append(events, `{"t":1000,"b":true,"k":0}`, `{"t":1000,"b":true,"k":990}`)...)
	losses, want := m.Losses(), fmt.Sprintf("of %d keys", keys-1-m.Open())
	if got != "[[990 1001]]" || len(losses) != 1 || !errors.Is(losses[0].Cause, pattern.ErrEvicted) || !strings.Contains(losses[0].Cause.Error(), want) {
		t.Errorf("got %s, with losses %v; want those %s", got, losses, want)
	}
}

func TestWhatIsOverIsForgottenWithoutEviction(t *testing.T) {
	m := newMatcher(t, "ALL OF ((a) 3 TIMES, (b) FOLLOWED BY (a)) WITHIN 20s BY k", 64<<10)
	var events []string
	for i := range 20000 {
		events = append(events, fmt.Sprintf(`{"t":%d,"a":%t,"b":%t,"k":%d}`, i, i%3 > 0, i%7 == 0, i/50*2+i%2))
	}
	if got := feed(t, m, events...); got == "[]" || m.Lost() || m.Open() > 4 {
		t.Errorf("%d keys are open, with losses %v", m.Open(), m.Losses())
	}
}

func TestTheHeapStaysNearTheBound(t *testing.T) {
	const memory = 8 << 20
	live := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	for text, perKey := range map[string]int{"(a) FOLLOWED BY (b)": 1, "(a) 30 TIMES FOLLOWED BY (b)": 40} {
		m, before := newMatcher(t, text+" WITHIN 1h BY k", memory), live()
		for i := range 100_000 { // all of one time, so that none becomes due
			m.Add(&pattern.Input{Event: parseEvent(t, fmt.Sprintf(`{"t":0,"a":true,"k":%d}`, i/perKey))}, func() (int, int) { return i, 0 })
			m.Next(m.Newest())
		}
		if used := live() - before; used > memory*5/4 || used < memory/2 || !m.Lost() {
			t.Errorf("%s: %d bytes are in use under a bound of %d", text, used, memory)
		}
	}
}
