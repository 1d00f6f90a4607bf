package journal

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// markEvery is how often a subscriber that matches nothing is told how far the log has been read.
const markEvery = time.Second

var (
	errRemoved = wire.Refuse(wire.Expired, "stored events are gone, since they were older or more than the relay retains, or its store was damaged; "+
		"read more often, or ask the operator for a longer retain or a larger retain_size")
	errUnverified = wire.Refuse(wire.BadSignature, "stored events were left out, since they are damaged or their publisher's root is no longer trusted")
	errElsewhere  = wire.Refuse(wire.NotGranted, "the cursor has read a log that this relay does not keep, and what has entered that since does not come from here")
)

// A Sink takes a reader's frames, in order and without loss.
type Sink interface {
	// Send queues a frame, after publisher's credential if that is not nil. It counts for size bytes.
	Send(frame []byte, publisher *identity.Credential, size int)
	// Await returns once the subscriber has asked for more and can take it, or false when ctx ends.
	Await(ctx context.Context) bool
}

// A reader follows the logs for one subscription. It reads them also once it has caught up,
// so there is no switch to live events at which one could be lost or come twice.
type reader struct {
	journal *Journal
	claim   *admission.Claim
	sink    Sink
	cursor  wire.Cursor
	places  map[*typeLog]*place

	packet    pla.Packet
	signer    signer
	positions []int
}

// A place is where a reader is in one log.
type place struct {
	next   uint64 // the number to read; 0 until it has been looked up
	marked time.Time
	unsent bool // the subscriber has not been told how far that is
}

type signer struct {
	chain string
	cred  *identity.Credential
	key   *pla.PublicKey
}

// Follow sends a stored subscription its events from a cursor on, until ctx ends or the store fails.
func (j *Journal) Follow(ctx context.Context, c *admission.Claim, from wire.Cursor, sink Sink) error {
	r := &reader{journal: j, claim: c, sink: sink, cursor: from, places: map[*typeLog]*place{}}
	if known := j.logs.Load().current; slices.ContainsFunc(from.Positions, func(p wire.Position) bool {
		return !slices.ContainsFunc(known, func(l *typeLog) bool { return l.id == p.Log })
	}) {
		r.gap(errElsewhere)
	}
	for ctx.Err() == nil {
		all := j.logs.Load()
		if !slices.ContainsFunc(all.current, func(l *typeLog) bool { return event.Includes(l.name, c.Type) }) {
			return fmt.Errorf("the policy no longer retains %s", c.Type)
		}
		news, idle := []<-chan struct{}{all.changed}, true
		for _, l := range all.of(c.Type) {
			last := l.end.Load()
			if news = append(news, last.grown); r.after(l) >= last.stamp {
				continue
			}
			if idle = false; !sink.Await(ctx) {
				return nil
			}
			if err := r.step(ctx, l, last); err != nil {
				return err
			}
		}
		if wait := r.mark(time.Now()); idle {
			await(ctx, news, wait)
		}
	}
	return nil
}

// await returns when one of the channels is closed, or after a time if that is above 0.
func await(ctx context.Context, news []<-chan struct{}, most time.Duration) {
	ctx, cancel := context.WithCancel(ctx)
	var waiting sync.WaitGroup
	for _, c := range news {
		waiting.Go(func() {
			defer cancel()
			select {
			case <-c:
			case <-ctx.Done():
			}
		})
	}
	if most > 0 {
		defer time.AfterFunc(most, cancel).Stop()
	}
	waiting.Wait()
	cancel()
}

// after returns the stamp up to which a log has been read in whole batches.
func (r *reader) after(l *typeLog) int64 {
	at := r.cursor.In(l.id)
	if at.Event == wire.WholeBatch {
		return at.Stamp
	}
	return at.Stamp - 1
}

