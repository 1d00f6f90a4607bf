package reports

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
)

// A rotation is a party's change of key.
type rotation struct{ old, next identity.ID }

// Rotated has the reports about a publisher follow it to its new key. It does not wait for that,
// or the publisher could tell that it was reported.
func (t *Table) Rotated(old, next identity.ID) {
	if t.size.Load() > 0 {
		t.rotations.Push(rotation{old, next})
		t.Recheck()
	}
}

// Recheck says that the policy has changed, and with it perhaps how long a report lasts.
func (t *Table) Recheck() { async.Wake(t.recheck) }

// Run follows rotations, and forgets each report once the policy's hold_for has passed, until ctx ends.
func (t *Table) Run(ctx context.Context) {
	for {
		for _, r := range t.rotations.Drain(nil) {
			t.follow(r)
		}
		var due <-chan time.Time
		if wait, some := t.expire(time.Now()); some {
			due = time.After(wait)
		}
		select {
		case <-ctx.Done():
			return
		case <-t.recheck:
		case <-due:
		}
	}
}

func (t *Table) follow(r rotation) {
	for _, v := range t.all() {
		if v.Publisher != r.old {
			continue
		}
		moved := *v
		moved.Publisher, moved.Former = r.next, r.old
		t.setup.Records.LogFailure(t.replace(v, &moved))
	}
}

// expire returns how long it is until it should be called again, or false if no report is left.
func (t *Table) expire(now time.Time) (wait time.Duration, some bool) {
	cutoff := now.Add(-time.Duration(t.setup.Policy.Load().Floodwatch.HoldFor))
	for votes := t.all(); len(votes) > 0; votes = t.all() {
		if oldest := slices.MinFunc(votes, byTime); oldest.Time.After(cutoff) {
			return oldest.Time.Sub(cutoff), true
		}
		for _, v := range votes {
			if v.Time.After(cutoff) {
				continue
			}
			if err := t.replace(v, nil); err != nil {
				t.setup.Records.LogFailure(err)
				return time.Minute, true
			}
		}
	}
	return 0, false
}

// replace removes a vote, unless it has changed meanwhile, and adds next if that is not nil. It
// takes the locks for this one vote, so that nobody waits long.
func (t *Table) replace(v, next *vote) error {
	return t.change(func() error {
		if t.votes[v.record] != v {
			return nil
		}
		if next != nil {
			if err := t.put(next); err != nil {
				return err
			}
		}
		return t.remove(v)
	})
}

func (t *Table) all() []*vote {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.votes))
}
