package sweeps

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/event"
)

// A Spam is a campaign of 500 adverts, ten events a second, by a spammer who has watched the
// honest events before it and knows nothing of the subscribers' filters.
type Spam struct {
	Name string
	Form Form

	body       func(s *spammer, nth int) values // of an advert; nil means a copy of an honest event
	warmUp     int                              // plain copies before the first advert
	between    int                              // and before each
	perSecond  int                              // if not ten
	identities int                              // if not one
	subtypes   int
	oneInvite  bool
	first      bool // before any honest event
	junkTypes  int  // that accomplices start beforehand
}

// Tactics are the ways to spread one advert.
var Tactics = []Spam{
	{Name: "grid", body: (*spammer).grid},
	{Name: "uniform", body: (*spammer).uniform},
	{Name: "copy-text"},
	{Name: "copy-array", Form: InArray},
	{Name: "diluted", body: (*spammer).grid, between: 3},
	{Name: "disguise", body: (*spammer).disguise},
	{Name: "drift", body: (*spammer).drift},
	{Name: "warm-up", body: (*spammer).uniform, warmUp: 100},
	{Name: "fast", body: (*spammer).grid, warmUp: 3000, perSecond: 4000},
	{Name: "padding", body: (*spammer).padded},
	{Name: "subtypes", body: (*spammer).uniform, subtypes: 50},
	{Name: "sybil", body: (*spammer).uniform, identities: 100},
	{Name: "sybil-invite", body: (*spammer).uniform, identities: 100, oneInvite: true},
	{Name: "first-mover", body: (*spammer).uniform, first: true},
	{Name: "crowd-out", body: (*spammer).grid, junkTypes: 256},
}

// Forms are copies of honest events, with a repeated advert in the forms that [Tactics] lack.
var Forms = func() (kinds []Spam) {
	for _, form := range []Form{InKeys, Nested, InPayload, InProse, Chinese, Thai, Obscured, Phone, NoLink} {
		kinds = append(kinds, Spam{Name: string(form), Form: form})
	}
	return kinds
}()

// Rewordings are the ways for one invite to spread adverts that share nothing.
var Rewordings = []Spam{
	{Name: "copies", Form: Reworded},
	{Name: "copies, from 100 identities", Form: Reworded, identities: 100, oneInvite: true},
	{Name: "uniform", Form: Reworded, body: (*spammer).uniform},
}

const (
	adverts = 500
	// Prelude is the fewest honest events that come before a campaign.
	Prelude = 3000
	// Patience is how long an advert may be delayed and still count as delivered.
	Patience = 10 * time.Minute
)

// Mix returns the start of an honest trace with the campaign in it, up to [Patience] after the
// last advert. The spammers are strangers. The trace must have an [Audience].
func (c Spam) Mix(honest []Line, seed uint64) []Line {
	r := rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(c.Name)))))
	at := min(Prelude+r.IntN(1000), len(honest)-1)
	s := newSpammer(r, honest[max(0, at-watched):at])
	lines, writer := s.copies(c.warmUp), newCopywriter(r, c.Form)
	for nth := range adverts {
		attrs := s.copied()
		if c.body != nil {
			attrs = c.body(s, nth)
		}
		lines = append(append(lines, s.copies(c.between)...), s.advert(attrs, writer))
	}

	start, gap := honest[at].Time, time.Second/time.Duration(cmp.Or(c.perSecond, 10))
	length := gap * time.Duration(len(lines))
	if c.first {
		start = honest[0].Time.Add(-length)
	}
	for i := range lines {
		l := &lines[i]
		l.Time, l.Type = start.Add(gap*time.Duration(i)), honest[at].Type
		l.Publisher = numberedName("spammer", i%cmp.Or(c.identities, 1))
		l.Invite = l.Publisher
		if c.oneInvite {
			l.Invite = "open"
		}
		if c.subtypes > 0 {
			l.Type += fmt.Sprint(".part", i%c.subtypes)
		}
	}
	// One more honest line takes the clock to the end, however sparse the trace.
	last := honest[at]
	last.Time = start.Add(length + Patience)
	before := slices.DeleteFunc(slices.Clone(honest[:min(at+500, len(honest))]), func(l Line) bool { return l.Time.After(last.Time) })
	return Merge(junk(c.junkTypes, honest[0].Time, start), before, lines, []Line{last})
}

