package floodwatch

import "math"

// habits say how often honest publishers do what a sweep does all the time.
type habits struct {
	moves    int
	bodies   map[axisSet]int // that stood still while few attributes moved
	moved    [maxAxes]int
	revisits [maxAxes]int
	longest  [maxAxes]uint8 // walk
	rows     uint8          // of the largest raster
}

func (h *habits) count(mv *move) {
	if mv.movers == 0 {
		return
	}
	h.moves++
	if mv.body != 0 {
		if h.bodies == nil {
			h.bodies = map[axisSet]int{}
		}
		h.bodies[mv.body]++
	}
	for i := range h.moved {
		if mv.movers.has(i) {
			h.moved[i]++
			if mv.revisit.has(i) {
				h.revisits[i]++
			}
		}
	}
	h.rows = max(h.rows, mv.rows)
	h.longest[mv.axis] = max(h.longest[mv.axis], mv.steps)
}

// stillness is the evidence in a body that stands still.
func (h *habits) stillness(body axisSet) float64 {
	if body == 0 {
		return 0
	}
	n := 0
	for honest, count := range h.bodies {
		if honest&body == body {
			n += count
		}
	}
	return rarity(n, h.moves)
}

// revisiting is the evidence in a moving value that has come before.
func (h *habits) revisiting(axis int) float64 { return rarity(h.revisits[axis], h.moved[axis]) }

// rarity is the evidence in doing what honest traffic did n times out of so many. A fifth
// of the time is none at all, since it may be all that a few honest publishers do.
func rarity(n, outOf int) float64 {
	return max(0, math.Log(0.2*float64(outOf+1)/(float64(n)+0.5)))
}
