package durable

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	// patience is how long another relay may be out of reach before a subscriber is told.
	patience = 5 * time.Second
	// linkPoll is how often a subscription looks whether its relay has made its first link.
	linkPoll = 100 * time.Millisecond
	// maxPagesEach bounds the pages that one subscription holds of one other relay.
	maxPagesEach = 8
)

// A logSet finds the logs that a subscription is to read, and accounts for those that it cannot.
// It belongs to the goroutine of [Service.Follow].
type logSet struct {
	*subscription
	began    time.Time
	cursor   *cursor
	readers  map[wire.LogID]*reader
	relays   map[identity.ID]*followedRelay
	releases []func()

	caughtUp, toldEnd, toldUnlinked, accounted bool
	// asksAll is set before a log is given up, since the link state that calls it empty may be out of date.
	asksAll bool
	// These are of the review under way.
	due     time.Time
	waiting bool // for something that is within reach
	unread  bool // something within reach may have more before the limit
	absent  bool // something is out of reach
}

// A followedRelay is another relay, as one subscription reads it.
type followedRelay struct {
	origins map[string]*origin // by the type that is asked for
	readers []*reader
	fetches chan struct{}
	told    bool // that it is out of reach
	unkept  bool // has been told: it keeps no current values
}

func newLogSet(sub *subscription, from wire.Cursor) *logSet {
	return &logSet{subscription: sub, began: time.Now(), cursor: newCursor(sub, from), readers: map[wire.LogID]*reader{}}
}

func (ls *logSet) close() {
	ls.end()
	for _, r := range ls.readers {
		r.head.change(r, false)
	}
	for _, release := range slices.Backward(ls.releases) {
		release()
	}
}

// review starts readers for new logs, and tells of what is missing. It returns when it is due again, if time alone can change anything.
func (ls *logSet) review(now time.Time) time.Time {
	s := ls.service
	ls.due, ls.waiting, ls.unread, ls.absent = time.Time{}, false, false, false
	ls.reviewOwn()
	for _, relay := range s.roster.all() {
		ls.reviewRelay(now, relay)
	}
	if !s.roster.hasLinked() {
		ls.outOfReach(now, s.started, &ls.toldUnlinked, errUnlinked)
		poll := linkPoll
		if ls.claim.Options.MQTT { // there may be very many
			poll = patience
		}
		ls.due = async.Earlier(ls.due, now.Add(poll))
	}
	if ls.waiting {
		return ls.due
	}
	// A session's cursor stays at its relay, and also has the logs of types that it no longer reads.
	if !ls.absent && !ls.accounted && !ls.claim.Options.MQTT {
		unknown := ls.cursor.unknown()
		if len(unknown) > 0 && !ls.asksAll {
			ls.asksAll = true
			return ls.review(now)
		}
		ls.accounted = true
		ls.cursor.tellUnknown(unknown)
	}
	if !ls.caughtUp {
		ls.caughtUp = true
		ls.locked(ls.sink.CaughtUp)
	}
	ls.reviewLimit(now)
	if !ls.toldEnd && !ls.stillStored() {
		ls.fail(ErrNotRetained)
	}
	return ls.due
}

func (ls *logSet) stillStored() bool {
	s := ls.service
	if ls.claim.Options.Current {
		return (s.setup.Values.For(ls.claim.Type) == nil) == related(ls.logType, policies.RetainedLog)
	}
	return ls.claim.Options.MQTT || s.Logged(ls.claim.Type)
}

// reads reports whether one of this relay's logs is among the subscription's.
func (sub *subscription) reads(log string) bool {
	return slices.ContainsFunc(sub.logTypes, func(logType string) bool { return related(log, logType) })
}

// offered reports whether any of another relay's logs is.
func (sub *subscription) offered(relay *knownRelay, logs []topology.Log) bool {
	return slices.ContainsFunc(sub.logTypes, func(logType string) bool { return relay.anyOf(logs, logType) })
}

func (ls *logSet) reviewOwn() {
	s := ls.service
	self := s.own.ids()
	for _, l := range s.setup.Journal.Logs() {
		if !ls.reads(l.Type) || l.End().Stamp == 0 {
			continue
		}
		id := cursorLogID(self[0], l.ID)
		if ls.readers[id] == nil {
			ls.start(localLog{l, s}, self, l.ID, 0, nil)
		}
		ls.awaitReader(ls.readers[id])
	}
	if ls.claim.Options.Current {
		ls.tellUnkept()
	} else {
		ls.cursor.tellUnstored(self[0], s.setup.Authority.Trust().Self.Name(), s.setup.Retention.Unstored(), 0)
	}
}

