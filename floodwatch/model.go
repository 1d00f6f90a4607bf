package floodwatch

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/floodwatch/text"
)

const maxAxes = 24

// An address is an event's code on each axis of a model.
type address [maxAxes]float64

// An axisSet has a bit for each axis of a model.
type axisSet uint32

const allAxes = ^axisSet(0)

func (s axisSet) has(i int) bool { return s>>i&1 != 0 }
func (s axisSet) size() int      { return bits.OnesCount32(uint32(s)) }

// A model describes a type's honest traffic. It is immutable.
type model struct {
	axes   []axis
	slots  map[string]int // of each axis, by name
	layout uint64         // the same for models whose addresses can be compared
	links  []link
	// elements are the axes that lie in arrays.
	elements []int
	// habits are those of single publishers, and of all as if they were one. A full trail
	// has coincidences that the short ones of short-lived publishers do not show.
	habits, crowd habits

	unique   []string // ids and counters, whose values hardly ever come twice
	declared bool     // it comes from a schema
	authors  int
	// doubt is taken off the evidence of a model that has seen little.
	doubt float64
}

func newModel(axes []axis) *model {
	m := &model{axes: axes, slots: map[string]int{}}
	names := xxhash.New()
	for i, a := range axes {
		m.slots[a.name] = i
		if strings.Contains(a.name, "[") {
			m.elements = append(m.elements, i)
		}
		_, _ = names.WriteString(a.name + "\x00") // never fails
	}
	m.layout = names.Sum64()
	return m
}

// uniqueNames returns none for a nil model, or for one that a spammer could have taught alone.
func (m *model) uniqueNames() []string {
	if m == nil || m.authors < minAuthors {
		return nil
	}
	return m.unique
}

// fit learns a model from a window's rows, which it reorders.
func fit(rows []row) *model {
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.author, b.author) })
	var axes []axis
	columns, unique := pickColumns(rows)
	for _, c := range columns {
		a := c.axis()
		a.whole = c.mostly(c.ints)
		axes = append(axes, a)
	}
	m := newModel(axes)
	m.unique = unique
	var (
		own, all trail
		seen     = make([]observation, len(rows))
	)
	for i, r := range rows {
		if i == 0 || r.author != rows[i-1].author {
			own = trail{visits: own.visits[:0], layout: m.layout}
			m.authors++
		}
		m.observe(&seen[i], r.event)
		mv := own.extend(m, &seen[i])
		m.habits.count(&mv)
		mv = all.extend(m, &seen[i])
		m.crowd.count(&mv)
	}
	// A few events that were sent many times must not make a model sure of itself.
	visited := make(map[address]bool, len(seen))
	seen = slices.DeleteFunc(seen, func(s observation) bool {
		again := visited[s.address]
		visited[s.address] = true
		return again
	})
	m.links = fitLinks(seen, len(axes))
	m.doubt = 2 * max(0, 1-float64(len(seen))/(windowSize/2))
	return m
}

// An observation is an event as a model sees it.
type observation struct {
	address
	spots   [maxAxes]spot
	present axisSet // the values that the model can place
	rest    float64 // the sum of the numbers that are on no axis
	names   uint64  // a hash of the strings, other than times, that the model cannot place
}

func (m *model) observe(s *observation, e event.Event) {
	for i := range s.address {
		s.address[i] = missing
	}
	for f := range e.All() {
		if layout.IsProperty(f.Name) {
			continue
		}
		v := f.Value()
		if i, ok := m.slots[f.Name]; ok {
			s.address[i] = code(v)
		} else if v.Kind() != event.KindString {
			s.rest += v.Float()
		} else if !text.IsTime(v.Text()) {
			s.names += xxhash.Sum64String(v.Text())
		}
	}
	m.observeElements(s, e)
	m.locate(s)
}

// locate fills in the rest of an observation from its address.
func (m *model) locate(s *observation) {
	s.present = 0
	for i := range m.axes {
		s.spots[i] = m.axes[i].find(s.address[i])
		if s.spots[i].bin != noBin {
			s.present |= 1 << i
		} else {
			// Nobody is known to listen there, so a new name is no new address.
			s.names += math.Float64bits(s.address[i])
			s.address[i] = missing
		}
	}
}
