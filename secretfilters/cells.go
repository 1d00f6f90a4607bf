package secretfilters

import (
	"container/heap"
	"container/list"
	"time"

	"github.com/weir-relay/weir/filter/region"
)

// maxUnheld bounds the cells that nobody holds. Past it, the next to go goes early.
const maxUnheld = 1 << 17

// A cell is a box on the grid, which any number of keys hold.
type cell struct {
	id      region.ID
	box     region.Box
	group   *group
	decoy   *list.Element // in its group, if it is one
	leftAt  time.Time     // the Tick after it was last removed
	linger  time.Duration // from then
	holders int
	place   int // in the merger
	member  int // its place in its group
	queued  int // its place in the queue, from 1

	released bool // by some key since the last Tick
	removed  bool // and not only by Drop
	grouped  bool // it is in a group, or a newcomer
}

// until returns when c goes if nobody holds it.
func (c *cell) until() time.Time {
	if c.decoy != nil {
		return c.leftAt.Add(c.linger * decoyLife)
	}
	return c.leftAt.Add(c.linger)
}

// A cellSet keeps a merger supplied with the cells that are held, linger or are decoys.
type cellSet struct {
	seed   [32]byte
	linger time.Duration
	decoys float64

	cells               map[region.ID]*cell
	groups              map[region.Shape]*group
	released, newcomers []*cell
	unheld              queue
	merger              merger
}

// hold takes one box of a filter that has the given text.
func (s *cellSet) hold(b region.Box, text string) *cell {
	id := b.ID()
	c := s.cells[id]
	if c == nil {
		c = s.create(id, b)
	} else if c.queued > 0 {
		heap.Remove(&s.unheld, c.queued-1)
	}
	// A filter that is spelt as an entry has had its decoys from an earlier Veil.
	if s.decoys > 0 && !c.grouped && text != b.Text(maxText) {
		c.grouped, s.newcomers = true, append(s.newcomers, c)
	}
	c.holders++
	if c.holders == 1 && c.group != nil {
		c.group.held++
	}
	return c
}

func (s *cellSet) create(id region.ID, b region.Box) *cell {
	c := &cell{id: id, box: b}
	s.cells[id] = c
	s.merger.add(c)
	return c
}

func (s *cellSet) release(c *cell, linger bool) {
	c.holders--
	if c.holders == 0 && c.group != nil {
		c.group.held--
	}
	if !c.released {
		c.released, s.released = true, append(s.released, c)
	}
	c.removed = c.removed || linger && s.linger > 0
}

// update acts on the changes since it was last called, and forgets the cells whose time is up.
func (s *cellSet) update(now time.Time) {
	for _, c := range s.released {
		// The last removal decides, since the latest of many ends would show how many.
		if c.removed {
			c.leftAt, c.linger = now, lingerTime(&s.seed, c.id, now, s.linger)
		}
		c.released, c.removed = false, false
		if c.holders == 0 {
			heap.Push(&s.unheld, c)
		}
	}
	s.released = nil
	s.addDecoys(now)
	for len(s.unheld) > maxUnheld || len(s.unheld) > 0 && !s.unheld[0].until().After(now) {
		if c := s.unheld[0]; !s.keepAsDecoy(c) {
			heap.Pop(&s.unheld)
			delete(s.cells, c.id)
			s.merger.remove(c)
			if c.group != nil {
				s.leaveGroup(c)
			}
		}
	}
}
