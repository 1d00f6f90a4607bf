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
	crowd   *crowd
	decoy   *list.Element // in its crowd, if it is one
	left    time.Time     // the Tick after it was last removed
	linger  time.Duration // from then
	holders int
	place   int // in the merger
	member  int // its place in its crowd
	queued  int // its place in the queue, from 1

	given, removed bool // up since the last Tick, and not only by Drop
	earnest        bool // it is in a crowd, or a newcomer
}

// until returns when c goes if nobody holds it.
func (c *cell) until() time.Time {
	if c.decoy != nil {
		return c.left.Add(c.linger * decoyLife)
	}
	return c.left.Add(c.linger)
}

// A stock keeps a merger supplied with the cells that are held, linger or are decoys.
type stock struct {
	seed   [32]byte
	linger time.Duration
	decoys float64

	cells            map[region.ID]*cell
	crowds           map[region.Shape]*crowd
	given, newcomers []*cell
	unheld           queue
	merger           merger
}

// hold takes one box of a filter that has the given text.
func (s *stock) hold(b region.Box, text string) *cell {
	id := b.ID()
	c := s.cells[id]
	if c == nil {
		c = s.create(id, b)
	} else if c.queued > 0 {
		heap.Remove(&s.unheld, c.queued-1)
	}
	// A filter that is spelt as an entry has had its decoys from an earlier Veil.
	if s.decoys > 0 && !c.earnest && text != b.Text(maxText) {
		c.earnest, s.newcomers = true, append(s.newcomers, c)
	}
	c.holders++
	if c.holders == 1 && c.crowd != nil {
		c.crowd.held++
	}
	return c
}

func (s *stock) create(id region.ID, b region.Box) *cell {
	c := &cell{id: id, box: b}
	s.cells[id] = c
	s.merger.add(c)
	return c
}

func (s *stock) release(c *cell, linger bool) {
	c.holders--
	if c.holders == 0 && c.crowd != nil {
		c.crowd.held--
	}
	if !c.given {
		s.given = append(s.given, c)
	}
	c.given, c.removed = true, c.removed || linger && s.linger > 0
}

// settle acts on the changes since it was last called, and forgets the cells whose time is up.
func (s *stock) settle(now time.Time) {
	for _, c := range s.given {
		// The last removal decides, since the latest of many ends would show how many.
		if c.removed {
			c.left, c.linger = now, lingering(&s.seed, c.id, now, s.linger)
		}
		c.given, c.removed = false, false
		if c.holders == 0 {
			heap.Push(&s.unheld, c)
		}
	}
	s.given = nil
	s.admit(now)
	for len(s.unheld) > maxUnheld || len(s.unheld) > 0 && !s.unheld[0].until().After(now) {
		if c := s.unheld[0]; !s.keep(c) {
			heap.Pop(&s.unheld)
			delete(s.cells, c.id)
			s.merger.remove(c)
			if c.crowd != nil {
				s.leave(c)
			}
		}
	}
}
