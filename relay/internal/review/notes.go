package review

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/weir-relay/weir/internal/async"
)

const (
	// These bound the cases that have marked events. Those with held events are bounded by their bytes.
	maxNotedEach, maxNoted = 1 << 10, 16 << 10
	// A case's count of marks is stored at once, and then at intervals that double up to maxNoteGap.
	minNoteGap, maxNoteGap = time.Second, time.Minute
	// lastNotes bounds the writes that delay a shutdown.
	lastNotes = 1024
)

// A note is the stored part of a case, other than its chunks.
type note struct {
	subject
	grounds
	Marked int64     `json:"marked,omitzero"`
	Since  time.Time `json:"since,omitzero"`
	// Confirmed is the order of the last chunk that an admin has confirmed as spam.
	Confirmed int64 `json:"confirmed,string,omitzero"`

	slot   int
	stored time.Time // when this process last heard of a change
}

// addMarks counts marked events, unless their sponsor has too many cases. It needs q.mu.
func (q *Queue) addMarks(now time.Time, k *spamCase, events int) {
	if !k.noted && q.noted.free(k.Sponsor, maxNotedEach, maxNoted) <= 0 {
		return
	}
	if k.marks == 0 {
		k.marksSince = now
		async.Wake(q.notesDue)
	}
	k.marks += int64(events)
}

// readNote needs q.mu.
func (q *Queue) readNote(name string, n *note) (changed bool, _ error) {
	slot, err := strconv.Atoi(name)
	if err == nil {
		q.setNote(slot, n)
		async.Wake(q.notesDue)
	}
	return err == nil, err
}

// setNote notes what a slot has, which is nothing if n is nil. It needs q.mu.
func (q *Queue) setNote(slot int, n *note) {
	if old := q.notes.set(slot, n); old != nil {
		if k := q.cases[old.caseKey]; k != nil && k.note == old {
			k.note = nil
			// A decision also covers the marks that this process had yet to store.
			if old.Marked > 0 && (n == nil || n.Marked == 0) {
				k.marks = 0
			}
			defer q.tidy(k)
		}
	}
	if n == nil {
		return
	}
	k := q.caseOf(n.subject)
	k.note, n.slot, n.stored = n, slot, time.Now()
	k.update(n.grounds)
	q.tidy(k)
	q.lastOrder = max(q.lastOrder, n.Confirmed)
	if k.discarding() {
		async.Wake(q.releaseDue)
	}
}

// discarding reports whether confirmed chunks remain to be deleted.
func (k *spamCase) discarding() bool { return len(k.chunks) > 0 && k.confirmed(k.chunks[0]) }

// editNote stores a case's note with this process's marks, as edit leaves it, or deletes a note that
// then says nothing. It is for [Queue.change]. edit runs under q.mu.
func (q *Queue) editNote(key caseKey, edit func(*spamCase, *note)) error {
	q.mu.Lock()
	k := q.cases[key]
	if k == nil {
		q.mu.Unlock()
		return nil
	}
	n, marks, had := &note{subject: k.subject, slot: q.notes.free()}, k.marks, k.note != nil
	if had {
		*n = *k.note
	}
	if marks > 0 {
		n.grounds, n.Marked, n.Since = k.grounds, n.Marked+marks, async.Earlier(n.Since, k.marksSince)
	}
	edit(k, n)
	slot := n.slot
	if n.Marked == 0 && (len(k.chunks) == 0 || k.chunks[0].order > n.Confirmed) {
		n = nil
	}
	q.mu.Unlock()

	if had || n != nil {
		if err := put(q.storedNotes, strconv.Itoa(slot), n); err != nil {
			return err
		}
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	k.marks = max(0, k.marks-marks)
	q.setNote(slot, n)
	q.tidy(k)
	return nil
}

func (n *note) forgetMarks() { n.Marked, n.Since = 0, time.Time{} }

// noteDue returns when a case's note should next be written or deleted, or zero for never. It needs q.mu.
func (q *Queue) noteDue(k *spamCase) time.Time {
	switch n := k.note; {
	case k.marks > 0 && (n == nil || n.Marked == 0):
		return k.marksSince
	case k.marks > 0:
		return n.stored.Add(min(max(minNoteGap, n.stored.Sub(n.Since)), maxNoteGap))
	case n == nil, n.Marked == 0 && k.discarding():
		return time.Time{}
	case n.Marked > 0:
		return n.Latest.Add(q.holdFor())
	default:
		return n.stored
	}
}

// keepNotes stores the counts of marks and forgets old ones, until ctx ends.
func (q *Queue) keepNotes(ctx context.Context) {
	for running := true; running; {
		now := time.Now()
		due, next := q.dueNotes(now, writesPerRound)
		q.saveNotes(now, due)
		// Each write earns a rest, so that any number of marks costs the store little.
		rest := time.Duration(len(due)+1) * minNoteGap / writesPerRound
		running = async.Sleep(ctx, rest) && (len(due) > 0 || await(ctx, q.notesDue, next))
	}
	due, _ := q.dueNotes(time.Now().Add(maxNoteGap), lastNotes)
	q.saveNotes(time.Now(), due)
}

// dueNotes returns the cases that have waited longest for a write, and when the next of the others is due.
func (q *Queue) dueNotes(now time.Time, most int) (keys []caseKey, next time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var due []*spamCase
	for _, k := range q.cases {
		if at := q.noteDue(k); at.IsZero() || at.After(now) {
			next = async.Earlier(next, at)
		} else {
			due = append(due, k)
		}
	}
	slices.SortFunc(due, func(a, b *spamCase) int { return q.noteDue(a).Compare(q.noteDue(b)) })
	for _, k := range due[:min(len(due), most)] {
		keys = append(keys, k.caseKey)
	}
	return keys, next
}

func (q *Queue) saveNotes(now time.Time, keys []caseKey) {
	if len(keys) == 0 {
		return
	}
	expire := func(_ *spamCase, n *note) {
		if now.Sub(n.Latest) >= q.holdFor() {
			n.forgetMarks()
		}
	}
	q.setup.Records.LogFailure(q.change(func() error {
		for _, key := range keys {
			if err := q.editNote(key, expire); err != nil {
				return err
			}
		}
		return nil
	}))
}
