package retention

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
)

// This file is the goroutine that stores the marks and shows them to readers, and how it takes over
// those of earlier runs and of the cluster's other processes.

const (
	// showEvery is the least time between two changes of an entry, each of which is a gap for its readers.
	showEvery = 5 * time.Second
	// A process stores an open mark that readers await every showEvery. After silence, it counts as killed.
	silence = 3 * showEvery
)

// A marksRecord is all the marks that one run of one process knows of.
type marksRecord struct {
	Until  map[string]int64 `json:"until"`
	Open   []string         `json:"open,omitempty"`
	Native map[string]int64 `json:"native,omitempty"`
}

// An otherProcess is one of the cluster's that has open marks.
type otherProcess struct {
	open    []string
	awaited time.Time // since when readers await one of them, with no new record
}

// loadMarks takes over the records of earlier runs. A process that still runs writes its own again.
func loadMarks(now time.Time, t *Table) *marks {
	db := t.setup.Records
	u := &marks{
		table: t, records: records.NewTable[marksRecord](db, "unstored."), name: strings.ToLower(rand.Text()),
		due: make(chan struct{}, 1), others: map[string]*otherProcess{},
	}
	u.byType.Store(&map[string]*mark{})
	u.shown.Store(new([]Unstored))
	db.LoadOrSkip("a record of unstored events is damaged, so durable readers may not be told of them", u.records.Reader(func(name string, r *marksRecord) (bool, error) {
		for _, open := range r.Open {
			u.merge(open, now.UnixNano())
		}
		u.mergeAll(now, r)
		u.mergeNative(r, now.UnixNano())
		u.replaces, u.unsaved = append(u.replaces, name), true
		return false, nil
	}))
	db.Follow(nil, u.records.Reader(u.follow))
	u.show(time.Time{}) // which leaves the next event of each to be shown at once
	return u
}

func (u *marks) merge(name string, until int64) { u.markFor(name).raise(until) }

// markFor takes a name from a record.
func (u *marks) markFor(name string) *mark {
	if name == otherTypes {
		return u.named(name, maxMarks+2)
	}
	return u.find(u.table.view.Load(), name)
}

func (u *marks) mergeAll(now time.Time, r *marksRecord) {
	// Those that readers await come first, so that they keep marks of their own.
	for _, first := range []bool{true, false} {
		for name, until := range r.Until {
			if awaited, _ := u.table.view.Load().awaited(name); awaited == first {
				u.merge(name, min(until, now.UnixNano()))
			}
		}
	}
}

func (u *marks) follow(name string, r *marksRecord) (changed bool, _ error) {
	defer async.Wake(u.due)
	if r != nil {
		u.mergeAll(time.Now(), r)
	}
	if r != nil && name != u.name {
		u.mergeNative(r, time.Now().UnixNano()+nativeStep)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.others, name)
	if name == u.name {
		u.unsaved = u.unsaved || r == nil
	} else if r != nil && len(r.Open) > 0 {
		u.others[name] = &otherProcess{open: r.Open}
	}
	return false, nil
}

// KeepUnstored shows and stores what [Table.NoteUnstored] is told, until ctx ends.
func (t *Table) KeepUnstored(ctx context.Context) {
	u := t.unstored
	for ctx.Err() == nil {
		now := time.Now()
		next := u.closeForKilled(now)
		next = async.Earlier(next, u.show(now))
		if !u.save() {
			next = async.Earlier(next, time.Now().Add(showEvery))
		}
		select {
		case <-ctx.Done():
		case <-u.due:
		case <-async.At(next):
		}
	}
}

// Flush closes the marks, once no more events are acknowledged and [Table.KeepUnstored] has returned.
func (t *Table) Flush() {
	for _, m := range *t.unstored.byType.Load() {
		m.nativeLimit.Store(m.native.Load())
		if m.opening.Swap(false) || m.open.Load() {
			m.open.Store(false)
			t.unstored.needSave()
		}
	}
	t.unstored.save()
}

