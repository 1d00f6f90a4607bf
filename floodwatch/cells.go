package floodwatch

import (
	"math"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
)

// cells divide the content space as a model has it. Without a model, every value is a place of its own.
type cells struct{ model *model }

// cellsOf takes no model that a spammer could have taught alone to see one cell everywhere.
func cellsOf(m *model) cells {
	if m == nil || m.authors < minAuthors {
		return cells{}
	}
	return cells{m}
}

// Cell leaves out times. With a model, it also leaves out prose, ids and counters.
func (c cells) Cell(e event.Event) uint32 {
	var cell uint64
	for f := range e.All() {
		v := f.Value()
		x := code(v)
		if x == missing || isTime(v.Text()) {
			continue
		}
		if m := c.model; m != nil {
			if i, ok := m.slots[f.Name]; ok {
				x = m.axes[i].coarse(x)
			} else if strings.Contains(v.Text(), " ") || slices.Contains(m.ignored, f.Name) {
				continue
			}
		}
		// A sum is the same in any order of the attributes.
		cell += seeded(math.Float64bits(x), f.Name).Uint64()
	}
	return uint32(cell)
}

// coarse rounds a value on a range to between an eighth and a sixteenth of it. The steps are
// powers of two, so that most fits give the same.
func (a *axis) coarse(x float64) float64 {
	if a.listed != nil {
		return x
	}
	_, exponent := math.Frexp(a.span / 16)
	return math.Floor(math.Ldexp(x, -exponent))
}
