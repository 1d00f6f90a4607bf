package floodwatch

import (
	"math"
	"math/bits"
)

const (
	trailLength = 16
	// closeBy is the part of a range within which values are close.
	closeBy = 1.0 / 16
	// rangeChance is the crowd that an even sweep finds on a range, for each unit of a
	// trail's weight. A near visit is three times as likely as a close one, and counts a quarter.
	rangeChance = 3 * closeBy
	// minStride keeps a counter in a wide range from being taken for a walk through it.
	minStride = 1.0 / 5000
)

// recency is the weight of a visit by its age, since sensors drift.
var recency = [...]int{5, 3, 2, 1}

// A trail is a publisher's latest addresses, oldest first from next.
type trail struct {
	visits []visit
	next   int
	layout uint64  // of the model that the addresses are from
	rest   float64 // of the latest observation
	raster raster
	varied axisSet
	falls  uint8 // a bit for each of the latest, set if its rest was less than the one before
}

type visit struct {
	address
	// held are the values that it shares with the visit most like it, and of those the
	// ones that go back one visit further.
	held   [2]axisSet
	course course
	jumps  axisSet
	walk
}

// A walk is a run of even steps along one axis, while all else stands still.
type walk struct {
	axis   uint8
	steps  uint8
	stride float32
}

// A move is how an event stands to the trail before it.
type move struct {
	again    bool         // it is the latest one again, and the rest is unset
	known    bool         // the trail has been at this address, or as good as
	lately   bool         // and that within its last few visits
	restFell bool         // some number on no axis lately went down, and so is no clock
	weight   int          // of the whole trail
	crowd    [maxAxes]int // the weight of the visits that are close on each axis
	body     axisSet      // values that have stood still for four events
	movers   axisSet      // those that have not
	crossed  axisSet      // those that the visit most like it does not have
	jumps    axisSet      // movers that are not steady, and are far from where the trail leads
	fixed    axisSet      // values that all of the trail has had
	steady   axisSet      // values that keep to their course
	rows     uint8        // of the raster that its walk is part of
	revisit  axisSet      // values that are somewhere on the trail
	walk
}

// walking is false for a round of a few values, which reaches few subscribers.
func (mv *move) walking() bool {
	stride := math.Abs(float64(mv.stride))
	return mv.steps > 1 && (stride < 1.0/6 || stride < 0.3 && !mv.known)
}

// extend adds an event to the trail, unless it is the latest one again.
func (t *trail) extend(m *model, s *observation) (mv move) {
	if t.layout != m.layout {
		*t = trail{layout: m.layout}
	}
	if len(t.visits) > 0 && t.back(0).address == s.address {
		if m.declared {
			t.back(0).steps = 0 // a gauge rests on its way; an enumeration does not
		}
		return move{again: true}
	}
	t.falls, t.rest = t.falls<<1|uint8(bit(s.rest < t.rest)), s.rest
	mv.restFell = t.falls&0b1111 != 0
	added := visit{address: s.address, held: [2]axisSet{allAxes, allAxes}}
	if nearest, shared := t.measure(m, s, &mv); nearest != nil {
		added.held = [2]axisSet{shared, shared & nearest.held[0]}
		mv.body, mv.movers = shared&nearest.held[1]&s.present, ^(shared & nearest.held[1])
		mv.crossed = ^shared
		added.course, mv.steady = nearest.course.after(m, &nearest.address, &s.address)
		t.varied |= mv.crossed
		mv.jumps, mv.fixed = t.jumps(m, s)&mv.movers&^mv.steady, s.present&^t.varied
		added.jumps = mv.jumps
		if mv.crossed.size() == 1 {
			added.walk = nearest.stepTo(m, bits.TrailingZeros32(uint32(mv.crossed)), &s.address)
		}
		mv.walk = added.walk
		if mv.steps > 1 && t.wavers(mv.walk) {
			mv.steps = 1
		}
		if mv.walking() && nearest == t.back(0) {
			mv.rows = t.raster.add(m, s, mv.walk)
		}
	}
	if len(t.visits) < trailLength {
		t.visits = append(t.visits, added)
	} else {
		t.visits[t.next] = added
	}
	t.next = (t.next + 1) % trailLength
	return mv
}

// measure compares an observation with every visit. It returns the latest of those that share
// the most values with it, short of all.
func (t *trail) measure(m *model, s *observation, mv *move) (nearest *visit, most axisSet) {
	r := m.ruler(s)
	for age := range t.visits {
		k, weight := t.back(age), recency[min(age, len(recency)-1)]
		shared, same := r.compare(&k.address, weight, &mv.crowd)
		mv.weight, mv.revisit, mv.known = mv.weight+4*weight, mv.revisit|shared, mv.known || same
		mv.lately = mv.lately || same && age < 6
		if shared != allAxes && shared.size() > most.size() {
			nearest, most = k, shared
		}
	}
	return nearest, most
}

// back returns the visit that has age others after it.
func (t *trail) back(age int) *visit { return &t.visits[(t.next+trailLength-1-age)%trailLength] }

// wavers reports whether the trail has a step like w's but the other way, as a gauge's has.
func (t *trail) wavers(w walk) bool {
	for i := range t.visits {
		if k := &t.visits[i]; k.axis == w.axis && k.stride/w.stride < -0.3 && k.stride/w.stride > -3 {
			return true
		}
	}
	return false
}

func (k *visit) stepTo(m *model, i int, to *address) walk {
	a := &m.axes[i]
	stride := a.place(to[i]) - a.place(k.address[i])
	if size := math.Abs(stride); !(size >= minStride && size <= 1) {
		return walk{}
	}
	w := walk{axis: uint8(i), steps: 1, stride: float32(stride)}
	// Rounding to whole numbers can make one stride twice another.
	if ratio := w.stride / k.stride; k.axis != w.axis || !(ratio > 0.49 && ratio < 2.01) {
		return w
	}
	// With no habits to say how long honest walks get, a stride must match the first closely.
	if first := float64(k.stride); m.declared {
		if math.Abs(stride-first) > max(math.Abs(first)/4, 1.01*a.unit) {
			return w
		}
		w.stride = k.stride
	}
	w.steps = min(k.steps, math.MaxUint8-1) + 1
	return w
}

// A ruler measures how near other addresses are to one.
type ruler struct {
	axes int
	on   [maxAxes]struct{ at, same, close, near float64 }
}

func (m *model) ruler(s *observation) (r ruler) {
	r.axes = len(m.axes)
	for i := range m.axes {
		on, reach := &r.on[i], m.axes[i].reach(s.address[i])
		on.at, on.same, on.close, on.near = s.address[i], reach/4, reach, 3*reach
		if !s.present.has(i) {
			on.same = math.Inf(1) // leaving a value out reaches nobody new
		}
	}
	return r
}

// compare adds weight to the crowd on each axis: four times if other is close, and once if
// it is only near. It returns the equal values, and whether the address is as good as the same.
func (r *ruler) compare(other *address, weight int, crowd *[maxAxes]int) (shared axisSet, same bool) {
	var moved, elsewhere int
	for i := range r.on[:r.axes] {
		on := &r.on[i]
		apart := math.Abs(other[i] - on.at)
		crowd[i] += weight * (3*bit(apart < on.close) + bit(apart < on.near))
		moved |= bit(apart > 0) << (i & 31)
		elsewhere |= bit(apart > on.same)
	}
	return ^axisSet(moved), elsewhere == 0
}
