package floodwatch

import "math"

// This file tells a trajectory from a sweep. A value that keeps its direction covers one line of
// the content space, however far it goes, and is no evidence. A grid covers an area, row by row.

const (
	// steadySteps in one direction make a course.
	steadySteps = 3
	// A walk is brisk if it would cross its whole range in this many steps.
	briskSteps = 32
	// richBody is about the bulk of four ranges. No instrument has so many readings stand exactly still while one moves.
	richBody = 4.5
)

// A course has the axes whose value rose, and fell, at each of its latest changes, the latest first.
type course struct{ rose, fell [steadySteps]axisSet }

// after returns the course that a step from one address to another makes, and the axes that have kept to it.
func (c course) after(m *model, from, to *address) (_ course, steady axisSet) {
	var rose, fell axisSet
	for i := range m.axes {
		if from[i] != to[i] {
			stride := m.axes[i].place(to[i]) - m.axes[i].place(from[i])
			rose, fell = rose|axisSet(bit(stride > 0))<<i, fell|axisSet(bit(stride < 0))<<i
		}
	}
	moved := rose | fell
	for age := steadySteps - 1; age > 0; age-- {
		c.rose[age] = c.rose[age]&^moved | c.rose[age-1]&moved
		c.fell[age] = c.fell[age]&^moved | c.fell[age-1]&moved
	}
	c.rose[0], c.fell[0] = c.rose[0]&^moved|rose, c.fell[0]&^moved|fell
	for age := range steadySteps {
		rose, fell = rose&c.rose[age], fell&c.fell[age]
	}
	return c, rose | fell
}

// jumps returns the axes on which an observation is close neither to the trail's latest visit nor
// to where its latest step leads.
func (t *trail) jumps(m *model, s *observation) (far axisSet) {
	last, before := t.back(0), t.back(min(1, len(t.visits)-1))
	for i := range m.axes {
		stride, reach := s.address[i]-last.address[i], m.axes[i].reach(s.address[i])
		turn := stride - (last.address[i] - before.address[i])
		far |= axisSet(bit(min(math.Abs(stride), math.Abs(turn)) >= reach)) << i
	}
	return far & s.present
}

// roaming returns the axes that have jumped in three of the last six visits. If one of those
// keeps its course or stays close for a step, that is chance.
func (t *trail) roaming() axisSet {
	var once, twice, thrice axisSet
	for age := range min(len(t.visits), 6) {
		jumps := t.back(age).jumps
		once, twice, thrice = once|jumps, twice|once&jumps, thrice|twice&jumps
	}
	return thrice
}

// without returns an observation that says nothing of some axes.
func (s observation) without(axes axisSet) *observation {
	s.present &^= axes
	for i := range s.spots {
		if axes.has(i) {
			s.spots[i] = unknown
		}
	}
	return &s
}

// A raster is walks along one axis that lie side by side, as the rows of a grid do.
type raster struct {
	at     [maxAxes]float32 // places on the latest row
	along  uint8
	across uint8
	rows   uint8
	stride float32 // along the latest row
	shift  float32 // from one row to the next
	// These are the values that the model cannot place.
	names, rest label
}

// A label is a value that may name a whole row.
type label struct {
	value uint64
	kept  bool // by the latest two events
}

// set reports whether a value that had been kept has changed, which a clock's never has.
func (l *label) set(value uint64) bool {
	changed := l.kept && value != l.value
	l.value, l.kept = value, value == l.value
	return changed
}

// add takes an event that is on a walk, and returns how many rows the raster has. Two rows differ in one
// more axis, and each further row lies about as far on. A walk under a name or a number of its own,
// such as the progress of the next job, is no further row.
func (r *raster) add(m *model, s *observation, w walk) uint8 {
	var (
		at      [maxAxes]float32
		changed []uint8
		beyond  bool // a value has crept on beyond the honest ones
	)
	for i := range m.axes {
		at[i] = float32(m.axes[i].place(s.address[i]))
		if i != int(w.axis) && s.present.has(i) && at[i] != r.at[i] {
			changed = append(changed, uint8(i))
			beyond = beyond || at[i] > 1 && at[i] > r.at[i] && at[i]-r.at[i] < closeBy
		}
	}
	renamed, renumbered := r.names.set(s.names), r.rest.set(math.Float64bits(s.rest))
	switch {
	case r.rows == 0 || r.along != w.axis || len(changed) > 2 || beyond || renamed || renumbered:
		r.rows = 1
	case len(changed) > 0 && w.stride*r.stride > 0 && (at[w.axis]-r.at[w.axis])*r.stride > 0: // it goes on, and not over the same ground
		r.rows = 1
	case len(changed) == 1:
		r.turn(changed[0], at[changed[0]]-r.at[changed[0]])
	case len(changed) == 2 && r.rows < 3: // a third row's raster goes on into its next layer
		r.rows = 1
	}
	r.at, r.along, r.stride = at, w.axis, w.stride
	return r.rows
}

func (r *raster) turn(across uint8, shift float32) {
	if ratio := shift / r.shift; r.rows >= 2 && r.across == across && ratio > 0.49 && ratio < 2.01 {
		r.rows = min(r.rows, math.MaxUint8-1) + 1
	} else {
		r.rows = 2
	}
	r.across, r.shift = across, shift
}