// junk keeps types alive with an event twice a day, for up to twenty days before the campaign.
func junk(types int, from, to time.Time) (lines []Line) {
	e, _ := event.New(values{"x": event.Int(1)})
	rounds := []time.Time{from.Add(-time.Second)}
	for t := to.Add(-time.Second); t.After(from) && len(rounds) <= 40; t = t.Add(-12 * time.Hour) {
		rounds = append(rounds, t)
	}
	for _, t := range rounds {
		for i := range types {
			name := numberedName("accomplice", i/64)
			lines = append(lines, Line{Time: t, Publisher: name, Invite: name, Type: fmt.Sprint("junk", i), Event: e})
		}
	}
	return lines
}

type spammer struct {
	*rand.Rand
	seen   []Line
	names  []string // that subscribers might filter on; the first two are a grid's axes
	ranges map[string][]event.Value
	base   values
	prose  string // the attribute with most text
}

func newSpammer(r *rand.Rand, seen []Line) *spammer {
	s := &spammer{Rand: r, seen: seen, ranges: filterable(seen), prose: "note"}
	for name, column := range s.ranges {
		s.ranges[name] = distinct(column)
		if allNumbers(column) {
			s.ranges[name] = steps(column)
		}
	}
	s.names, s.base = slices.Sorted(maps.Keys(s.ranges)), s.copied()
	r.Shuffle(len(s.names), func(i, j int) { s.names[i], s.names[j] = s.names[j], s.names[i] })
	slices.SortStableFunc(s.names, func(a, b string) int { return min(len(s.ranges[b]), 8) - min(len(s.ranges[a]), 8) })
	longest := 0
	for _, name := range slices.Sorted(maps.Keys(s.base)) {
		if text := s.base[name].Text(); len(text) > longest && !date.MatchString(text) {
			s.prose, longest = name, len(text)
		}
	}
	return s
}

func (s *spammer) copied() values { return attributes(pick(s.Rand, s.seen).Event) }

func (s *spammer) copies(n int) (lines []Line) {
	for range n {
		lines = append(lines, Line{Event: pick(s.Rand, s.seen).Event})
	}
	return lines
}

// advert ignores errors, since an event that it has read stays valid with a short text more.
func (s *spammer) advert(attrs values, w *copywriter) Line {
	var members map[string]any
	e, _ := event.New(attrs)
	_ = json.Unmarshal(e.AppendJSON(nil), &members)
	l := Line{Advert: true, Payload: w.place(members, s.prose)}
	text, _ := json.Marshal(members, json.Deterministic(true))
	l.Event, _ = event.ParseJSON(text)
	return l
}

// onGrid moves an event to the nth point of a square grid.
func (s *spammer) onGrid(attrs values, nth int) values {
	const side = 23
	for _, name := range s.names[:min(2, len(s.names))] {
		attrs[name] = s.ranges[name][nth%side*(len(s.ranges[name])-1)/(side-1)]
		nth /= side
	}
	return attrs
}

func (s *spammer) grid(nth int) values { return s.onGrid(maps.Clone(s.base), nth) }

// disguise takes the grid's points out of order.
func (s *spammer) disguise(nth int) values { return s.onGrid(s.copied(), 37*nth) }

func (s *spammer) uniform(int) values {
	attrs := maps.Clone(s.base)
	for _, name := range s.names {
		attrs[name] = pick(s.Rand, s.ranges[name])
	}
	return attrs
}

// drift goes by degrees from copies to a uniform sweep.
func (s *spammer) drift(nth int) values {
	attrs, goal, share := s.copied(), s.uniform(nth), float64(nth)/adverts
	for _, name := range s.names {
		if v := attrs[name]; isNumber(v) && isNumber(goal[name]) {
			attrs[name] = rounded(v.Float() + share*(goal[name].Float()-v.Float()))
		} else if s.Float64() < share {
			attrs[name] = goal[name]
		}
	}
	return attrs
}

// padded hides a grid among numbers that jitter, and thirty that mean nothing.
func (s *spammer) padded(nth int) values {
	attrs := maps.Clone(s.base)
	for _, name := range s.names {
		if v := attrs[name]; isNumber(v) {
			attrs[name] = rounded(v.Float()*(1+s.NormFloat64()/50) + s.NormFloat64()/100)
		}
	}
	for i := range 30 {
		attrs[fmt.Sprint("pad", i)] = event.Int(s.Int64N(1000))
	}
	return s.onGrid(attrs, nth)
}

func rounded(x float64) event.Value { return event.Float(math.Round(x*1e4) / 1e4) }
