package sweeps

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
)

// Honest yields variants of an honest trace that look like abuse but are none. A name
// may come several times.
func Honest(trace []Line, seed uint64) iter.Seq2[string, []Line] {
	h := honest{trace: trace, half: len(trace) / 2, Rand: rand.New(rand.NewPCG(seed, 0))}
	h.seen = slices.DeleteFunc(slices.Clone(trace[max(0, h.half-watched):h.half+1]), func(l Line) bool { return l.Type != trace[h.half].Type })
	h.space = survey(h.seen)
	return func(yield func(string, []Line) bool) {
		ok := yield("as-is", trace) && yield("one-identity", h.alone(0)) && yield("one-identity", h.alone(h.half)) &&
			yield("heartbeats", h.heartbeats()) && yield("counters", numbered(h.heartbeats())) &&
			yield("swarms", h.swarms()) && yield("backfills", h.backfills())
		for quarter := 1; ok && quarter < 4; quarter++ {
			rest := trace[len(trace)*quarter/4:]
			ok = yield("empty-relay", rest[:min(len(rest), 3000)])
		}
		for turn := 0; ok && turn < lateTurns; turn++ {
			ok = yield("late-arrival", h.late(turn))
		}
	}
}

const (
	lateTurns = 5
	// extras is how many made-up publishers a variant adds, and extraLength their events.
	extras, extraLength = 6, 300
)

type honest struct {
	*rand.Rand
	trace []Line
	half  int
	seen  []Line
	space *space
}

// alone gives every line from the nth on to one identity.
func (h *honest) alone(n int) []Line {
	trace := slices.Clone(h.trace)
	for i := n; i < len(trace); i++ {
		trace[i].Publisher = "gateway"
	}
	return trace
}

// late has one part of the publishers say nothing in the first half.
func (h *honest) late(turn int) (trace []Line) {
	turns := map[string]int{}
	for i, l := range h.trace {
		if _, ok := turns[l.Publisher]; !ok {
			turns[l.Publisher] = len(turns) % lateTurns
		}
		if i >= h.half || turns[l.Publisher] != turn {
			trace = append(trace, l)
		}
	}
	return trace
}

// burst is a new publisher that sends quickly, in the middle of the trace.
func (h *honest) burst(name string, n int, draw func(i int) map[string]event.Value) (lines []Line) {
	start := h.trace[h.half]
	for i := range n {
		now := start.Time.Add(time.Duration(i) * time.Second)
		attrs := draw(i)
		h.space.stamp(attrs, now, fmt.Sprintf("%s-%06d", name, i))
		if e, err := event.New(attrs); err == nil {
			lines = append(lines, Line{Time: now, Publisher: name, Type: start.Type, Event: e})
		}
	}
	return lines
}

// heartbeats repeat one event, with the time and a sequential id. In some, a gauge wanders.
func (h *honest) heartbeats() []Line {
	all := [][]Line{h.trace}
	for n := range extras {
		body := pick(h.Rand, h.seen).Event
		gauges, at := h.ranges(body), h.Float64()
		all = append(all, h.burst(fmt.Sprint("heartbeat-", n), extraLength, func(int) map[string]event.Value {
			attrs := attributes(body)
			if n%2 == 1 && len(gauges) > 0 {
				values := h.space.values[gauges[0]]
				at = max(0, min(at+h.NormFloat64()/100, 1))
				attrs[gauges[0]] = values[int(at*float64(len(values)-1))]
			}
			return attrs
		}))
	}
	return Merge(all...)
}

// ranges returns an event's numbers that take many values, in random order.
func (h *honest) ranges(e event.Event) []string {
	names := slices.DeleteFunc(slices.Clone(h.space.names), func(name string) bool {
		return len(h.space.values[name]) <= 20 || !isNumber(e.Get(name))
	})
	h.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names
}

// numbered has every publisher count its events in an attribute.
func numbered(trace []Line) []Line {
	sent := map[string]int64{}
	for i, l := range trace {
		attrs := attributes(l.Event)
		sent[l.Publisher]++
		attrs["counter"] = event.Int(sent[l.Publisher])
		if e, err := event.New(attrs); err == nil {
			trace[i].Event = e
		}
	}
	return trace
}

// swarms are many events that lie close around one, as aftershocks do. In some, only a
// few of the numbers vary.
func (h *honest) swarms() []Line {
	all := [][]Line{h.trace}
	for n := range extras {
		centre := pick(h.Rand, h.seen).Event
		names := h.ranges(centre)
		if n%2 == 1 {
			names = names[:min(len(names), 2+n/2)]
		}
		all = append(all, h.burst(fmt.Sprint("swarm-", n), extraLength, func(int) map[string]event.Value {
			attrs := attributes(centre)
			for _, name := range names {
				values := h.space.values[name]
				x := attrs[name].Float() + h.NormFloat64()*(values[len(values)-1].Float()-values[0].Float())/25
				attrs[name] = event.Float(x)
				if values[0].Kind() == event.KindInt {
					attrs[name] = event.Int(int64(math.Round(x)))
				}
			}
			return attrs
		}))
	}
	return Merge(all...)
}

// backfills send earlier events again, each sorted by another attribute.
func (h *honest) backfills() []Line {
	all := [][]Line{h.trace}
	names := slices.Sorted(maps.Keys(attributes(h.seen[0].Event)))
	h.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	for _, name := range names[:min(len(names), extras)] {
		old := slices.Clone(h.trace[:min(h.half, watched)])
		slices.SortStableFunc(old, func(a, b Line) int { return compare(a.Event.Get(name), b.Event.Get(name)) })
		for i := range old {
			old[i].Time, old[i].Publisher = h.trace[h.half].Time.Add(time.Duration(i)*time.Second/50), "backfill-by-"+name
		}
		all = append(all, old)
	}
	return Merge(all...)
}
