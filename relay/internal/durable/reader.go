package durable

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/journal"
)

// progressEvery is how often a subscriber that matches nothing is told how far a log has been read.
const progressEvery = time.Second

var (
	errRemoved = wire.Refuse(wire.Expired, "stored events are gone, since they were older or more than the relay retains, or its store was damaged or restored from a backup; "+
		"read more often, or ask the operator for a longer retain or a larger retain_size")
	errUnverified = wire.Refuse(wire.BadSignature, "stored events were left out, since they are damaged or their publisher's root is not trusted here")
)

// A source is one log, here or at another relay.
type source interface {
	// next returns the first batch that is stamped after a stamp, or nil if there is none
	// for now. If patience is above 0, it waits for one no longer than about that.
	next(ctx context.Context, after int64, patience time.Duration) (*journal.Batch, error)
	// behind reports whether a batch after a stamp is at hand.
	behind(after int64) bool
	// holds reports whether a packet can be from this log.
	holds(h *pla.Header) bool
}

// A reader follows one log for one subscription. It reads the log also once it has caught
// up, so there is no switch to live events at which one could be lost or come twice.
type reader struct {
	*subscription
	source source
	filter entryFilter

	at         wire.Position
	reported   wire.Position
	reportedAt time.Time
	readAfter  int64 // the stamp after which it has read every batch
	taken      takenSpan
	withheld   map[wire.Mark]int // events that have been passed, and whose gap has yet to be sent
}

func (r *reader) run(ctx context.Context) error {
	r.reported, r.readAfter = r.at, r.at.Stamp
	for ctx.Err() == nil {
		var patience time.Duration
		if r.reported != r.at {
			patience = progressEvery
		}
		b, err := r.source.next(ctx, r.after(), patience)
		if err != nil {
			return err
		}
		r.mu.Lock()
		if (b != nil || patience > 0) && r.sink.Await(ctx) {
			r.deliver(ctx, b)
		}
		r.mu.Unlock()
	}
	return nil
}

// after returns the stamp up to which the log has been read in whole batches.
func (r *reader) after() int64 {
	if r.at.Event == wire.WholeBatch {
		return r.at.Stamp
	}
	return r.at.Stamp - 1
}

// deliver sends what the subscriber is to have of a batch, which may be nil, and how far that is.
func (r *reader) deliver(ctx context.Context, b *journal.Batch) {
	var news bool
	if b != nil {
		news = b.Previous > r.after()
		if news {
			r.missHeld(r.at.Stamp + 1)
			r.gap(errRemoved)
			r.readAfter = b.Previous
		}
		news = r.send(ctx, b) || news
		if ctx.Err() != nil {
			return // the position must not pass what was left unmatched
		}
		r.at.Stamp, r.at.Event = b.Stamp, wire.WholeBatch
	}
	// A reader that catches up joins the counts of many batches.
	news = news || len(r.withheld) > 0 && !r.source.behind(r.at.Stamp)
	if news || time.Since(r.reportedAt) >= progressEvery {
		r.reported, r.reportedAt = r.at, time.Now()
		r.sendWithheld()
		r.sendPosition(r.at)
	}
}

func (r *reader) sendPosition(p wire.Position) {
	r.sink.Send((&wire.Stored{Subject: r.claim.Subject, Position: p}).Append(nil), nil, wire.StoredOverhead)
}

// sendWithheld must come before any frame that moves the cursor past the events.
func (r *reader) sendWithheld() {
	if len(r.withheld) == 0 {
		return
	}
	for _, mark := range slices.Sorted(maps.Keys(r.withheld)) {
		gap := wire.Gap{Subject: r.claim.Subject, Events: r.withheld[mark], Cause: *wire.Withheld(mark)}
		r.sink.Send(wire.AppendMessage(nil, wire.KindGap, &gap), nil, 0)
	}
	clear(r.withheld)
}

// send reports whether a batch had anything for the subscriber.
func (r *reader) send(ctx context.Context, b *journal.Batch) (sent bool) {
	s, faulty := &r.filter, false
	var from uint32
	if r.at.Stamp == b.Stamp {
		from = r.at.Event
	}
	s.forgetSigner()
	for i, e := range b.Entries {
		first := wire.Ordinal(i, 0)
		if len(e.Packet) == 0 || first+pla.MaxLeaves <= from || e.Mark.Released() && r.taken.has(e.HeldAt) {
			continue
		}
		packet, sound := s.apply(ctx, e, int(from)-int(first))
		if packet != nil && r.claim.MustWait(e.Mark, len(s.positions)) {
			r.claim.AwaitJudgement(ctx)
		}
		if ctx.Err() != nil {
			break
		}
		switch {
		case !sound || !r.source.holds(&s.packet.Header):
			if !faulty {
				r.gap(errUnverified)
			}
			faulty = true
		case packet == nil:
		case !r.claim.Options.Spam.Takes(e.Mark):
			r.withheld[e.Mark] += len(s.positions)
			r.missHeld(e.HeldAt)
		default:
			r.sendPacket(wire.Position{Log: r.at.Log, Stamp: b.Stamp, Event: first}, packet, e.Mark)
			sent = true
		}
	}
	return sent || faulty
}

func (r *reader) sendPacket(at wire.Position, packet []byte, mark wire.Mark) {
	stored := wire.Stored{Subject: r.claim.Subject, Position: at, Packet: packet}
	if r.sink.ReadsMarks() {
		stored.Mark = mark
	}
	if mark.Held() {
		r.takeHeld()
	}
	r.sendWithheld()
	r.sink.Send(stored.Append(nil), r.filter.cred, wire.StoredOverhead+len(packet))
}

// withReadSlot does a reader's work on the processors that readers share, unless ctx ends first.
// The work is one packet's at most, so that no reader waits long for another.
func (j *Service) withReadSlot(ctx context.Context, work func()) {
	select {
	case j.readSlots <- struct{}{}:
		defer func() { <-j.readSlots }()
		work()
	case <-ctx.Done():
	}
}
