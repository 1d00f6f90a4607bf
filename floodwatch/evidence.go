package floodwatch

import "math"

// Evidence is the log odds of a sweep against two honest readings: that the publisher
// is like the type's others, and that it is like its own recent past. A sweep has to
// beat both. The first spares one that speaks for many, the second one that is unusual.
type evidence struct{ others, own float64 }

func both(x float64) evidence { return evidence{x, x} }

func (e evidence) plus(x float64) evidence   { return evidence{e.others + x, e.own + x} }
func (e evidence) atMost(x float64) evidence { return evidence{min(e.others, x), min(e.own, x)} }
func (e evidence) least() float64            { return min(e.others, e.own) }

// clip keeps one event from deciding much. A plainly honest one counts for little, or a
// sweep could hide between them.
func (e evidence) clip() evidence {
	if e.others < -4 {
		return evidence{-2, max(-1, e.own)}.atMost(mostEvidence)
	}
	return evidence{max(-2, e.others), max(-3, e.own)}.atMost(mostEvidence)
}

const (
	// discount is taken off each event's evidence. No model is exact, so weak evidence must
	// not add up.
	discount = 0.3
	// stale is the most that an event counts for which reaches nobody new.
	stale = -0.25
	// mostEvidence is the most that one event counts for, unless it is part of a walk.
	mostEvidence = 3
	// walkEvidence is for a step of a walk that counts at all, which has already been asked for much.
	walkEvidence = 4.5
	// plainMovers is how many attributes a plain grid moves.
	plainMovers = 3
)

// weigh returns the evidence in one event, for each sign. A pool's trail has many publishers on it.
func (m *model) weigh(s *observation, mv *move, pooled bool) (found [signs]evidence) {
	if mv.again {
		return found
	}
	if m.declared {
		return [signs]evidence{frozen: m.weighDeclared(s, mv).clip(), scattered: both(-1), unlinked: both(-1)}
	}
	found[frozen] = m.weighFrozen(s, mv, pooled).plus(-discount).clip()
	if mv.walking() && found[frozen].least() > 2 {
		found[frozen] = both(walkEvidence)
	}
	if mv.steady != 0 {
		s = s.without(mv.steady)
	}
	odd, spread, surplus := oddness(m.links, s), m.spread(s, mv, s.present), m.surplus(s)
	found[scattered] = evidence{spread.others + odd - surplus.others - discount - m.doubt, spread.own - surplus.own}.clip()
	// Whoever copies values from all publishers is no nearer its own past than they are.
	nearOwn := max(0, spread.others-spread.own-1)
	found[unlinked] = evidence{odd - discount - m.doubt, odd - 2*nearOwn}.clip()
	if mv.known || mv.jumps.size() < 2 {
		found[scattered], found[unlinked] = found[scattered].atMost(stale), found[unlinked].atMost(stale)
	}
	return found
}

// spread is the evidence that the values on some axes were drawn evenly.
func (m *model) spread(s *observation, mv *move, axes axisSet) evidence {
	others, own := 1.0, 1.0
	name, rest := 1.0, 1.3 // the greatest odds on a long list, and on any other axis
	for i := range m.axes {
		if !(axes & s.present).has(i) {
			continue
		}
		a, odds := &m.axes[i], float64(s.spots[i].odds)
		others *= odds
		// One imagined visit, spread mostly evenly, stands in for the past of a newcomer.
		own *= (float64(mv.weight)*a.chance + 1) / (float64(mv.crowd[i]) + 0.8 + 0.2/odds)
		if len(a.listed) > fewValues && odds > name {
			name, odds = odds, name
		}
		rest = max(rest, odds)
	}
	// A rare name may just have come into use, so it counts only as far as another value agrees.
	return evidence{math.Log(others * min(1, rest/name)), math.Log(own)}
}

// surplus is about half of the spread that a true sweep would show beyond what it takes
// to catch one. Giving that up spares a publisher that is wide on only some axes.
func (m *model) surplus(s *observation) evidence {
	var gain, axes float64
	for i := range m.axes {
		if s.present.has(i) {
			gain, axes = gain+m.axes[i].gain, axes+1
		}
	}
	if axes < 2 {
		return both(math.Inf(1)) // one attribute's drift looks too much like a sweep
	}
	return evidence{max(0, gain-2) / 2, max(0, axes-4) / 10}
}

// weighFrozen adds up how rarely honest publishers hold such a body still, and how the
// rest moves: in a walk, on a lattice or evenly.
func (m *model) weighFrozen(s *observation, mv *move, pooled bool) evidence {
	if mv.movers == 0 || mv.movers.size() > 2*plainMovers {
		return both(-1)
	}
	body := mv.body
	var bulk, lively, lattice float64 // lively is the bulk of what honest publishers move
	for i := range m.axes {
		switch {
		case s.spots[i].share > 0.3: // anyone may sit on a usual value, such as zero
			body &^= 1 << i
		case body.has(i):
			bulk += m.axes[i].bulk
			lively += m.axes[i].bulk * float64(bit(2*m.habits.moved[i] > m.habits.moves))
		case (mv.movers & mv.revisit & s.present).has(i):
			lattice += min(m.habits.revisiting(i), m.crowd.revisiting(i))
		}
	}
	still := min(m.habits.stillness(body), m.crowd.stillness(body), bulk, 2.5) - float64(max(0, mv.movers.size()-plainMovers))
	if mv.rows >= 3 && mv.rows > m.habits.rows {
		return both(mostEvidence)
	}
	// A pool is left out, since numbered devices that start one after another have factory values.
	if longest := float64(m.habits.longest[mv.axis]); !pooled && mv.walking() && float64(mv.steps) > longest {
		brisk := math.Abs(float64(mv.stride)) >= 1.0/briskSteps
		if lively >= richBody && (mv.rows > 1 || brisk) || lively >= maxBulk && mv.rows > 1 && brisk {
			return both(still + min(1.5*float64(mv.steps)/(longest+2), 3))
		}
	}
	if mv.body.size() <= 1 && still+lattice <= 0 {
		return both(-1) // all that is left is the spread, which has its own sign
	}
	covering := mv.jumps
	if lively >= richBody && mv.jumps != 0 {
		covering = mv.movers // beside such a body, a value that keeps its course does so by chance
	}
	found := m.spread(s, mv, covering|mv.movers&^mv.steady).plus(still + min(lattice, 1.5))
	switch {
	case mv.lately:
		return found.atMost(-1)
	case covering.size() < 2:
		return found.atMost(0)
	case mv.known: // a small grid comes round again
		return found.atMost(1)
	}
	return found
}

// weighDeclared knows no habits, and so asks for more: a raster, or a grid whose values are
// far apart and keep coming back in new combinations, with no other number but a clock.
func (m *model) weighDeclared(s *observation, mv *move) evidence {
	switch {
	case mv.movers.size() > plainMovers || mv.restFell:
		return both(-3)
	case mv.walking() && mv.rows >= 3:
		return both(3)
	case mv.walking():
		return both(stale)
	case mv.known && mv.movers&mv.revisit == 0: // a gauge creeps on
		return both(-2)
	case mv.known || mv.movers == 0:
		return both(stale)
	}
	lattice, bunched := 0.0, min(0, m.spread(s, mv, mv.movers).own)
	for i := range m.axes {
		if (mv.crossed & mv.revisit & s.present).has(i) && m.axes[i].listed == nil {
			lattice += 2.5
		}
	}
	if lattice == 0 {
		return both(bunched + stale)
	}
	return both(max(0, lattice+bunched) + stale)
}
