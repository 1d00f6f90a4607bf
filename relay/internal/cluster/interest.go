package cluster

import (
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
)

// A process says in its heartbeats which types it wants, and the others confirm each version of that
// in theirs. The first subscription to a type waits for them, so it misses no later event. A process
// that confirms late, or was not yet known, may have kept events back, and that is a gap.

const (
	// Types share typePlaces by their hash, which bounds a heartbeat and can only make more be sent.
	typePlaces = 1 << 13
	// confirmTime is the longest that a subscription waits for the other processes.
	confirmTime = 500 * time.Millisecond
	// wantLinger is how long a type is still wanted, so that a subscriber that comes back does not wait.
	wantLinger = 5 * time.Second
)

// placeOf keeps the place 0 for every type.
func placeOf(eventType string) uint16 {
	if eventType == event.AnyType {
		return 0
	}
	return 1 + uint16(xxhash.Sum64String(eventType)%(typePlaces-1))
}

// A typeSet is the places that another process wants. It is immutable.
type typeSet [typePlaces]bool

func newTypeSet(places []uint16) *typeSet {
	set := new(typeSet)
	for _, place := range places {
		set[place%typePlaces] = true
	}
	return set
}

// takes reports whether a subscription there may be to a type, or to one above it.
func (s *typeSet) takes(eventType string) bool {
	for name := range event.Lineage(eventType) {
		if s[placeOf(name)] {
			return true
		}
	}
	return s[placeOf(event.AnyType)]
}

// interest is what this process wants of the others' events.
type interest struct {
	confirmed async.Broadcast // the members have changed

	mu      sync.Mutex
	wants   map[string]*want // by type and not by place, so that a wait tells nothing of another type's subscribers
	version uint64
	overdue uint64 // a process that has yet to confirm this version is not waited for again
}

type want struct {
	place    uint16
	users    int
	version  uint64    // the first that had it
	promised time.Time // when a user first went on, or zero
	released time.Time
}

// want returns once the other processes send all later events of a type, or a gap will say that they may not.
func (p *Process) want(eventType string) {
	in := &p.interest
	in.mu.Lock()
	w := in.wants[eventType]
	if w == nil {
		in.version++
		w = &want{place: placeOf(eventType), version: in.version}
		in.wants[eventType] = w
		async.Wake(p.heartbeatDue)
	}
	w.users++
	waits, overdue := w.promised.IsZero(), in.overdue
	in.mu.Unlock()
	if !waits {
		return
	}

	inTime := p.awaitConfirmation(w.version, overdue)
	in.mu.Lock()
	defer in.mu.Unlock()
	if !inTime {
		in.overdue = max(in.overdue, w.version)
	}
	if w.promised.IsZero() {
		w.promised = time.Now()
	}
}

func (p *Process) awaitConfirmation(version, overdue uint64) (inTime bool) {
	timeout := time.After(confirmTime)
	for {
		changed := p.interest.confirmed.Next()
		if !slices.ContainsFunc(p.members.Load().others, func(m member) bool { return overdue <= m.confirmed && m.confirmed < version }) {
			return true
		}
		select {
		case <-changed:
		case <-timeout:
			return false
		}
	}
}

// release ends one [Process.want].
func (in *interest) release(eventType string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	w := in.wants[eventType]
	w.users--
	w.released = time.Now()
}

// list returns the places that are wanted, and their version.
func (in *interest) list(now time.Time) (places []uint16, version uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	var listed typeSet
	for eventType, w := range in.wants {
		if w.users == 0 && now.Sub(w.released) > wantLinger {
			delete(in.wants, eventType)
			in.version++
		} else if !listed[w.place] {
			listed[w.place] = true
			places = append(places, w.place)
		}
	}
	return places, in.version
}

// has reports whether a type, or one above it, is wanted.
func (in *interest) has(eventType string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	for name := range event.Lineage(eventType) {
		if in.wants[name] != nil {
			return true
		}
	}
	return in.wants[event.AnyType] != nil
}

// missed returns the types that a process may have kept back from a subscriber. It has gone from one
// version to another, and had its last packet before that at the given time or earlier.
func (in *interest) missed(from, to uint64, lastPacket time.Time) (types []string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for eventType, w := range in.wants {
		if from < w.version && w.version <= to && !w.promised.IsZero() && !w.promised.After(lastPacket) {
			types = append(types, eventType)
		}
	}
	return types
}
