package sessions

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// returnTime is how long a client whose process has ended has to come back, before it counts as having left.
	returnTime = 30 * time.Second
	// checkEvery is how often such sessions are looked for, and how soon a failure is tried again.
	checkEvery = 5 * time.Second
	maxEnding  = 64
)

// A Publisher publishes the will of a record. After a temporary refusal it is called again.
type Publisher func(context.Context, *Record) *wire.Refusal

// schedule sets an entry's timer, or forgets an empty entry. It needs t.mu.
func (t *Table) schedule(key Key, e *entry, notBefore time.Time) {
	if e.timer != nil {
		e.timer.Stop()
		e.timer = nil
	}
	switch {
	case e.user != nil:
	case e.record == nil:
		delete(t.entries, key)
	case e.record.Left.IsZero():
		async.Wake(t.wake)
	default:
		e.timer = time.AfterFunc(max(time.Until(e.record.due()), time.Until(notBefore)), func() {
			t.due.Push(key)
			async.Wake(t.wake)
		})
	}
}

// Run publishes wills and removes sessions as they fall due, until ctx ends.
func (t *Table) Run(ctx context.Context, publish Publisher) {
	var ending errgroup.Group
	ending.SetLimit(maxEnding)
	defer t.stopTimers()
	defer func() { _ = ending.Wait() }()
	for check := time.After(0); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-t.wake:
			if check == nil {
				check = time.After(checkEvery)
			}
		case now := <-check:
			check = nil
			if t.findOrphans(now) {
				check = time.After(checkEvery)
			}
		}
		for _, key := range t.due.Drain(nil) {
			ending.Go(func() error { t.review(ctx, key, publish); return nil })
		}
	}
}

func (t *Table) stopTimers() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.entries {
		if e.timer != nil {
			e.timer.Stop()
		}
	}
}

// findOrphans looks for sessions whose connections ended with their process. It reports whether to look again.
func (t *Table) findOrphans(now time.Time) (again bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, e := range t.entries {
		elsewhere := e.user == nil && e.record.Left.IsZero()
		again = again || elsewhere
		switch {
		case !elsewhere || t.cluster.Has(e.record.Process):
			e.orphaned = time.Time{}
		case e.orphaned.IsZero():
			e.orphaned = now
		case now.Sub(e.orphaned) >= returnTime:
			t.due.Push(key)
		}
	}
	return again
}

// review does what is due for a session that nobody uses.
func (t *Table) review(ctx context.Context, key Key, publish Publisher) {
	s := &Session{table: t, key: key, began: time.Now(), end: func() {}, released: make(chan struct{})}
	if ctx.Err() != nil || t.use(s) != nil {
		return
	}
	var retryAt time.Time
	if s.Record != nil && s.settle(ctx, publish) != nil {
		retryAt = time.Now().Add(checkEvery)
	}
	s.release(retryAt)
}

func (s *Session) settle(ctx context.Context, publish Publisher) *wire.Refusal {
	next := *s.Record
	if next.Left.IsZero() {
		next.Left, next.Process = s.table.orphanedAt(s.key), ""
		if next.Left.IsZero() { // another process has it again
			return nil
		}
		return s.Save(&next)
	}
	if time.Now().Before(next.due()) {
		return nil
	}
	if next.Will != nil {
		if r := s.publishWill(ctx, publish); r != nil {
			return r
		}
	}
	next.Will = nil
	if next.Over(time.Now()) {
		return s.Save(nil)
	}
	return s.Save(&next)
}

func (t *Table) orphanedAt(key Key) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.entries[key].orphaned
}

// publishWill first makes the record this process's, so that no other publishes the will too.
func (s *Session) publishWill(ctx context.Context, publish Publisher) *wire.Refusal {
	record := s.Record
	if s.table.cluster.Name() != "" {
		owned := *record
		owned.Left = time.Time{}
		if r := s.Save(&owned); r != nil {
			return r
		}
	}
	if r := publish(ctx, record); r != nil && r.Temporary {
		return r
	}
	return nil
}
