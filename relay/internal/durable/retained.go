package durable

import (
	"context"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/current"
)

const (
	// hurry is the patience of an MQTT subscription with other relays, and how long their answers are shared.
	hurry = time.Second
	// A search of up to quickSteps keys waits for nobody.
	quickSteps = 256
)

// Retained sends r.Sink the current values that a live subscription matches: the retained messages,
// and the values of the types that have a key. It has all that this relay has admitted before the call.
func (s *Service) Retained(ctx context.Context, r Request) error {
	tables := s.tablesFor(r.Claim.Type)
	if len(tables) == 0 && !s.roster.hasLinked() {
		if !s.awaitLink(ctx, hurry) {
			r.Sink.Gap(errValuesUnlinked, 0)
		}
		tables = s.tablesFor(r.Claim.Type)
	}
	if len(tables) == 0 {
		return nil
	}
	sub, release := s.newSubscription(ctx, r)
	defer release()
	defer sub.end()
	ls := &logSet{subscription: sub}
	for _, t := range tables {
		ls.sendRetained(t)
	}
	if slices.ContainsFunc(tables, func(t *current.Table) bool { return t.Kind() == policies.OfValues }) {
		ls.tellUnkept()
	}
	return nil
}

// tablesFor returns those that can have values of a type.
func (s *Service) tablesFor(eventType string) []*current.Table {
	tables := slices.DeleteFunc(s.setup.Values.All(), func(t *current.Table) bool {
		return t.Kind() == policies.OfRetained || !event.Related(t.Type, eventType)
	})
	if t := s.retainedTable(eventType); t != nil {
		tables = append(tables, t)
	}
	return tables
}

// retainedTable returns nil unless some relay may have, or have had, retained messages of a type.
func (s *Service) retainedTable(eventType string) *current.Table {
	logType := policies.OfRetained.Log(eventType)
	has := func(relay *knownRelay) bool {
		return relay.anyOf(relay.Logs, logType) || relay.anyOf(relay.Lost, logType)
	}
	if s.setup.Journal.Find(policies.RetainedLog) == nil && !slices.ContainsFunc(s.roster.all(), has) {
		return nil
	}
	return s.setup.Values.Retained()
}

func (ls *logSet) sendRetained(t *current.Table) {
	s, c := ls.service, ls.claim
	snapshot := ls.snapshot(t, true)
	if snapshot.Overflow {
		ls.gap(errOverflow, 0)
	}
	steps := 0
	if ls.cost < cheapFilter && ls.subscription.search == 0 {
		result := snapshot.Select(ls.query(func() bool { steps++; return steps <= quickSteps }))
		if steps <= quickSteps {
			ls.sendResult(result)
			return
		}
	}
	release, ok := ls.awaitPlace()
	if !ok {
		return
	}
	defer release()
	s.setup.Gate.Judge(c) // the sample may have grown by other relays' values
	ls.sendResult(ls.search(t.Snapshot(c.Type)))
}

// AwaitRetained comes before a subscription to a type's current values is judged. It returns once
// the relay knows whether a type without a key has retained messages.
func (s *Service) AwaitRetained(eventType string) {
	if s.setup.Values.For(eventType) != nil {
		return
	}
	if t := s.retainedTable(eventType); t != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 2*hurry)
		defer cancel()
		w := s.newTableWait(ctx, t, eventType, true)
		w.maxAge = 0
		w.await()
	}
}

// hasRetained reports whether a type has retained messages or has lately had any, as far as they have come here.
func (s *Service) hasRetained(eventType string) bool {
	t := s.retainedTable(eventType)
	return t != nil && t.Has(eventType)
}

// awaitLink reports whether the relay has linked. It waits only within some time of its start.
func (s *Service) awaitLink(ctx context.Context, patience time.Duration) bool {
	for waiting := true; waiting && !s.roster.hasLinked(); {
		waiting = time.Since(s.started) < patience && async.Sleep(ctx, linkPoll/10)
	}
	return s.roster.hasLinked()
}
