package floodwatch

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
)

// This file decides which types have a place in a typeTable.

const (
	maxTypes = 256
	// maxFamily and maxStarted keep one family, and one publisher's inventions, from filling the table.
	maxFamily  = 64
	maxStarted = 64
	// maxWaiting bounds the types without a place whose events are counted.
	maxWaiting = 1024

	// A type is established once its count reaches establishedAt, until it is silent for idleDays.
	establishedAt = 32
	idleDays      = 7
)

// A volume counts a type's events, and halves each day. It takes no lock.
type volume struct {
	events atomic.Int64
	day    atomic.Int64 // of the latest event
	// bar is the count that a type without a place must pass before it tries again today.
	bar         atomic.Int64
	established atomic.Bool
	named       atomic.Bool // as unwatched, today
}

func dayOf(now time.Time) int64 { return now.Unix() / (24 * 60 * 60) }

func (v *volume) add(now time.Time, events int) (count int64) {
	if today, last := dayOf(now), v.day.Load(); today > last && v.day.CompareAndSwap(last, today) {
		v.events.Store(v.events.Load() >> (today - last))
		v.bar.Store(0)
		v.named.Store(false)
	}
	count = v.events.Add(int64(events))
	if count >= establishedAt && !v.established.Load() {
		v.established.Store(true)
	}
	return count
}

func (v *volume) silentDays(now time.Time) int64 { return max(0, dayOf(now)-v.day.Load()) }

func (v *volume) count(now time.Time) int64 { return v.events.Load() >> v.silentDays(now) }

// makeRoom frees a place for a type, if need be by ending a quieter one. Otherwise it returns
// the count to beat. It needs t.mu.
func (t *typeTable[T]) makeRoom(now time.Time, name, publisher string, count int64) (bar int64, ok bool) {
	rivals, full := t.rivals(name, publisher)
	if !full {
		return 0, true
	}
	// The oldest established types stay however loud new names are. A quarter of the places is
	// always left to compete for, however many names were established first.
	spared := len(rivals) * 3 / 4
	rivals = slices.DeleteFunc(rivals, func(e *typeEntry[T]) bool {
		stays := spared > 0 && e.volume.established.Load() && e.volume.silentDays(now) <= idleDays
		if stays {
			spared--
		}
		return stays || event.Includes(e.name, name)
	})
	if len(rivals) == 0 {
		return 2 * count, false
	}
	quietest := slices.MinFunc(rivals, func(a, b *typeEntry[T]) int {
		return cmp.Or(cmp.Compare(a.volume.count(now), b.volume.count(now)), strings.Compare(b.name, a.name)) // a subtype before its parent
	})
	if bar = quietest.volume.count(now); count <= bar {
		return bar, false
	}
	t.remove(quietest)
	return 0, true
}

// rivals reports whether a new type would pass a bound. If so, it returns the types whose
// place would do, the oldest first.
func (t *typeTable[T]) rivals(name, publisher string) (rivals []*typeEntry[T], full bool) {
	family, inFamily, started := event.Family(name), 0, 0
	for _, e := range t.placed {
		if event.Includes(family, e.name) {
			inFamily++
		}
		if e.starter == publisher {
			started++
		}
	}
	rivals = slices.DeleteFunc(slices.Clone(t.placed), func(e *typeEntry[T]) bool {
		return inFamily >= maxFamily && !event.Includes(family, e.name) || started >= maxStarted && e.starter != publisher
	})
	return rivals, len(t.placed) >= maxTypes || inFamily >= maxFamily || started >= maxStarted
}

// thinWaiting forgets the quieter half of the types without a place. It needs t.mu.
func (t *typeTable[T]) thinWaiting(now time.Time) {
	var waiting []*typeEntry[T]
	for _, found := range t.entries.Range {
		if e := found.(*typeEntry[T]); e.value == nil {
			waiting = append(waiting, e)
		}
	}
	slices.SortFunc(waiting, func(a, b *typeEntry[T]) int {
		return cmp.Or(cmp.Compare(a.volume.count(now), b.volume.count(now)), strings.Compare(a.name, b.name))
	})
	for _, e := range waiting[:len(waiting)/2] {
		t.entries.Delete(e.name)
		t.waiting--
	}
}
