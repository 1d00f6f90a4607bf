package secretfilters

import (
	"bytes"
	"container/heap"
	"container/list"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-relay/weir/filter/region"
)

const (
	// minCrowd is how many held cells of a crowd earn it no decoys.
	minCrowd = 32
	// decoyLife is how many times longer a decoy stays than it would have lingered.
	decoyLife = 1440
	// maxInventions bounds the tries at a decoy that one new cell pays for.
	maxInventions = 12
)

// A crowd is the cells that have the same axes, but for those that came as
// another Veil's entries.
//
// Lingering does not stop a patient neighbour: what is popular is still what
// never goes away. So a crowd has decoys, which never go away either. They are
// made up from the sides of its cells, or are cells that have finished lingering.
type crowd struct {
	cells  []*cell
	held   int
	decoys list.List // the oldest first
}

// hasRoom reports whether c may have another decoy.
func (s *stock) hasRoom(c *crowd) bool {
	n := c.decoys.Len() + 1
	// Many more cells than entries would only force a coarser grid.
	return float64(n) <= s.decoys*float64(c.held-minCrowd) && s.bears(c, n) && len(s.cells) < 2*s.merger.entries
}

// bears reports whether c may keep n decoys. That is more than it may gain, so
// that they outlast swings in its size.
func (s *stock) bears(c *crowd, n int) bool {
	return n == 0 || float64(n) <= 2*s.decoys*float64(len(c.cells)-n-minCrowd/2)
}

// admit puts the newcomers in their crowds, and makes up the decoys that they earn.
func (s *stock) admit(now time.Time) {
	slices.SortFunc(s.newcomers, func(a, b *cell) int { return bytes.Compare(a.id[:], b.id[:]) })
	for _, c := range s.newcomers {
		s.join(c)
	}
	for _, c := range s.newcomers {
		if len(c.box) < 2 || !s.hasRoom(c.crowd) {
			continue
		}
		r := rand.New(rand.NewChaCha8(keyed(&s.seed, c.id, time.Time{})))
		for tries, made := 0, 0.0; tries < maxInventions && made < s.decoys && s.hasRoom(c.crowd); tries++ {
			b := c.crowd.vary(c.box, r)
			if id := b.ID(); s.cells[id] == nil {
				d := s.create(id, b)
				s.join(d)
				d.decoy, d.linger = d.crowd.decoys.PushBack(d), lingering(&s.seed, id, now, s.linger)
				d.left = now.Add(-d.linger) // as if it had just finished lingering
				heap.Push(&s.unheld, d)
				made++
			}
		}
	}
	s.newcomers = nil
}

// vary returns b with sides from other cells. It takes none that is open-ended,
// lest wide sides add up to a decoy that draws in everything.
func (c *crowd) vary(b region.Box, r *rand.Rand) region.Box {
	b = slices.Clone(b)
	for i := range b {
		if other := c.cells[r.IntN(len(c.cells))].box[i]; !other.Lo.IsStart() && !other.Hi.IsStart() {
			b[i] = other
		}
	}
	return b
}

func (s *stock) join(c *cell) {
	shape := c.box.Shape()
	if s.crowds[shape] == nil {
		s.crowds[shape] = new(crowd)
	}
	c.crowd, c.earnest = s.crowds[shape], true
	c.member, c.crowd.cells = len(c.crowd.cells), append(c.crowd.cells, c)
	if c.holders > 0 {
		c.crowd.held++
	}
}

// keep makes a decoy of a cell that has finished lingering, if there is room.
func (s *stock) keep(c *cell) bool {
	if c.crowd == nil || c.decoy != nil || c.linger == 0 || !s.hasRoom(c.crowd) {
		return false
	}
	c.decoy = c.crowd.decoys.PushBack(c)
	heap.Fix(&s.unheld, c.queued-1)
	return true
}

// leave takes c out of its crowd, which may then bear fewer decoys. The newest
// go first, so that the others stay unbroken.
func (s *stock) leave(c *cell) {
	cr := c.crowd
	if c.decoy != nil {
		cr.decoys.Remove(c.decoy)
	}
	end := len(cr.cells) - 1
	cr.cells[end].member, cr.cells[c.member] = c.member, cr.cells[end]
	cr.cells = slices.Delete(cr.cells, end, end+1)
	if end == 0 {
		delete(s.crowds, c.box.Shape())
	}
	for !s.bears(cr, cr.decoys.Len()) {
		newest := cr.decoys.Remove(cr.decoys.Back()).(*cell)
		newest.decoy = nil
		if newest.queued > 0 {
			heap.Fix(&s.unheld, newest.queued-1)
		}
	}
}
