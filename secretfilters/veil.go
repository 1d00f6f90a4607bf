package secretfilters

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/filter/region"
)

// A Veil turns many filters of one event type into few that show little but
// their union. At the level [Exact] it is a plain merger.
//
// Its entries are never nil, are identified by their text, parse back from it,
// and have at most 4 KiB of it. Each is one stretch of each of its attributes. A
// Veil that is fed another's entries under the same Privacy does not widen them.
type Veil[K comparable] struct {
	privacy Privacy
	grid    grid
	keys    map[K][]*cell
	cells   cellSet
	table   table
}

// NewVeil returns an empty Veil. The seed decides how long each filter lingers,
// and must be secret.
func NewVeil[K comparable](p Privacy, seed [32]byte) *Veil[K] {
	p.Attributes = maps.Clone(p.Attributes)
	if p.Entries <= 0 {
		p.Entries = defaultEntries
	}
	if p.Linger <= 0 {
		p.Decoys = 0
	}
	g := newGrid(p)
	return &Veil[K]{privacy: p, grid: g, keys: map[K][]*cell{}, cells: cellSet{
		seed: seed, linger: p.Linger, decoys: p.Decoys,
		cells: map[region.ID]*cell{}, groups: map[region.Shape]*group{}, merger: newMerger(g, p.Entries),
	}}
}

// Add puts f under key, and removes any earlier filter of key. Nil matches everything.
func (v *Veil[K]) Add(key K, f *filter.Filter) {
	v.Remove(key)
	boxes := widen(f, v.grid, v.privacy.Attributes)
	held := make([]*cell, len(boxes))
	for i, b := range boxes {
		held[i] = v.cells.hold(b, f.String())
	}
	v.keys[key] = held
}

// Remove forgets key. What it wanted lingers for a random time from the next Tick.
func (v *Veil[K]) Remove(key K) { v.release(key, true) }

// Drop forgets key, and nothing lingers on its account.
func (v *Veil[K]) Drop(key K) { v.release(key, false) }

func (v *Veil[K]) release(key K, linger bool) {
	for _, c := range v.keys[key] {
		v.cells.release(c, linger)
	}
	delete(v.keys, key)
}

// Tick brings the entries up to date, and returns the sorted changes to them.
// Apply the additions first, and no wanted event is ever left out.
func (v *Veil[K]) Tick(now time.Time) (added, removed []*filter.Filter) {
	v.cells.update(now)
	if boxes, changed := v.cells.merger.merge(); changed {
		return v.table.replace(boxes)
	}
	return nil, nil
}

// Entries returns the sorted entries as of the last Tick.
func (v *Veil[K]) Entries() []*filter.Filter { return slices.Clone(v.table.sorted) }

// Idle reports whether v has no keys and no entries, with nothing lingering or pending.
func (v *Veil[K]) Idle() bool { return len(v.keys)+len(v.cells.cells)+len(v.table.sorted) == 0 }
