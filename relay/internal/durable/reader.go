package durable

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/current"
)

// progressEvery is how often a subscriber that matches nothing is told how far a log has been read.
const progressEvery = time.Second

// A reader follows one log for one subscription. It belongs to the log's head, or else to its own
// goroutine. Its methods that send need the subscription's lock.
type reader struct {
	*subscription
	source  source
	head    *head
	fetches chan struct{} // bounds the pages that the subscription holds of the log's relay; nil for a local log

	at         wire.Position
	reported   wire.Position
	reportedAt time.Time
	begun      int64 // the stamp of the batch whose gaps it has been told of
	readAfter  int64 // the stamp after which it has read every batch
	taken      takenSpan
	withheld   map[cause]int // events that have been passed, and whose gap has yet to be sent
	mustWait   bool          // for its filter to be judged, before the next match is sent

	matched []int // places in the packet at hand
	costly  bool  // its head does not match for it

	goal    int64 // where the log ended when the reader began
	done    atomic.Bool
	through atomic.Int64 // the stamp up to which a reader with a limit has sent all
	reading atomic.Int64 // the stamp of the batch at which it catches up, or 0
}

// after returns the stamp up to which the log has been read in whole batches.
func (r *reader) after() int64 {
	if r.at.Event == wire.WholeBatch {
		return r.at.Stamp
	}
	return r.at.Stamp - 1
}

func (r *reader) behind() bool { return r.after() < r.lastStamp() }

// lastStamp returns the stamp up to which there is something to read.
func (r *reader) lastStamp() int64 { return min(r.source.End().Stamp, r.until) }

// lag is how much older the batch that it catches up at is than the log's last.
func (r *reader) lag() time.Duration {
	end := r.source.End().Stamp
	return time.Duration(end - cmp.Or(r.reading.Load(), end))
}

// firstUnread returns the lowest index that a leaf of a packet can have, and be still to read.
func (r *reader) firstUnread(b *batch, p *packet) int {
	switch {
	case r.at.Stamp > b.stamp, !event.Includes(r.claim.Type, p.Type), p.Mark.Released() && r.taken.has(p.HeldAt),
		p.copied, p.Kind == pla.KindDeletion && !r.claim.Options.Current:
		return pla.MaxLeaves
	case r.at.Stamp < b.stamp:
		return 0
	default:
		return int(min(pla.MaxLeaves, int64(r.at.Event)-int64(wire.Ordinal(p.place, 0))))
	}
}

// match tries the grant first, so that the filter's time says nothing of events outside it.
// It reports whether the event is unread and within the grant.
func (r *reader) match(p *packet, i, firstUnread int) (allowed bool) {
	e, by := p.Admitted[i], p.Publisher.Signer()
	allowed = p.Leaves[i].Index >= firstUnread && r.claim.Scope.Allows(e, by)
	if allowed && r.claim.Filter.Match(e, by) {
		r.matched = append(r.matched, i)
	}
	return allowed
}

// begin tells of what is missing before a batch, or in it. It reports whether there was any.
func (r *reader) begin(b *batch) (told bool) {
	if r.begun == b.stamp {
		return false
	}
	r.begun = b.stamp
	if b.previous > r.after() {
		r.missHeld(r.at.Stamp + 1)
		r.sink.Gap(r.removed(), 0)
		r.readAfter, told = b.previous, true
	}
	if len(b.unverified) > 0 {
		r.sink.Gap(errUnverified, 0)
	}
	for _, reason := range b.withheld {
		r.sink.Gap(cause{reason: reason}.refusal(), 0)
	}
	return told || len(b.unverified)+len(b.withheld) > 0
}

// send delivers the events that it has matched, or counts them as withheld. It reports whether any are delivered.
func (r *reader) send(b *batch, d *delivery) bool {
	p, passed := d.packet, r.matched[:0]
	if !p.isSound() {
		r.matched = passed
		r.sink.Gap(errUnverified, 0)
		return true
	}
	for _, i := range r.matched {
		if reason := d.refused(i); reason != "" {
			r.withhold(cause{reason: reason}, 1, p)
		} else if r.mayBeSpam(p, i) {
			r.withhold(cause{reason: wire.Invalid}, 1, p)
		} else {
			passed = append(passed, i)
		}
	}
	r.matched = r.matched[:0]
	if len(passed) == 0 {
		return false
	}
	if !r.claim.Options.Spam.Takes(p.Mark) {
		r.withhold(cause{mark: p.Mark}, len(passed), p)
		return false
	}
	if p.Mark.Held() {
		r.takeHeld()
	}
	r.sendWithheld()
	r.sink.Deliver(wire.Position{Log: r.at.Log, Stamp: b.stamp, Event: wire.Ordinal(p.place, 0)}, p.Publisher, d.cut(passed), p.Mark)
	return true
}

// mayBeSpam reports whether a leaf is a stranger's deletion with more than a key in it, which no gate has judged.
func (r *reader) mayBeSpam(p *packet, i int) bool {
	if p.Kind != pla.KindDeletion || !p.Publisher.Stranger() || r.claim.Options.Spam == wire.SpamAll {
		return false
	}
	paths := r.service.setup.Retention.Keys().For(p.Type).KeyPaths()
	if paths == nil {
		paths = current.RetainedKey
	}
	return !current.IsBareKey(p.Admitted[i], paths)
}

func (r *reader) withhold(why cause, events int, p *packet) {
	if r.withheld == nil {
		r.withheld = map[cause]int{}
	}
	r.withheld[why] += events
	r.missHeld(p.HeldAt)
}

// sendWithheld must come before any frame that moves the cursor past the events.
func (r *reader) sendWithheld() {
	if len(r.withheld) == 0 {
		return
	}
	for _, why := range slices.SortedFunc(maps.Keys(r.withheld), cause.compare) {
		r.sink.Gap(why.refusal(), r.withheld[why])
	}
	clear(r.withheld)
}

// moveTo never moves back.
func (r *reader) moveTo(stamp int64, event uint32) {
	if to := (wire.Position{Log: r.at.Log, Stamp: stamp, Event: event}); r.at.Before(to) {
		r.at = to
	}
}

// report tells the subscriber how far it is.
func (r *reader) report(now time.Time) {
	r.sendWithheld()
	r.sink.Pass(r.at)
	r.reported, r.reportedAt = r.at, now
}

// A delivery is one packet on its way to some readers, who share the work for it.
type delivery struct {
	gate    *admission.Gate
	packet  *packet
	judged  bool
	reasons []wire.Reason // for each event, or nil if all pass
	subsets map[[pla.MaxLeaves / 64]uint64][]byte
}

// refused returns why this relay would not pass an event on now, or "".
func (d *delivery) refused(i int) wire.Reason {
	if !d.judged {
		d.judged, d.reasons = true, d.gate.CheckStored(&d.packet.Burst)
	}
	if d.reasons == nil {
		return ""
	}
	return d.reasons[i]
}

// cut returns the packet with only the events at some places.
func (d *delivery) cut(places []int) []byte {
	// One that is not sound cannot be cut, and is left for its reader to report.
	if len(places) == len(d.packet.Leaves) || !d.packet.isSound() {
		return d.packet.Bytes()
	}
	var key [pla.MaxLeaves / 64]uint64
	for _, i := range places {
		key[i/64] |= 1 << (i % 64)
	}
	if d.subsets == nil {
		d.subsets = map[[pla.MaxLeaves / 64]uint64][]byte{}
	}
	if d.subsets[key] == nil {
		d.subsets[key] = d.packet.AppendSubset(nil, places)
	}
	return d.subsets[key]
}
