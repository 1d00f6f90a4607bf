package typeregistry

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/typerecord"
)

// An Entry is one version of a type. A change makes a new Entry.
type Entry struct {
	*typerecord.Type
	key      string
	ownerID  string
	text     string                  // the name and the description, in lower case
	place    int                     // in the index's slots
	warned   time.Time               // when the log last named its end; belongs to Run
	document func() *schema.Document // nil if the schema cannot be read
	compiled atomic.Pointer[compiled]
	alone    atomic.Pointer[schema.Checker] // without its parents
}

func (reg *Registry) newEntry(t *typerecord.Type) *Entry {
	e := &Entry{Type: t, key: keyOf(t.Name), ownerID: t.OwnerID().String(), text: strings.ToLower(t.Name + "\n" + t.Description)}
	if old := reg.table.Get(t.Name); old != nil && bytes.Equal(old.Schema, t.Schema) {
		e.document = old.document
		e.compiled.Store(old.compiled.Load())
		return e
	}
	// Reading can take most of a second, so it waits for the first use, and holds up no start and no lock.
	e.document = sync.OnceValue(func() *schema.Document {
		d, _ := schema.Parse(t.Schema)
		return d
	})
	return e
}

// An index finds the entries by more than their names. All but size need the registry's lock.
type index struct {
	size  atomic.Int64
	byKey map[string]*Entry
	slots []slot
	below map[string]map[string]bool // the names under each name, however deep
}

type slot struct {
	*Entry
	sketch sketch // of its text
}

func (s *index) put(e *Entry) {
	if old := s.byKey[e.key]; old != nil {
		e.place = old.place
	} else {
		e.place, s.slots = len(s.slots), append(s.slots, slot{})
	}
	s.byKey[e.key], s.slots[e.place] = e, slot{e, sketchOf(e.text)}
	for above := range event.Lineage(parentOf(e.Name)) {
		if s.below[above] == nil {
			s.below[above] = map[string]bool{}
		}
		s.below[above][e.Name] = true
	}
	s.size.Store(int64(len(s.slots)))
}

func (s *index) remove(e *Entry) {
	last := len(s.slots) - 1
	s.slots[last].place, s.slots[e.place] = e.place, s.slots[last]
	s.slots = slices.Delete(s.slots, last, last+1)
	delete(s.byKey, e.key)
	for above := range event.Lineage(parentOf(e.Name)) {
		delete(s.below[above], e.Name)
		if len(s.below[above]) == 0 {
			delete(s.below, above)
		}
	}
	s.size.Store(int64(len(s.slots)))
}

// parentOf returns "" for a name of one label.
func parentOf(name string) string { return name[:max(strings.LastIndexByte(name, '.'), 0)] }
