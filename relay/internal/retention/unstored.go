package retention

import (
	"context"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
)

const (
	// Past maxExact types, an event counts for the rule that includes it, and past maxMarks for every type.
	maxExact = 512
	maxMarks = 1024
	// otherTypes names the mark of the events past maxExact that no reader awaits. Any type that
	// comes to be retained may have had some of them.
	otherTypes = ""
	// saveWait is the longest that an ack waits for its mark to be stored.
	saveWait = time.Second
)

// Unstored says that the relay has acknowledged events of a type, or of those below it, without
// storing them. Its times are Unix nanoseconds.
type Unstored struct {
	Type  string
	Until int64 // the last such event was no later
	// ExcludedSince is when retain = "0" took the type out of a retained one, or 0.
	ExcludedSince int64
}

// A mark is the time of a type's last unstored event. The store cannot be told of each event, so it
// is told before the first that more may follow: the mark is open. After a kill, an open mark
// counts until the restart.
type mark struct {
	last    atomic.Int64
	open    atomic.Bool
	opening atomic.Bool // an ack waits for that
	// native is the same as last without MQTT's messages. The store has nativeLimit, which is ahead of it.
	native, nativeLimit atomic.Int64

	// These belong to the saver.
	shown   int64 // to readers
	shownAt time.Time
}

func (m *mark) raise(at int64) { async.Raise(&m.last, at) }

// marks are those of all the relay's processes.
type marks struct {
	table   *Table
	records records.Table[marksRecord]
	name    string // of this run's record
	byType  atomic.Pointer[map[string]*mark]
	shown   atomic.Pointer[[]Unstored]
	due     chan struct{}

	mu       sync.Mutex // is held to replace byType, and never while the store is asked
	nextSave context.Context
	endSave  context.CancelFunc
	others   map[string]*otherProcess // by the name of its record
	unsaved  bool

	replaces []string // the records of earlier runs, until they are deleted
}

// Unstored returns the entries that durable readers of this or a trusted organisation may have to
// be told of, in the order of their types. The caller must not change the slice.
func (t *Table) Unstored() []Unstored { return *t.unstored.shown.Load() }

// NoteUnstored comes before the ack of events that go to no log. It takes no lock and does not
// allocate, unless the type's mark is not open. It then waits for the store, for up to a second.
// native says that they are no MQTT messages.
func (t *Table) NoteUnstored(eventType string, native bool) {
	u := t.unstored
	v := t.view.Load()
	m, now := u.find(v, eventType), time.Now().UnixNano()
	m.raise(now)
	if native {
		u.noteNative(m, now)
	}
	if !m.open.Load() {
		m.opening.Store(true)
		<-u.requestSave()
	}
	if t.view.Load() != v { // the type may count for another mark
		t.NoteUnstored(eventType, native)
	}
}

// requestSave returns a channel that is closed after the next save. All who wait for that share one
// deadline, so a store that hangs holds up publishers once.
func (u *marks) requestSave() <-chan struct{} {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.nextSave == nil {
		u.nextSave, u.endSave = context.WithTimeout(context.Background(), saveWait)
	}
	async.Wake(u.due)
	return u.nextSave.Done()
}

// find returns the mark that a type's events count for.
func (u *marks) find(v *view, eventType string) *mark {
	if m := u.named(eventType, maxExact); m != nil {
		return m
	}
	if awaited, _ := v.awaited(eventType); !awaited {
		return u.named(otherTypes, maxMarks+2)
	}
	if name := v.nearestRule(eventType); name != "" {
		if m := u.named(name, maxMarks); m != nil {
			return m
		}
	}
	return u.named(event.AnyType, maxMarks+2)
}

// named makes a mark that is missing, or returns nil if there are as many as the bound.
func (u *marks) named(name string, bound int) *mark {
	if all := *u.byType.Load(); all[name] != nil || len(all) >= bound {
		return all[name]
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	all := *u.byType.Load()
	if all[name] == nil && len(all) < bound {
		all = maps.Clone(all)
		all[strings.Clone(name)] = new(mark)
		u.byType.Store(&all)
	}
	return all[name]
}

// review follows a change of the view.
func (u *marks) review(old, v *view) {
	defer async.Wake(u.due)
	others := (*u.byType.Load())[otherTypes]
	if others == nil {
		return
	}
	for name := range v.retainedAnywhere {
		if was, _ := old.awaited(name); !was {
			u.find(v, name).raise(others.last.Load())
		}
	}
}