func (ls *logSet) reviewRelay(now time.Time, relay *knownRelay) {
	ls.cursor.tellLost(relay)
	if !ls.offered(relay, relay.Logs) {
		return
	}
	f := ls.followed(relay.ID)
	asked := ls.service.partsToAsk(relay, ls.logType, ls.asksAll)
	if ls.claim.Options.MQTT {
		asked = append(asked, ls.qosPartsToAsk(relay, f, ls.logTypes[1])...)
	}
	for _, eventType := range asked {
		if f.origins[eventType] == nil {
			o, release := ls.service.originOf(originKey{relay.ID, eventType})
			f.origins[eventType], ls.releases = o, append(ls.releases, release)
		}
	}
	since, heard, fresh := relay.AwaySince, true, true
	for _, o := range f.origins {
		fresh = fresh && time.Unix(0, o.heardAt.Load()).After(ls.settled())
		view := o.view.Load()
		ls.reviewOrigin(relay, f, o, view)
		heard = heard && view.ids != nil
		if since.IsZero() || !view.silentSince.IsZero() && view.silentSince.Before(since) {
			since = view.silentSince
		}
	}
	if since.IsZero() {
		f.told = false
	} else if ls.outOfReach(now, since, &f.told, errOutOfReach(relay.Name)) {
		return
	}
	ls.waiting, ls.unread = ls.waiting || !heard, ls.unread || !fresh
	for _, r := range f.readers {
		ls.awaitReader(r)
	}
}

func (ls *logSet) followed(relay identity.ID) *followedRelay {
	if ls.relays == nil {
		ls.relays = map[identity.ID]*followedRelay{}
	}
	if ls.relays[relay] == nil {
		ls.relays[relay] = &followedRelay{origins: map[string]*origin{}, fetches: make(chan struct{}, maxPagesEach)}
	}
	return ls.relays[relay]
}

func (ls *logSet) reviewOrigin(relay *knownRelay, f *followedRelay, o *origin, view *originView) {
	// Stamps never go back, so ours stay ahead for a while after our clock was set back.
	behind := view.clockBehind + max(0, ls.cursor.since-ls.began.UnixNano()-int64(time.Millisecond))
	kind, _ := policies.CutLog(o.eventType)
	wanted := kind.Log(ls.claim.Type)
	for _, l := range view.logs {
		id := partID(l.id, o.eventType, wanted)
		// An origin that is asked for a subtype would leave the rest of a wider log out.
		if ls.readers[cursorLogID(relay.ID, id)] != nil || !kind.IsMQTT() && !includes(o.eventType, narrower(l.eventType, wanted)) {
			continue
		}
		if r := ls.start(l, view.ids, id, behind, f.fetches); r != nil {
			f.readers = append(f.readers, r)
		}
	}
	ls.cursor.tellUnstored(relay.ID, relay.Name, view.unstored, behind)
}

// related is [event.Related] for the names of logs. Each is related only to others of its kind.
func related(a, b string) bool { return includes(a, b) || includes(b, a) }

// includes is likewise [event.Includes].
func includes(parent, name string) bool {
	parentKind, parentType := policies.CutLog(parent)
	kind, eventType := policies.CutLog(name)
	return kind == parentKind && event.Includes(parentType, eventType)
}

// typeOf returns the event type that a log is named for.
func typeOf(log string) string {
	_, eventType := policies.CutLog(log)
	return eventType
}

// narrower returns whichever of two related types the other includes.
func narrower(a, b string) string {
	if a == event.AnyType || includes(a, b) {
		return b
	}
	return a
}

// start returns nil if the cursor has no room for the log. ids are its relay's, the present one first.
func (ls *logSet) start(log source, ids []identity.ID, id wire.LogID, clockBehind int64, fetches chan struct{}) *reader {
	r := &reader{subscription: ls.subscription, source: log, fetches: fetches, goal: min(log.End().Stamp, ls.until), costly: ls.claim.Filter.Size() > maxHeadSize}
	if !ls.cursor.place(r, ids, id, clockBehind) {
		return nil
	}
	r.skipQuiet()
	head, release := ls.service.headOf(log)
	r.head, ls.readers[r.at.Log], ls.releases = head, r, append(ls.releases, release)
	if !ls.joinConvoy(r) {
		r.locked(r.resume)
	}
	return r
}

func (ls *logSet) awaitReader(r *reader) {
	if r != nil {
		ls.waiting, ls.unread = ls.waiting || !r.done.Load(), ls.unread || r.through.Load() < r.lastStamp()
	}
}

// outOfReach tells the subscriber once of something that has been silent for too long, and reports whether it has been.
func (ls *logSet) outOfReach(now, since time.Time, told *bool, cause *wire.Refusal) bool {
	if since.Before(ls.service.started) {
		since = ls.service.started
	}
	if due := since.Add(patience); now.Before(due) && !*told {
		ls.waiting = true
		ls.due = async.Earlier(ls.due, due)
		return false
	}
	if !*told {
		ls.locked(func() { ls.sink.Gap(cause, 0) })
	}
	*told, ls.absent = true, true
	return true
}
