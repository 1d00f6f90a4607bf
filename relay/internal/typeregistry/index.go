package typeregistry

import (
	"container/heap"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/typerecord"
)

// An entry is one version of a type. A change makes a new entry.
type entry struct {
	*typerecord.Type
	key      string
	text     string // the name and the description, in lower case
	place    int    // in byEnd
	compiled atomic.Pointer[compiled]
	alone    atomic.Pointer[schema.Checker] // without its parents
}

// A index holds the entries. Only get and byName may be used without the catalog's lock.
type index struct {
	byName sync.Map // to *entry
	size   atomic.Int64
	byKey  map[string]*entry
	byEnd  byEnd
	below  map[string]map[string]bool // the names under each name, however deep
}

func (s *index) get(name string) *entry {
	found, _ := s.byName.Load(name)
	e, _ := found.(*entry)
	return e
}

func (s *index) put(t *typerecord.Type) {
	e := &entry{Type: t, key: keyOf(t.Name), text: strings.ToLower(t.Name + "\n" + t.Description)}
	if old := s.get(t.Name); old != nil {
		heap.Remove(&s.byEnd, old.place)
		if string(old.Owner.Packet) == string(t.Owner.Packet) {
			e.compiled.Store(old.compiled.Load())
		}
	}
	heap.Push(&s.byEnd, e)
	s.byKey[e.key] = e
	for above := range event.Lineage(parentOf(t.Name)) {
		if s.below[above] == nil {
			s.below[above] = map[string]bool{}
		}
		s.below[above][t.Name] = true
	}
	s.byName.Store(t.Name, e)
	s.size.Store(int64(len(s.byKey)))
}

func (s *index) remove(e *entry) {
	heap.Remove(&s.byEnd, e.place)
	delete(s.byKey, e.key)
	for above := range event.Lineage(parentOf(e.Name)) {
		if delete(s.below[above], e.Name); len(s.below[above]) == 0 {
			delete(s.below, above)
		}
	}
	s.byName.Delete(e.Name)
	s.size.Store(int64(len(s.byKey)))
}

// parentOf returns "" for a name of one label.
func parentOf(name string) string { return name[:max(strings.LastIndexByte(name, '.'), 0)] }

// byEnd is a heap, with the type that ends first on top.
type byEnd []slot

type slot struct {
	*entry
	sketch sketch // of its text
}

func (h byEnd) Len() int           { return len(h) }
func (h byEnd) Less(i, j int) bool { return h[i].End.Before(h[j].End) }

func (h byEnd) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *byEnd) Push(x any) {
	e := x.(*entry)
	e.place, *h = len(*h), append(*h, slot{e, sketchOf(e.text)})
}

func (h *byEnd) Pop() any {
	last := len(*h) - 1
	e := (*h)[last].entry
	(*h)[last], *h = slot{}, (*h)[:last]
	return e
}