func (u *marks) needSave() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.unsaved = true
}

// closeForKilled raises the marks that a silent process has left open, and takes over its record. It returns when to look again, or zero.
func (u *marks) closeForKilled(now time.Time) (next time.Time) {
	v, killed := u.table.view.Load(), map[string]int64{}
	u.mu.Lock()
	for run, p := range u.others {
		if !slices.ContainsFunc(p.open, v.missed) {
			continue
		}
		if p.awaited.IsZero() {
			p.awaited = now
		}
		if due := p.awaited.Add(silence); now.Before(due) {
			next = async.Earlier(next, due)
			continue
		}
		for _, name := range p.open {
			killed[name] = max(killed[name], p.awaited.Add(2*showEvery).UnixNano())
		}
		delete(u.others, run)
		u.replaces, u.unsaved = append(u.replaces, run), true
	}
	u.mu.Unlock()
	for name, until := range killed {
		u.merge(name, until)
	}
	return next
}

// show brings [Table.Unstored] up to date. It returns when to do so again, or zero.
func (u *marks) show(now time.Time) (next time.Time) {
	var entries []Unstored
	v, all := u.table.view.Load(), *u.byType.Load()
	for name, m := range all {
		if !v.missed(name) {
			continue
		}
		if m.shownAt.IsZero() || !now.Before(m.shownAt.Add(showEvery)) {
			u.advance(now, m, v.logOf(name) != "")
		}
		if m.open.Load() || m.opening.Load() || m.last.Load() > m.shown {
			next = async.Earlier(next, m.shownAt.Add(showEvery))
		}
		if m.shown > 0 {
			_, excludedSince := v.awaited(name)
			entries = append(entries, Unstored{name, m.shown, excludedSince})
		}
	}
	slices.SortFunc(entries, func(a, b Unstored) int { return strings.Compare(a.Type, b.Type) })
	if !slices.Equal(entries, *u.shown.Swap(&entries)) {
		u.table.changed.Notify()
	}
	return next
}

// advance shows a mark's last event. It closes the mark if there has been none since it last did,
// or if the type has come to be stored.
func (u *marks) advance(now time.Time, m *mark, stored bool) {
	if m.open.Load() {
		m.open.Store(!stored && m.last.Load() > m.shown) // an event after this is either seen below, or opens it again
		u.needSave()
	}
	if last := m.last.Load(); last > m.shown {
		m.shown, m.shownAt = last, now
	}
}

// save writes this run's record if that is out of date, and reports false if the store has failed.
func (u *marks) save() bool {
	u.mu.Lock()
	unsaved, waiters := u.unsaved, u.endSave
	u.unsaved, u.nextSave, u.endSave = false, nil, nil
	u.mu.Unlock()
	if waiters != nil {
		defer waiters()
	}
	all := *u.byType.Load()
	r, opened := marksRecord{Until: make(map[string]int64, len(all)), Native: map[string]int64{}}, []*mark{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		m := all[name]
		opens := m.opening.Swap(false) && !m.open.Load()
		if opens {
			opened = append(opened, m)
		}
		if opens || m.open.Load() {
			r.Open = append(r.Open, name)
		}
		r.Until[name] = m.last.Load()
		if limit := m.nativeLimit.Load(); limit > 0 {
			r.Native[name] = limit
		}
	}
	if !unsaved && len(opened) == 0 {
		return true
	}
	err := u.records.Put(u.name, r)
	for _, m := range opened {
		m.open.Store(true) // also after a failure, which is no reason to hold up live events
	}
	for err == nil && len(u.replaces) > 0 {
		if err = u.records.Delete(u.replaces[0]); err == nil {
			u.replaces = u.replaces[1:]
		}
	}
	if err != nil {
		u.needSave()
		u.table.setup.Log.Warn("cannot note which events were not stored, and will try again", "error", err)
	}
	if len(opened) > 0 {
		async.Wake(u.due) // one may have opened since it was last shown
	}
	return err == nil
}
