package mesh

import (
	"sync"
	"time"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// neighbourFilters are what a neighbour asks for, of each root's publishers. In one table for all trees,
// a filter could come back round a cycle, and keep itself from being withdrawn. The node's lock guards them.
type neighbourFilters struct {
	mu          sync.RWMutex // is also held to change byRoot
	byRoot      map[topology.RootTag]*filterTable
	count, text int
	// While some filters of a type have found no room, one that matches everything stands for
	// them, so that none of their events is lost.
	overflowed map[rootedType]int
	costly     sync.Map // the families whose filters have overrun an allowance since the last maintenance
}

// A rootedType is a type, as the publishers under one root use it.
type rootedType struct {
	root      topology.RootTag
	eventType string
}

// everything is spelt as no neighbour can, since a filter's text has no space around it.
const everything = " "

// under does not need the node's lock. It returns nil if nothing is asked of a root's publishers.
func (t *neighbourFilters) under(root topology.RootTag) *filterTable {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byRoot[root]
}

func (t *neighbourFilters) add(now time.Time, at rootedType, text string, f *filter.Filter) {
	table := t.byRoot[at.root]
	if table == nil {
		table = new(newFilterTable())
		t.mu.Lock()
		t.byRoot[at.root] = table
		t.mu.Unlock()
	}
	if table.add(now, at.eventType, text, f) {
		t.count, t.text = t.count+1, t.text+len(text)
	}
}

// remove reports whether there was such an entry.
func (t *neighbourFilters) remove(at rootedType, text string) bool {
	table := t.byRoot[at.root]
	if table == nil || !table.remove(at.eventType, text) {
		return false
	}
	t.count, t.text = t.count-1, t.text-len(text)
	if len(table.byType) == 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.byRoot, at.root)
	}
	return true
}

func (t *neighbourFilters) countOverflow(now time.Time, at rootedType, change int) {
	if t.overflowed[at] == 0 && len(t.overflowed) >= maxOverflowed {
		return
	}
	t.overflowed[at] += change
	if t.overflowed[at] > 0 {
		t.add(now, at, everything, nil)
	} else {
		delete(t.overflowed, at)
		t.remove(at, everything)
	}
}
