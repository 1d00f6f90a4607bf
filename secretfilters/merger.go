package secretfilters

import (
	"slices"

	"github.com/weir-relay/weir/filter/region"
)

// A merger holds distinct boxes, and covers them with a bounded number of wider
// ones. It tries ever coarser grids until it finds one on which their
// union fits. What it returns follows from the boxes that it holds now, so
// removing one never uncovers another.
type merger struct {
	entries     int // the most boxes to return
	cells       []*cell
	resolutions []*resolution // from the grid that the cells are on
	shown       *resolution   // that the last result came from
}

// A resolution holds the first cells of a merger, widened to its grid. It takes in
// more only when it is asked for its union and is not yet too full to have one.
type resolution struct {
	grid  grid
	taken int
	boxes map[region.ID]*counted // nil on the first resolution, whose boxes are the cells

	fresh bool // union and fits are up to date
	fits  bool
	union []region.Box
}

type counted struct {
	box   region.Box
	cells int
}

func newMerger(g grid, entries int) merger {
	return merger{entries: entries, resolutions: []*resolution{{grid: g}}}
}

func (m *merger) add(c *cell) {
	c.place, m.cells = len(m.cells), append(m.cells, c)
	m.resolutions[0].fresh = false
}

func (m *merger) remove(c *cell) {
	end := len(m.cells) - 1
	last := m.cells[end]
	for _, r := range m.resolutions[1:] {
		if c.place >= r.taken {
			continue
		}
		if r.taken > end {
			r.taken--
		} else {
			r.count(last.box, +1) // it moves in among those taken
		}
		r.count(c.box, -1)
	}
	last.place, m.cells[c.place] = c.place, last
	m.cells = slices.Delete(m.cells, end, end+1)
	m.resolutions[0].fresh = false
}

func (r *resolution) count(b region.Box, change int) {
	b, ok := r.grid.box(b)
	if !ok {
		return
	}
	id := b.ID()
	c := r.boxes[id]
	if c == nil {
		c = &counted{box: b}
		r.boxes[id], r.fresh = c, false
	}
	c.cells += change
	if c.cells == 0 {
		delete(r.boxes, id)
		r.fresh = false
	}
}

// capacity is the most boxes whose union is worked out.
func (m *merger) capacity() int { return max(4*m.entries, 1024) }

// merge returns the covering boxes, or false if they are those of the last call.
func (m *merger) merge() ([]region.Box, bool) {
	for i, failures := 0, 0; ; i++ {
		r := m.resolution(i)
		if !m.fill(r) {
			continue
		}
		changed := !r.fresh || r != m.shown
		if !r.fresh {
			m.unite(r)
		}
		if r.fits {
			m.shown = r
			return r.union, changed
		}
		// Ever longer strides bound the attempts.
		failures++
		i += failures / 2
	}
}

// resolution returns the ith resolution, or the last, on which everything is one box.
func (m *merger) resolution(i int) *resolution {
	for top := m.resolutions[len(m.resolutions)-1]; i >= len(m.resolutions) && top.grid.sides > 0; {
		top = &resolution{grid: top.grid.coarser(), boxes: map[region.ID]*counted{}}
		m.resolutions = append(m.resolutions, top)
	}
	return m.resolutions[min(i, len(m.resolutions)-1)]
}

// fill reports whether all cells together are within r's capacity.
func (m *merger) fill(r *resolution) bool {
	if r.boxes == nil {
		return len(m.cells) <= m.capacity()
	}
	for ; r.taken < len(m.cells) && len(r.boxes) <= m.capacity(); r.taken++ {
		r.count(m.cells[r.taken].box, +1)
	}
	return len(r.boxes) <= m.capacity()
}

func (m *merger) unite(r *resolution) {
	var boxes []region.Box
	for i := 0; r.boxes == nil && i < len(m.cells); i++ {
		boxes = append(boxes, m.cells[i].box)
	}
	for _, c := range r.boxes {
		boxes = append(boxes, c.box)
	}
	r.fresh = true
	r.union, r.fits = region.Union(boxes, m.entries, 64*m.capacity())
	if !r.fits && r.grid.exact && len(boxes) <= m.entries {
		r.union, r.fits = boxes, true // there is no need to hide how they overlap
	}
}
