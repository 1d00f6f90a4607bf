package mesh

import (
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

// A filterTable is veiled subscriptions: a neighbour's, or this relay's own. The node's lock
// guards it. Events read the index under mu instead, which is held for one change at a time.
type filterTable struct {
	mu     sync.RWMutex
	index  filter.ByType[*entry]
	byType map[string]map[string]*entry // then by text
}

type entry struct {
	filter           *filter.Filter
	cost, searchCost int
	since            time.Time
}

func newFilterTable() filterTable { return filterTable{byType: map[string]map[string]*entry{}} }

// add reports whether the entry is new.
func (t *filterTable) add(now time.Time, eventType, text string, f *filter.Filter) bool {
	if t.byType[eventType] == nil {
		t.byType[eventType] = map[string]*entry{}
	}
	if t.byType[eventType][text] != nil {
		return false
	}
	e := &entry{f, f.Cost(), f.SearchCost(), now}
	t.byType[eventType][text] = e
	t.mu.Lock()
	defer t.mu.Unlock()
	t.index.Add(eventType, e, f)
	return true
}

// remove reports whether there was such an entry.
func (t *filterTable) remove(eventType, text string) bool {
	e := t.byType[eventType][text]
	if e == nil {
		return false
	}
	t.mu.Lock()
	t.index.Remove(eventType, e)
	t.mu.Unlock()
	delete(t.byType[eventType], text)
	if len(t.byType[eventType]) == 0 {
		delete(t.byType, eventType)
	}
	return true
}

// wanted reports whether an event matches an entry that was there at a time.
func (t *filterTable) wanted(at time.Time, eventType string, e event.Event, by *filter.Signer) bool {
	for _, hit := range t.index.For(nil, eventType).Match(nil, e, by) {
		if hit.since.Before(at) {
			return true
		}
	}
	return false
}
