package floodwatch

import (
	"cmp"
	"iter"
	"maps"
	"math/big"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

const (
	// fewFilters is the size below which a Union is measured anew each time, to save memory.
	fewFilters = 8
	// maxRecent is how many new filters a measurement can catch up with, before it starts again.
	maxRecent = 64
	// maxMemoCost bounds the memos, which all start again past it. Each costs about its bytes, and
	// a removed filter costs its text, which a memo may keep alive.
	maxMemoCost   = 2 << 20
	shareCost     = 1024
	attributeCost = 128
)

// A Union is one identity's subscriptions, or its advertisements, each under a key. It remembers
// its measurements, so that judging one more filter costs the same however many there are. The
// zero Union is empty. It is not safe for concurrent use.
type Union[K comparable] struct {
	byType map[string]map[K]*filter.Filter
	types  []string          // the keys of byType, in order
	index  *filter.ByType[K] // nil until it is needed

	version version
	recent  []typedFilter // the latest to be added, though they may have been removed
	gaps    map[string]*gapMemo
	shares  map[shareKey]*shareMemo
	cost    int // of all memos since they last started again
}

type typedFilter struct {
	eventType string
	filter    *filter.Filter
}

// A version counts the changes to a Union.
type version struct{ added, removed int }

// A gapMemo is whether the filters for a type were a catch-all.
type gapMemo struct {
	version  version
	gap      *filter.Gap // if there is one, it shows that they were not
	catchAll bool
	cost     int
}

// A shareKey names a type's traffic, or its declared values.
type shareKey struct {
	eventType string
	declared  bool
}

// A shareMemo is which events of a sample the filters took in. Removing a filter clears no bit.
type shareMemo struct {
	version version // added is as of the last measurement, and removed as of the first
	series  uint64  // of the sample
	newest  uint64  // the highest serial that has been tried
	matched big.Int // a bit for each slot
}

// Add puts a filter for a type and its subtypes under a new key.
func (u *Union[K]) Add(eventType string, key K, f *filter.Filter) {
	if u.byType == nil {
		u.byType = map[string]map[K]*filter.Filter{}
	}
	if i, found := slices.BinarySearch(u.types, eventType); !found {
		u.byType[eventType], u.types = map[K]*filter.Filter{}, slices.Insert(u.types, i, eventType)
	}
	u.byType[eventType][key] = f
	if u.index != nil {
		u.index.Add(eventType, key, f)
	}
	u.version.added++
	u.recent = append(u.recent[max(0, len(u.recent)+1-maxRecent):], typedFilter{eventType, f})
}

// Remove takes out a filter that was added.
func (u *Union[K]) Remove(eventType string, key K) {
	u.cost += len(u.byType[eventType][key].String())
	delete(u.byType[eventType], key)
	if u.index != nil {
		u.index.Remove(eventType, key)
	}
	u.version.removed++
	if len(u.byType[eventType]) == 0 {
		i, _ := slices.BinarySearch(u.types, eventType)
		u.types = slices.Delete(u.types, i, i+1)
		delete(u.byType, eventType)
	}
	u.trimMemos()
}

func (u *Union[K]) trimMemos() {
	few := u.version.added-u.version.removed < fewFilters
	if few {
		u.index = nil
	}
	if few || u.cost > maxMemoCost {
		u.recent, u.gaps, u.shares, u.cost = nil, nil, nil, 0
	}
}

func (u *Union[K]) indexed() *filter.ByType[K] {
	if u.index == nil {
		u.index = new(filter.ByType[K])
		for eventType, filters := range u.byType {
			for key, f := range filters {
				u.index.Add(eventType, key, f)
			}
		}
	}
	return u.index
}

// Types returns the types that have filters, in order.
func (u *Union[K]) Types() []string { return slices.Clone(u.types) }

// Keys yields the keys of a type's own filters, which the caller may remove meanwhile.
func (u *Union[K]) Keys(eventType string) iter.Seq[K] { return maps.Keys(u.byType[eventType]) }

// Has reports whether a type has filters of its own.
func (u *Union[K]) Has(eventType string) bool { return u.byType[eventType] != nil }

// below returns the subtypes of a type that have filters, in order. The caller may not change them.
func (u *Union[K]) below(eventType string) []string {
	// Every name sorts after "*", and a slash comes just after a dot.
	from, to := eventType+".", eventType+"/"
	if eventType == event.AnyType {
		to = "\xff"
	}
	first, _ := slices.BinarySearch(u.types, from)
	end, _ := slices.BinarySearch(u.types, to)
	return u.types[first:end]
}

// filtersFor returns the filters that apply to events of a type.
func (u *Union[K]) filtersFor(eventType string) []*filter.Filter {
	filters := slices.Collect(maps.Values(u.byType[event.AnyType]))
	for name := range event.Lineage(eventType) {
		filters = slices.AppendSeq(filters, maps.Values(u.byType[name]))
	}
	return filters
}

// filterOf returns the filter under a key, among those that apply to events of a type.
func (u *Union[K]) filterOf(eventType string, key K) *filter.Filter {
	for name := range event.Lineage(eventType) {
		if f, found := u.byType[name][key]; found {
			return f
		}
	}
	return u.byType[event.AnyType][key]
}

// count returns how many filters apply to events of a type, with those of some subtypes.
func (u *Union[K]) count(eventType string, subtypes []string) int {
	n := len(u.byType[event.AnyType])
	for _, name := range slices.Concat(subtypes, slices.Collect(event.Lineage(eventType))) {
		n += len(u.byType[name])
	}
	return n
}

// addedSince returns the filters that are newer than a version, unless they are too many.
func (u *Union[K]) addedSince(v version) (_ []typedFilter, ok bool) {
	first := len(u.recent) - (u.version.added - v.added)
	return u.recent[max(0, first):], first >= 0
}

// takesAll reports whether the filters for a type are a [filter.CatchAll].
func (u *Union[K]) takesAll(eventType string) bool {
	m := u.gaps[eventType]
	if m == nil || !u.stillHolds(m, eventType) {
		filters := u.filtersFor(eventType)
		m = &gapMemo{gap: filter.FindGap(filters...)}
		m.catchAll = m.gap == nil && filter.CatchAll(filters...)
		u.gaps[eventType] = m
	}
	cost := attributeCost * (1 + m.gap.Len())
	u.cost += cost - m.cost
	m.version, m.cost = u.version, cost
	return m.catchAll
}

func (u *Union[K]) stillHolds(m *gapMemo, eventType string) bool {
	if m.catchAll {
		return m.version.removed == u.version.removed
	}
	added, ok := u.addedSince(m.version)
	for _, a := range added {
		if event.Includes(a.eventType, eventType) {
			ok = ok && m.gap != nil && m.gap.Exclude(a.filter)
		}
	}
	return ok
}

// share returns the part of a type's sample that the filters take in, less the events of free types
// and the claimant's own.
// A result that is within limit may be too high.
func (u *Union[K]) share(eventType string, s *snapshot, limit float64, c *Claim) float64 {
	key := shareKey{eventType, s.seen == 0}
	if m := u.shares[key]; m != nil && m.series == s.series {
		if added, ok := u.addedSince(m.version); ok {
			share := u.catchUp(m, added, eventType, s, c)
			if share <= limit || m.version.removed == u.version.removed {
				return share
			}
		}
	}
	u.cost += shareCost
	u.shares[key] = &shareMemo{version: u.version, series: s.series}
	return u.catchUp(u.shares[key], nil, eventType, s, c)
}

// catchUp tries every filter on the events that are new to m, and only the added filters on the others.
func (u *Union[K]) catchUp(m *shareMemo, added []typedFilter, eventType string, s *snapshot, c *Claim) float64 {
	var (
		selected string // the type of the event before, which the next three are for
		isFree   bool
		indexes  filter.Indexes[K]
		newer    []*filter.Filter
		hits     []K
	)
	tried := m.newest
	m.version.added = u.version.added
	return s.share(func(p *point) bool {
		if name := cmp.Or(p.eventType, eventType); name != selected {
			selected, isFree, indexes, newer = name, c.Free(name), u.indexed().For(indexes[:0], name), newer[:0]
			for _, a := range added {
				if event.Includes(a.eventType, name) {
					newer = append(newer, a.filter)
				}
			}
		}
		switch {
		case p.serial > tried:
			hits = indexes.Match(hits[:0], p.event, &p.by)
			m.matched.SetBit(&m.matched, p.slot, uint(min(1, len(hits))))
			m.newest = max(m.newest, p.serial)
		case m.matched.Bit(p.slot) == 0 && slices.ContainsFunc(newer, func(f *filter.Filter) bool { return f.Match(p.event, &p.by) }):
			m.matched.SetBit(&m.matched, p.slot, 1)
		}
		return !isFree && (c.Publisher == "" || p.by.ID != c.Publisher) && m.matched.Bit(p.slot) == 1
	})
}
