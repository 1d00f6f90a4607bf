package durable

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/current"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// A reader of current values gets a snapshot of their table, and then reads their logs from
// the very places that the snapshot had reached.

const (
	// maxSnapshots bounds those that one identity is being sent, since each keeps its values in memory.
	maxSnapshots = 4
	// A reader whose filter costs less than cheapFilter looks at its turn only every cheapSteps keys.
	cheapFilter, cheapSteps = 64, 64
)

// sendValues sends the current values, and sets the cursor to where they end.
func (ls *logSet) sendValues(only bool) error {
	s := ls.service
	t := s.setup.Values.Of(ls.logType)
	if t == nil {
		return ErrNotRetained
	}
	release, ok := ls.awaitPlace()
	if !ok {
		return nil
	}
	defer release()
	snapshot := ls.snapshot(t, false)
	if t.HasEnded() {
		return ErrNotRetained
	}
	ls.unjudged.Store(s.setup.Gate.Judge(ls.claim)) // the sample may have grown by other relays' values
	ls.tellUnkept()
	if snapshot.Overflow {
		ls.gap(errOverflow, 0)
	}
	if !ls.sendResult(ls.search(snapshot)) {
		return nil
	}
	if !only {
		ls.startAt(snapshot)
	}
	ls.caughtUp = true
	ls.locked(ls.sink.CaughtUp)
	if only {
		ls.locked(ls.sink.Ended)
	}
	return nil
}

// awaitPlace takes one of the identity's places for a snapshot, unless the subscription ends first.
func (ls *logSet) awaitPlace() (release func(), ok bool) {
	places, leave := ls.service.queue(queueKey{from: ls.subscriber.ID(), values: true}, maxSnapshots)
	if !async.Acquire(ls.ctx, places) {
		leave()
		return nil, false
	}
	return func() {
		<-places
		leave()
	}, true
}

func (sub *subscription) gap(cause *wire.Refusal, events int) {
	sub.locked(func() { sub.sink.Gap(cause, events) })
}

func (ls *logSet) search(snapshot *current.Snapshot) current.Result {
	t := ls.service.takeTurn(ls.ctx, ls.turn)
	if t == nil {
		return current.Result{}
	}
	defer t.end()
	steps := 0
	return snapshot.Select(ls.query(func() bool {
		steps++
		return ls.cost < cheapFilter && ls.subscription.search == 0 && steps%cheapSteps != 1 || t.work(ls.ctx)
	}))
}

func (ls *logSet) query(work func() bool) current.Query {
	c := ls.claim
	return current.Query{Type: c.Type, Filter: c.Filter, Scope: c.Scope, Spam: c.Options.Spam, Gate: ls.service.setup.Gate, Work: work}
}

// sendResult reports false if the subscription ends first.
func (ls *logSet) sendResult(r current.Result) bool {
	for _, mark := range slices.Sorted(maps.Keys(r.Suspect)) {
		if r.Suspect[mark] > 0 {
			ls.gap(wire.Withheld(mark), r.Suspect[mark])
		}
	}
	if r.OffSchema > 0 {
		ls.gap(errOffSchema, r.OffSchema)
	}
	for i, m := range r.Matches {
		if ls.claim.MustWait(m.Mark(), m.Len()) {
			ls.claim.AwaitJudgement(ls.ctx)
		}
		packet := ls.cut(m)
		if packet == nil || ls.claim.Cut() || !ls.awaitRoom(ls.ctx) {
			return false
		}
		ls.locked(func() { ls.sink.Deliver(wire.Position{}, m.Publisher(), packet, m.Mark()) })
		r.Matches[i] = nil
	}
	return ls.ctx.Err() == nil
}

// cut returns nil if the subscription ends first. Cutting a proof is work, and so takes a turn.
func (ls *logSet) cut(m *current.Match) []byte {
	if m.Whole() {
		return m.Packet()
	}
	t := ls.service.takeTurn(ls.ctx, ls.turn)
	if t == nil {
		return nil
	}
	defer t.end()
	t.work(ls.ctx)
	return m.Packet()
}

// startAt has the subscription go on from the places of a snapshot.
func (ls *logSet) startAt(snapshot *current.Snapshot) {
	from := wire.Cursor{Since: ls.cursor.since}
	for source, stamp := range snapshot.At {
		relay := cmp.Or(source.Relay, ls.service.own.ids()[0])
		known := relay != source.Relay || ls.service.roster.find(relay) != nil
		if known && stamp > 0 && related(source.Type, ls.logType) {
			from.Advance(wire.Position{Log: cursorLogID(relay, partID(source.Log, source.Type, ls.logType)), Stamp: stamp, Event: wire.WholeBatch})
		}
	}
	// A log that the snapshot lacks may have had its first batch on the way to the disk.
	from.Since -= int64(patience)
	ls.cursor = newCursor(ls.subscription, from)
	ls.accounted = true
	for _, p := range from.Positions {
		ls.cursor.pass(p)
	}
}

// tellUnkept gives one gap for each relay that has had events of the type, and keeps no values of them.
func (ls *logSet) tellUnkept() {
	s, wanted := ls.service, ls.claim.Type
	tell := func(f *followedRelay, name string, logs []topology.Log) {
		if f.unkept {
			return
		}
		for _, had := range logs {
			eventType := narrower(had.Type, wanted)
			keeps := func(l topology.Log) bool {
				return l.Type == event.AnyType || l.Retained && event.Includes(l.Type, policies.ValuesLog(eventType))
			}
			if !had.Empty && related(had.Type, wanted) && s.setup.Values.For(eventType) != nil && !slices.ContainsFunc(logs, keeps) {
				f.unkept = true
				ls.gap(errNoValues(name, eventType), 0)
				return
			}
		}
	}
	if s.setup.Retention.ValuesOf(wanted).Type == "" {
		tell(ls.followed(s.own.ids()[0]), s.setup.Authority.Trust().Self.Name(), s.own.list())
	}
	for _, relay := range s.roster.all() {
		if relay.anyOf(relay.Logs, wanted) {
			tell(ls.followed(relay.ID), relay.Name, relay.Logs)
		}
	}
}
