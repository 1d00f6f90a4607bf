package secretfilters

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/filter"
)

func randomPrivacy(r *rand.Rand) Privacy {
	p := pick(r, levels...).Privacy()
	p.Entries = pick(r, 1, 3, 10, 1000, 1000)
	p.Attributes = map[string]Attribute{"a": pick(r, Attribute{}, Attribute{}, Attribute{Secret: true}, Attribute{Buckets: 1024},
		Attribute{Values: 5}, Attribute{Min: -4, Max: 60}, Attribute{Min: 0, Max: 0.05}, Attribute{Min: 3, Max: 1e19})}
	return p
}

// A hop is what a relay has for one link, with the table that the neighbour builds.
type hop struct {
	mapping *Mapping[string, int]
	ads     map[int]*filter.Filter
	veil    *Veil[string]
	table   map[string]*filter.Filter
}

func newHop(p Privacy) *hop {
	return &hop{NewMapping[string, int](), map[int]*filter.Filter{}, NewVeil[string](p, [32]byte{2}), map[string]*filter.Filter{}}
}

func (h *hop) pass(t *testing.T, now time.Time, added, removed []*filter.Filter) (_, _ []*filter.Filter) {
	for _, f := range added {
		h.mapping.Subscribe(f.String(), parse(t, f.String()))
	}
	for _, f := range removed {
		h.mapping.Unsubscribe(f.String())
	}
	wanted, unwanted := h.mapping.Changes()
	for text, f := range wanted {
		h.veil.Add(text, f)
	}
	for _, text := range unwanted {
		h.veil.Drop(text)
	}
	added, removed = h.veil.Tick(now)
	for _, f := range added {
		if h.table[f.String()] != nil || len(f.String()) > maxText {
			t.Fatalf("added %q, which is too long or is there", f)
		}
		h.table[f.String()] = f
	}
	for _, f := range removed {
		delete(h.table, f.String())
	}
	got := textsOf(h.veil.Entries())
	if !slices.Equal(got, slices.Sorted(maps.Keys(h.table))) || len(got) > h.veil.privacy.Entries {
		t.Fatalf("the entries %q are over budget, or not what the changes add up to", got)
	}
	return added, removed
}

func TestNoEventIsLost(t *testing.T) {
	var wanted, pruned int
	seeds(80, func(seed int, r *rand.Rand) {
		p, events, now := randomPrivacy(r), randomEvents(t, r, 200), epoch
		own, held := NewVeil[int](p, [32]byte{1}), map[int]*filter.Filter{}
		hops := []*hop{newHop(p), newHop(p), newHop(randomPrivacy(r))}
		tick := func() {
			added, removed := own.Tick(now)
			for _, h := range hops {
				added, removed = h.pass(t, now, added, removed)
			}
		}
		for range 15 {
			for range r.IntN(5) {
				key := r.IntN(8)
				if delete(held, key); r.IntN(2) == 0 {
					held[key] = randomFilter(t, r)
					own.Add(key, held[key])
				} else {
					pick(r, own.Remove, own.Drop)(key)
				}
			}
			for _, h := range hops {
				if key := r.IntN(3); r.IntN(4) == 0 {
					delete(h.ads, key)
					h.mapping.Unadvertise(key)
				} else {
					h.ads[key] = pick(r, nil, randomFilter(t, r))
					h.mapping.Advertise(key, h.ads[key])
				}
			}
			now = now.Add(time.Duration(r.Int64N(int64(p.Linger + 1))))
			tick()
			subs := slices.Collect(maps.Values(held))
			for i, h := range hops {
				entries := h.veil.Entries()
				for _, e := range events {
					unadvertised := func(h *hop) bool { return !e.matches(slices.Collect(maps.Values(h.ads))...) }
					switch {
					case e.matches(entries...):
						wanted++
					case !e.matches(subs...):
						pruned++
					case !slices.ContainsFunc(hops[:i+1], unadvertised):
						t.Fatalf("seed %d, hop %d, %+v: lost %v\nof %q\nto %q", seed, i, p, e, textsOf(subs), textsOf(entries))
					}
				}
			}
		}
		for key := range held {
			own.Remove(key)
		}
		tick()
		now = now.Add(p.Linger)
		if tick(); !own.Idle() || !hops[2].veil.Idle() {
			t.Fatalf("seed %d: %q is left", seed, textsOf(hops[2].veil.Entries()))
		}
	})
	if wanted < pruned/10 || pruned < wanted/10 {
		t.Errorf("%d events passed and %d were pruned, which tests little", wanted, pruned)
	}
}

func TestEveryRungIsSafe(t *testing.T) {
	seeds(1500, func(seed int, r *rand.Rand) {
		p, f := randomPrivacy(r), randomFilter(t, r)
		g := newGrid(p)
		boxes := widen(f, g, p.Attributes)
		for range r.IntN(24) {
			g = g.coarser()
		}
		var entries []*filter.Filter
		for _, b := range boxes {
			if b, ok := g.box(b); ok {
				entries = append(entries, parse(t, b.Text(maxText)))
			}
		}
		for _, e := range randomEvents(t, r, 40) {
			if e.matches(f) && !e.matches(entries...) {
				t.Fatalf("seed %d, %+v: lost %v\nof %s\nto %q", seed, g, e, f, textsOf(entries))
			}
		}
	})
}

func TestExactAddsNothing(t *testing.T) {
	seeds(1500, func(seed int, r *rand.Rand) {
		filters := []*filter.Filter{randomFilter(t, r), randomFilter(t, r), randomFilter(t, r)}
		// These are the literals that an entry does not repeat.
		text := strings.Join(textsOf(filters), "")
		if strings.Contains(text, long) || strings.Contains(text, idA) || strings.Contains(text, idB) || strings.Contains(text, "01:00'") ||
			strings.Contains(text, `IN "`) {
			return
		}
		entries := veiled(Exact.Privacy(), filters...)
		for _, e := range randomEvents(t, r, 100) {
			if e.matches(filters...) != e.matches(entries...) {
				t.Fatalf("seed %d: %q\nand %q\ndiffer on %v", seed, textsOf(filters), textsOf(entries), e)
			}
		}
	})
}

func TestSecondVeilDoesNotWiden(t *testing.T) {
	seeds(600, func(seed int, r *rand.Rand) {
		p := randomPrivacy(r)
		first := veiled(p, randomFilter(t, r), randomFilter(t, r), randomFilter(t, r))
		second := veiled(p, first...)
		for _, e := range randomEvents(t, r, 100) {
			if e.matches(first...) != e.matches(second...) {
				t.Fatalf("seed %d, %+v: %q\nand %q\ndiffer on %v", seed, p, textsOf(first), textsOf(second), e)
			}
		}
	})
}
