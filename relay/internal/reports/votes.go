package reports

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
)

// A vote is one sponsor's latest report about a publisher on one type, as it is stored.
type vote struct {
	By       string      `json:"by"` // the reporter's sponsor
	Reporter identity.ID `json:"reporter"`
	Time     time.Time   `json:"time"`

	Publisher identity.ID    `json:"publisher"`
	Name      string         `json:"name"`
	Stranger  bool           `json:"stranger,omitzero"`
	Sponsor   string         `json:"sponsor"`
	Type      string         `json:"type"`
	Sample    jsontext.Value `json:"sample,omitzero"`

	record string
}

func byTime(a, b *vote) int { return a.Time.Compare(b.Time) }

// recordName is a hash, since a type's name can be as long as a whole key.
func (v *vote) recordName() string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%s %s %s", v.Publisher, v.Type, v.By)))
}

// change runs edit while nobody else can change the table, in any process.
func (t *Table) change(edit func() error) error {
	unlock, err := t.setup.Records.Lock()
	defer unlock()
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return edit()
}

// remove is for an edit.
func (t *Table) remove(votes ...*vote) error {
	for _, v := range votes {
		if err := t.stored.Delete(v.record); err != nil {
			return err
		}
		t.set(v.record, nil)
	}
	return nil
}

// set changes one record in memory. It needs t.mu.
func (t *Table) set(record string, v *vote) {
	old := t.votes[record]
	if v == nil {
		delete(t.votes, record)
	} else {
		v.record, t.votes[record] = record, v
		t.index(v, func(votes []*vote) []*vote { return append(votes, v) })
	}
	// The old vote goes last, so that a reader never finds the sponsor missing.
	if old != nil {
		t.index(old, func(votes []*vote) []*vote {
			return slices.DeleteFunc(votes, func(other *vote) bool { return other == old })
		})
	}
	t.size.Store(int64(len(t.votes)))
	t.changed.Notify()
}

// index edits each list that a vote belongs in.
func (t *Table) index(v *vote, edit func([]*vote) []*vote) {
	t.sponsors[v.By] = edit(t.sponsors[v.By])
	if len(t.sponsors[v.By]) == 0 {
		delete(t.sponsors, v.By)
	}
	s := subject{v.Publisher, v.Type}
	if votes := edit(slices.Clone(t.about(s))); len(votes) > 0 {
		t.subjects.Store(s, votes)
	} else {
		t.subjects.Delete(s)
	}
}

// Recheck says that the policy has changed, and with it perhaps how long a report lasts.
func (t *Table) Recheck() { async.Wake(t.recheck) }

// Run forgets each report once the policy's hold_for has passed, until ctx ends.
func (t *Table) Run(ctx context.Context) {
	changed := t.Watch()
	for {
		var due <-chan time.Time
		if wait, some := t.expire(time.Now()); some {
			due = time.After(wait)
		}
		if !async.Sleep(ctx, time.Second) { // so that many reports cost one pass
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-t.recheck:
		case <-due:
		}
	}
}

// expire returns how long it is until it should be called again, or false if no report is left.
func (t *Table) expire(now time.Time) (wait time.Duration, some bool) {
	t.mu.Lock()
	votes := t.all()
	t.mu.Unlock()
	if len(votes) == 0 {
		return 0, false
	}
	cutoff := now.Add(-time.Duration(t.setup.Policy.Load().Floodwatch.HoldFor))
	slices.SortFunc(votes, byTime)
	for _, v := range votes {
		if v.Time.After(cutoff) {
			return v.Time.Sub(cutoff), true
		}
		// One at a time, so that nobody waits long for the cluster lock.
		err := t.change(func() error {
			if t.votes[v.record] != v {
				return nil
			}
			return t.remove(v)
		})
		if err != nil {
			t.setup.Records.LogFailure(err)
			return time.Minute, true
		}
	}
	return 0, false
}
