package authority

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
)

const (
	// What has been seen is stored after seenDelay, and a little more for each holder.
	seenDelay, seenDelayEach = 10 * time.Second, time.Millisecond
	// Those who stay connected are stored again after seenRefresh.
	seenRefresh = 10 * time.Minute
)

// A sighting is when a holder was last seen, and whether it was then connected.
type sighting struct {
	At   int64 `json:"at"` // in milliseconds
	Open bool  `json:"open,omitzero"`
}

// sightings has the last of each holder. They are stored in groups, by the first byte of the id,
// so that the writes do not grow with the connections.
type sightings struct {
	table records.Table[map[identity.ID]sighting]
	wake  chan struct{}

	mu      sync.Mutex
	groups  [256]map[identity.ID]sighting
	unsaved [256]bool
	open    map[identity.ID]int // connections to this process
}

func (a *Authority) loadSightings() {
	s := &a.seen
	s.table, s.wake, s.open = records.NewTable[map[identity.ID]sighting](a.db, "seen."), make(chan struct{}, 1), map[identity.ID]int{}
	reader := func(running bool) records.Reader {
		return s.table.Reader(func(_ string, group *map[identity.ID]sighting) (bool, error) {
			if group != nil {
				s.merge(*group, running)
			}
			return false, nil
		})
	}
	a.db.LoadOrSkip("a note of when identities were last seen is damaged, and is left out", reader(false))
	a.db.Follow(nil, reader(true))
}

// merge takes in a stored group. Its connections count only if its writer is running.
func (s *sightings) merge(group map[identity.ID]sighting, running bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, seen := range group {
		if seen.At > s.groups[id[0]][id].At {
			s.set(id, sighting{seen.At, seen.Open && running})
		}
	}
}

func (s *sightings) set(id identity.ID, seen sighting) {
	if s.groups[id[0]] == nil {
		s.groups[id[0]] = map[identity.ID]sighting{}
	}
	s.groups[id[0]][id] = seen
}

// noteSighting notes that a party has been seen, and has opened or closed so many connections.
func (a *Authority) noteSighting(now time.Time, id identity.ID, opened int) {
	s, known := &a.seen, a.register.has(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.open[id]
	s.open[id] += opened
	after := s.open[id]
	if after == 0 {
		delete(s.open, id)
	}
	if known && (before == 0 || after == 0) {
		s.set(id, sighting{now.UnixMilli(), after > 0})
		s.unsaved[id[0]] = true
		async.Wake(s.wake)
	}
}

// Connected notes that a party is connected, until the caller says that it has left.
func (a *Authority) Connected(id identity.ID) (left func()) {
	a.noteSighting(time.Now(), id, 1)
	return func() { a.noteSighting(time.Now(), id, -1) }
}

// last returns when a holder was last seen, which is zero if never, and whether it is connected to any process.
func (s *sightings) last(now time.Time, h *holder) (_ time.Time, connected bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen, known := s.groups[h.ID[0]][h.ID]
	at := time.UnixMilli(seen.At)
	switch {
	case s.open[h.ID] > 0 || seen.Open && now.Sub(at) < 2*seenRefresh:
		return now.UTC(), true
	case !known:
		return h.FirstSeen, false
	default:
		return at.UTC(), false
	}
}

// refresh notes anew those who have been connected for long, and reports whether anyone is connected.
func (s *sightings) refresh(now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.open {
		if seen := s.groups[id[0]][id]; !seen.Open || now.Sub(time.UnixMilli(seen.At)) >= seenRefresh/2 {
			s.set(id, sighting{now.UnixMilli(), true})
			s.unsaved[id[0]] = true
		}
	}
	return len(s.open) > 0
}

// keepSightings stores them until ctx ends.
func (a *Authority) keepSightings(ctx context.Context) {
	var refresh <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.seen.wake:
		case <-refresh:
		}
		if !async.Sleep(ctx, seenDelay+seenDelayEach*time.Duration(a.register.size())) {
			return
		}
		refresh = nil
		if a.seen.refresh(time.Now()) {
			refresh = time.After(seenRefresh)
		}
		a.saveSightings()
	}
}

// saveSightings leaves what the store does not take for the next time.
func (a *Authority) saveSightings() {
	for i := range len(a.seen.groups) {
		if err := a.saveGroup(i); err != nil {
			a.setup.Log.Debug("cannot store when identities were last seen", "error", err)
			return
		}
	}
}

func (a *Authority) saveGroup(i int) error {
	s := &a.seen
	s.mu.Lock()
	unsaved := s.unsaved[i]
	s.mu.Unlock()
	if !unsaved {
		return nil
	}
	unlock, err := a.db.Lock() // so that what other processes have seen is merged first
	defer unlock()
	if err != nil {
		return err
	}
	s.mu.Lock()
	maps.DeleteFunc(s.groups[i], func(id identity.ID, _ sighting) bool { return !a.register.has(id) })
	group := maps.Clone(s.groups[i])
	s.unsaved[i] = false
	s.mu.Unlock()
	if err = s.table.Put(fmt.Sprintf("%02x", i), group); err != nil {
		s.mu.Lock()
		s.unsaved[i] = true
		s.mu.Unlock()
	}
	return err
}