// step reads one batch of a log that ends later than the cursor.
func (r *reader) step(ctx context.Context, l *typeLog, last *end) (err error) {
	select {
	case r.journal.turns <- struct{}{}:
		defer func() { <-r.journal.turns }()
	case <-ctx.Done():
		return nil
	}
	p, after := r.places[l], r.after(l)
	if p == nil {
		p = new(place)
		if p.next, err = l.seek(after); err != nil {
			return err
		}
		r.places[l] = p
	}
	if p.next > last.seq {
		r.gap(errRemoved)
		r.pass(p, wire.Position{Log: l.id, Stamp: last.stamp, Event: wire.WholeBatch}, true)
		return nil
	}
	b, err := l.read(p.next)
	if err != nil {
		return err
	}
	if p.next++; b == nil {
		// Retention may have overtaken the reader by far.
		span, err := l.kept.Load().Span()
		p.next = max(p.next, span.First)
		return err
	}
	if b.stamp <= after {
		return nil
	}
	if b.previous > after {
		r.gap(errRemoved)
	}
	sent := r.send(l.id, b)
	r.pass(p, wire.Position{Log: l.id, Stamp: b.stamp, Event: wire.WholeBatch}, sent || b.previous > after)
	return nil
}

// pass moves the cursor. If tell is not set, the subscriber hears of it later.
func (r *reader) pass(p *place, to wire.Position, tell bool) {
	r.cursor.Advance(to)
	if p.unsent = !tell; tell {
		p.marked = time.Now()
		r.sink.Send((&wire.Stored{Subject: r.claim.Subject, Position: to}).Append(nil), nil, wire.StoredOverhead)
	}
}

// mark tells the positions that are due, and returns how long until the next, or 0.
func (r *reader) mark(now time.Time) (wait time.Duration) {
	for l, p := range r.places {
		if p.unsent && now.Sub(p.marked) >= markEvery {
			r.pass(p, r.cursor.In(l.id), true)
		} else if p.unsent {
			wait = markEvery
		}
	}
	return wait
}

func (r *reader) gap(cause *wire.Refusal) {
	r.sink.Send(wire.AppendMessage(nil, wire.KindGap, &wire.Gap{Subject: r.claim.Subject, Cause: *cause}), nil, 0)
}

// send reports whether a batch had anything for the subscriber.
func (r *reader) send(log wire.LogID, b *batch) (sent bool) {
	from, faulty := r.cursor.In(log), false
	if from.Stamp != b.stamp {
		from.Event = 0
	}
	r.signer = signer{} // trust and revocations may have changed
	for i, e := range b.entries {
		if !r.choose(e, i, from.Event) {
			if !faulty {
				r.gap(errUnverified)
			}
			faulty = true
		} else if len(r.positions) > 0 {
			s := wire.Stored{Subject: r.claim.Subject, Position: wire.Position{Log: log, Stamp: b.stamp, Event: wire.Ordinal(i, 0)}, Packet: e.packet}
			if len(r.positions) < len(r.packet.Leaves) {
				s.Packet = r.packet.AppendSubset(nil, r.positions)
			}
			r.sink.Send(s.Append(nil), r.signer.cred, wire.StoredOverhead+len(s.Packet))
			sent = true
		}
	}
	return sent || faulty
}

// choose finds the positions of an entry's events that the subscriber may and wants to have, from
// an ordinal on. It reports false if the entry does not verify.
func (r *reader) choose(e entry, place int, from uint32) bool {
	p, c := &r.packet, r.claim
	if r.positions = r.positions[:0]; wire.Ordinal(place+1, 0) <= from {
		return true
	}
	if p.Parse(e.packet) != nil || !r.signer.is(e.chain, r.journal.setup.Verify) {
		return false
	}
	cred := r.signer.cred
	if p.Credential != cred.Hash() || p.Verify(r.signer.key) != nil {
		return false
	}
	scope, granted := cred.PublishScope(p.Type)
	if !granted || !event.Includes(c.Type, p.Type) || r.journal.setup.Revoked(cred) {
		return true
	}
	by := cred.Signer()
	for i, leaf := range p.Leaves {
		e, err := event.Decode(leaf.Data)
		if err == nil && wire.Ordinal(place, leaf.Index) >= from && c.Filter.Match(e, by) && c.Scope.Allows(e, by) && scope.Allows(e, by) {
			r.positions = append(r.positions, i)
		}
	}
	return true
}

// is makes s the signer with a chain, and reports whether that is trusted.
func (s *signer) is(chain string, verify func(string) *identity.Credential) bool {
	if s.chain != chain {
		if *s = (signer{chain: chain, cred: verify(chain)}); s.cred != nil {
			s.key, _ = pla.NewPublicKey(s.cred.Key()) // a credential's key is a sound one
		}
	}
	return s.key != nil
}
