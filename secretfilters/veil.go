package secretfilters

import (
	"container/heap"
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/region"
)

// maxLingering bounds the boxes that linger. Past it, the next to go goes early.
const maxLingering = 1 << 17

// A Veil turns many filters of one event type into few that show little but
// their union. At the level [Exact] it is a plain merger.
//
// Its entries are never nil, are identified by their text, parse back from it,
// and have at most 4 KiB of it. Each is one stretch of each of its attributes. A
// Veil that is fed another's entries under the same Privacy does not widen them.
type Veil[K comparable] struct {
	privacy Privacy
	seed    [32]byte
	grid    grid

	keys      map[K][]*cell
	cells     map[region.ID]*cell
	given     []*cell // up, by some key, since the last Tick
	lingering queue
	merger    merger
	table     table
}

// A cell is a box on the grid, which any number of keys hold.
type cell struct {
	id      region.ID
	box     region.Box
	until   time.Time // it lingers
	holders int
	place   int  // in the merger
	queued  int  // its place in the queue, from 1
	given   bool // it is in Veil.given
	removed bool // and not only dropped
}

// NewVeil returns an empty Veil. The seed decides how long each filter lingers,
// and must be secret.
func NewVeil[K comparable](p Privacy, seed [32]byte) *Veil[K] {
	if p.Attributes = maps.Clone(p.Attributes); p.Entries <= 0 {
		p.Entries = defaultEntries
	}
	g := newGrid(p)
	return &Veil[K]{privacy: p, seed: seed, grid: g, keys: map[K][]*cell{}, cells: map[region.ID]*cell{}, merger: newMerger(g, p.Entries)}
}

// Add puts f under key, and removes any earlier filter of key. Nil matches everything.
func (v *Veil[K]) Add(key K, f *filter.Filter) {
	v.Remove(key)
	boxes := generalise(f, v.grid, v.privacy.Attributes)
	held := make([]*cell, len(boxes))
	for i, b := range boxes {
		id := b.ID()
		c := v.cells[id]
		if c == nil {
			c = &cell{id: id, box: b}
			v.cells[id] = c
			v.merger.add(c)
		} else if c.queued > 0 {
			heap.Remove(&v.lingering, c.queued-1)
		}
		c.holders++
		held[i] = c
	}
	v.keys[key] = held
}

// Remove forgets key. What it wanted lingers for a random time from the next Tick.
func (v *Veil[K]) Remove(key K) { v.release(key, v.privacy.Linger > 0) }

// Drop forgets key, and nothing lingers on its account.
func (v *Veil[K]) Drop(key K) { v.release(key, false) }

func (v *Veil[K]) release(key K, linger bool) {
	for _, c := range v.keys[key] {
		if c.holders--; !c.given {
			v.given = append(v.given, c)
		}
		c.given, c.removed = true, c.removed || linger
	}
	delete(v.keys, key)
}

// Tick brings the entries up to date, and returns the sorted changes to them.
// Apply the additions first, and no wanted event is ever left out.
func (v *Veil[K]) Tick(now time.Time) (added, removed []*filter.Filter) {
	for _, c := range v.given {
		// The last removal decides, since the latest of many ends would show how many.
		if c.removed {
			c.until = now.Add(lingering(&v.seed, c.id, now, v.privacy.Linger))
		}
		if c.given, c.removed = false, false; c.holders > 0 {
			continue
		}
		if c.until.After(now) {
			heap.Push(&v.lingering, c)
		} else {
			v.forget(c)
		}
	}
	v.given = nil
	for len(v.lingering) > maxLingering || len(v.lingering) > 0 && !v.lingering[0].until.After(now) {
		v.forget(heap.Pop(&v.lingering).(*cell))
	}
	if boxes, changed := v.merger.merge(); changed {
		return v.table.replace(boxes)
	}
	return nil, nil
}

func (v *Veil[K]) forget(c *cell) {
	delete(v.cells, c.id)
	v.merger.remove(c)
}

// Entries returns the sorted entries as of the last Tick.
func (v *Veil[K]) Entries() []*filter.Filter { return slices.Clone(v.table.sorted) }

// Idle reports whether v has no keys and no entries, with nothing lingering or pending.
func (v *Veil[K]) Idle() bool { return len(v.keys)+len(v.cells)+len(v.table.sorted) == 0 }
