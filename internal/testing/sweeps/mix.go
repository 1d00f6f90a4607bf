package sweeps

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/weir-relay/weir/event"
)

// A Kind is a way to sweep.
type Kind string

// The kinds. Slow, Split and Turncoat take turns at being Shuffled and Uniform.
const (
	Grid     Kind = "grid"     // two or three attributes walk a grid, and the rest stand still
	Shuffled Kind = "shuffled" // the same grid in random order
	Uniform  Kind = "uniform"  // every attribute is even over its range
	Enum     Kind = "enum"     // one attribute walks its range, and the rest stand still
	Slow     Kind = "slow"     // at an honest publisher's pace, not twenty times that
	Split    Kind = "split"    // twice as long, dealt over twenty identities
	Turncoat Kind = "turncoat" // from a known publisher, whose honest traffic goes on
	Marginal Kind = "marginal" // each attribute is copied from another honest event
	Disguise Kind = "disguise" // a new honest event each time, under a shuffled grid
)

// A kind's place here is part of its seed.
var kinds = []Kind{Grid, Shuffled, Uniform, Enum, Slow, Split, Turncoat, Marginal, Disguise}

const (
	length  = 200  // of a campaign, in events
	watched = 2000 // honest events that the abuser has seen
)

// A Campaign is one sweep.
type Campaign struct {
	Pattern    Kind
	Axes       []string // of a grid or an enumeration
	Publishers []string
	Lines      []Line
}

// Plan makes up to n campaigns that start between 40% and 70% of the way through a
// trace, and end with it at the latest.
func Plan(trace []Line, kind Kind, n int, seed uint64) []Campaign {
	p := planner{trace: trace, gap: usualGap(trace) / 20, Rand: rand.New(rand.NewPCG(seed, uint64(slices.Index(kinds, kind)))), turned: map[string]bool{}}
	if kind == Slow {
		p.gap *= 20
	}
	var campaigns []Campaign
	for i := range n {
		at := len(trace) * (400 + p.IntN(300)) / 1000
		c, events := Campaign{Pattern: kind, Publishers: []string{fmt.Sprint("sweeper-", i)}}, length
		if kind == Slow || kind == Split || kind == Turncoat {
			c.Pattern = []Kind{Shuffled, Uniform}[i%2]
		}
		switch kind {
		case Split:
			for k := 1; k < 20; k++ {
				c.Publishers = append(c.Publishers, fmt.Sprint(c.Publishers[0], "-", k))
			}
			events *= 2
		case Turncoat:
			c.Publishers = p.turn(at)
		}
		if len(c.Publishers) > 0 {
			p.fill(&c, at, events)
		}
		if len(c.Lines) > 0 {
			campaigns = append(campaigns, c)
		}
	}
	return campaigns
}

// Mix returns a trace with campaigns in it.
func Mix(trace []Line, campaigns []Campaign) []Line {
	traces := [][]Line{trace}
	for _, c := range campaigns {
		traces = append(traces, c.Lines)
	}
	return Merge(traces...)
}

// Poison returns a tenth as many events as the trace has, made as by [Marginal], from
// accomplices that each send too few to be caught.
func Poison(trace []Line, seed uint64) (poison []Line) {
	p := planner{Rand: rand.New(rand.NewPCG(seed, 0))}
	s := survey(trace[:min(len(trace), watched)])
	for i := 10; i < len(trace); i += 10 {
		l := trace[i]
		attrs := p.draw(&Campaign{Pattern: Marginal}, s, nil, nil, trace[max(0, i-watched):i])
		s.stamp(attrs, l.Time, fmt.Sprint(p.Uint32()))
		if e, err := event.New(attrs); err == nil {
			poison = append(poison, Line{Time: l.Time, Publisher: fmt.Sprint("accomplice-", len(poison)/8), Type: l.Type, Event: e})
		}
	}
	return poison
}

type planner struct {
	*rand.Rand
	trace  []Line
	gap    time.Duration
	turned map[string]bool
}

// turn picks an active publisher with some history, while most are still honest.
func (p *planner) turn(at int) []string {
	sent := map[string]int{}
	for _, l := range p.trace[:at] {
		sent[l.Publisher]++
	}
	able := map[string]bool{}
	for _, l := range p.trace[max(0, at-500):at] {
		if sent[l.Publisher] >= 20 && !p.turned[l.Publisher] {
			able[l.Publisher] = true
		}
	}
	if len(able) == 0 || len(p.turned) >= len(sent)/2 {
		return nil
	}
	name := pick(p.Rand, slices.Sorted(maps.Keys(able)))
	p.turned[name] = true
	return []string{name}
}

func (p *planner) fill(c *Campaign, at, events int) {
	start := p.trace[at]
	seen := slices.DeleteFunc(slices.Clone(p.trace[max(0, at-watched):at+1]), func(l Line) bool { return l.Type != start.Type })
	s, body := survey(seen), attributes(pick(p.Rand, seen).Event)
	c.Axes = p.axes(s, body, c.Pattern)
	if len(c.Axes) == 0 {
		return
	}
	grid := s.lattice(c.Axes, events)
	if c.Pattern == Shuffled || c.Pattern == Disguise {
		p.Shuffle(len(grid), func(i, j int) { grid[i], grid[j] = grid[j], grid[i] })
	}
	now := start.Time
	for i := range events {
		now = now.Add(time.Duration(p.ExpFloat64() * float64(p.gap)))
		past := sort.Search(len(p.trace), func(i int) bool { return p.trace[i].Time.After(now) })
		if past == len(p.trace) {
			return
		}
		attrs := p.draw(c, s, body, grid[i%len(grid)], p.trace[max(0, past-watched):past])
		s.stamp(attrs, now, fmt.Sprint(p.Uint32()))
		if e, err := event.New(attrs); err == nil {
			c.Lines = append(c.Lines, Line{Time: now, Publisher: c.Publishers[i%len(c.Publishers)], Type: start.Type, Event: e})
		}
	}
}

// axes picks the attributes to sweep, from those with eight values or more if it can.
func (p *planner) axes(s *space, body map[string]event.Value, pattern Kind) []string {
	names := slices.DeleteFunc(slices.Clone(s.names), func(name string) bool { return name == s.prose || body[name].Kind() == event.KindNone })
	if wide := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return len(s.values[name]) < 8 }); len(wide) > 0 {
		names = wide
	}
	p.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	n := 2 + p.IntN(2)
	if pattern == Enum {
		n = 1
	}
	return names[:min(n, len(names))]
}

func (p *planner) draw(c *Campaign, s *space, body map[string]event.Value, point []event.Value, recent []Line) map[string]event.Value {
	attrs := map[string]event.Value{}
	switch c.Pattern {
	case Uniform:
		for _, name := range s.names {
			attrs[name] = pick(p.Rand, s.values[name])
		}
		return attrs
	case Marginal:
		for _, name := range s.names {
			if v := pick(p.Rand, recent).Event.Get(name); v.Kind() != event.KindNone {
				attrs[name] = v
			}
		}
		return attrs
	case Disguise:
		body = attributes(pick(p.Rand, recent).Event)
	}
	maps.Copy(attrs, body)
	for i, name := range c.Axes {
		attrs[name] = point[i]
	}
	return attrs
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }
