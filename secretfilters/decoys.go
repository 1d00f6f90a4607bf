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
	// minGroup is how many held cells of a group earn it no decoys.
	minGroup = 32
	// decoyLife is how many times longer a decoy stays than it would have lingered.
	decoyLife = 1440
	// maxDecoyTries bounds the tries at a decoy that one new cell pays for.
	maxDecoyTries = 12
)

// A group is the cells that have the same axes, but for those that came as
// another Veil's entries.
//
// Lingering does not stop a patient neighbour: what is popular is still what
// never goes away. So a group has decoys, which never go away either. They are
// made up from the sides of its cells, or are cells that have finished lingering.
type group struct {
	cells  []*cell
	held   int
	decoys list.List // the oldest first
}

// hasRoom reports whether g may have another decoy.
func (s *cellSet) hasRoom(g *group) bool {
	n := g.decoys.Len() + 1
	// Many more cells than entries would only force a coarser grid.
	return float64(n) <= s.decoys*float64(g.held-minGroup) && s.mayKeep(g, n) && len(s.cells) < 2*s.merger.entries
}

// mayKeep reports whether g may keep n decoys. That is more than it may gain, so
// that they outlast swings in its size.
func (s *cellSet) mayKeep(g *group, n int) bool {
	return n == 0 || float64(n) <= 2*s.decoys*float64(len(g.cells)-n-minGroup/2)
}

// addDecoys puts the newcomers in their groups, and makes up the decoys that they earn.
func (s *cellSet) addDecoys(now time.Time) {
	slices.SortFunc(s.newcomers, func(a, b *cell) int { return bytes.Compare(a.id[:], b.id[:]) })
	for _, c := range s.newcomers {
		s.joinGroup(c)
	}
	for _, c := range s.newcomers {
		if len(c.box) < 2 || !s.hasRoom(c.group) {
			continue
		}
		r := rand.New(rand.NewChaCha8(keyedHash(&s.seed, c.id, time.Time{})))
		for tries, made := 0, 0.0; tries < maxDecoyTries && made < s.decoys && s.hasRoom(c.group); tries++ {
			b := c.group.vary(c.box, r)
			if id := b.ID(); s.cells[id] == nil {
				d := s.create(id, b)
				s.joinGroup(d)
				d.decoy, d.linger = d.group.decoys.PushBack(d), lingerTime(&s.seed, id, now, s.linger)
				d.leftAt = now.Add(-d.linger) // as if it had just finished lingering
				heap.Push(&s.unheld, d)
				made++
			}
		}
	}
	s.newcomers = nil
}

// vary returns b with sides from other cells. It takes none that is open-ended,
// lest wide sides add up to a decoy that draws in everything.
func (g *group) vary(b region.Box, r *rand.Rand) region.Box {
	b = slices.Clone(b)
	for i := range b {
		if other := g.cells[r.IntN(len(g.cells))].box[i]; !other.Lo.IsStart() && !other.Hi.IsStart() {
			b[i] = other
		}
	}
	return b
}

func (s *cellSet) joinGroup(c *cell) {
	shape := c.box.Shape()
	if s.groups[shape] == nil {
		s.groups[shape] = new(group)
	}
	c.group, c.grouped = s.groups[shape], true
	c.member, c.group.cells = len(c.group.cells), append(c.group.cells, c)
	if c.holders > 0 {
		c.group.held++
	}
}

// keepAsDecoy makes a decoy of a cell that has finished lingering, if there is room.
func (s *cellSet) keepAsDecoy(c *cell) bool {
	if c.group == nil || c.decoy != nil || c.linger == 0 || !s.hasRoom(c.group) {
		return false
	}
	c.decoy = c.group.decoys.PushBack(c)
	heap.Fix(&s.unheld, c.queued-1)
	return true
}

// leaveGroup takes c out of its group, which may then keep fewer decoys. The newest
// go first, so that the others stay unbroken.
func (s *cellSet) leaveGroup(c *cell) {
	g := c.group
	if c.decoy != nil {
		g.decoys.Remove(c.decoy)
	}
	end := len(g.cells) - 1
	g.cells[end].member, g.cells[c.member] = c.member, g.cells[end]
	g.cells = slices.Delete(g.cells, end, end+1)
	if end == 0 {
		delete(s.groups, c.box.Shape())
	}
	for !s.mayKeep(g, g.decoys.Len()) {
		newest := g.decoys.Remove(g.decoys.Back()).(*cell)
		newest.decoy = nil
		if newest.queued > 0 {
			heap.Fix(&s.unheld, newest.queued-1)
		}
	}
}
