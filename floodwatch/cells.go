package floodwatch

import (
	"math"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
)

// cells divide the content space as a model has it. Without a model, every value is a place of its own.
type cells struct{ model *model }

// Cell leaves out times, prose, and what the model has found to be an id or a counter.
func (c cells) Cell(e event.Event) uint32 {
	var cell uint64
	for f := range e.All() {
		v := f.Value()
		x := code(v)
		if x == missing || isTime(v.Text()) {
			continue
		}
		if i, ok := c.model.slot(f.Name); ok {
			x = c.model.axes[i].coarse(x)
		} else if strings.Contains(v.Text(), " ") && c.model != nil || c.model.ignores(f.Name) {
			continue
		}
		cell += xxhash.Sum64String(f.Name) * (math.Float64bits(x)>>32 ^ math.Float64bits(x)*0x9e3779b97f4a7c15 | 1)
	}
	return uint32(cell>>32 ^ cell)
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
