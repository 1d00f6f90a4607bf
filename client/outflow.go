package client

import (
	"fmt"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// Bounds on the events that have no answer yet.
const (
	maxPending      = 32768
	maxPendingBytes = 16 << 20
)

// smallBurst is the size below which a packet's ack is a large part of its cost.
const smallBurst = 4 << 10

// An outflow holds events from Send until they have an answer.
type outflow struct {
	claims *claims
	wake   chan struct{}
	notify func(*Refusal)

	mu        sync.Mutex
	flows     map[string]*flow
	active    []*flow  // those that may have unsent events, in turn
	inFlight  []flight // oldest first; each gets one ack
	pacer     pacer
	pending   struct{ events, bytes int }
	room      broadcast
	spent     []*eventBuffer // the sender recycles these, since it may be reading them
	hurry     bool           // somebody waits for an ack, so none is to be held back
	unhurried bool           // the relay may be holding back the last packet's ack
	failure   error          // the first since the last Flush
	quiet     broadcast      // nothing is in flight
	err       error          // why no more events are taken
}

// A flight is a packet that awaits its ack.
type flight struct {
	flow       *flow
	epoch      int
	first, end uint64 // positions in the flow
	at         time.Time
}

func newOutflow(cs *claims, wake chan struct{}, notify func(*Refusal)) *outflow {
	return &outflow{claims: cs, wake: wake, notify: notify, flows: map[string]*flow{}}
}

// add queues an event, or returns a channel that closes when there may be room.
func (o *outflow) add(eventType string, data []byte, awaited bool) (_ Receipt, full <-chan struct{}, _ error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err != nil {
		return Receipt{}, nil, o.err
	}
	if o.pending.events >= maxPending || o.pending.bytes >= maxPendingBytes {
		o.expectAcks()
		return Receipt{}, o.room.next(), nil
	}
	f := o.flows[eventType]
	if f == nil {
		if err := event.CheckType(eventType); err != nil {
			return Receipt{}, nil, err
		}
		f = &flow{eventType: eventType}
		o.flows[eventType] = f
	}
	o.hurry = o.hurry || awaited
	o.pending.events++
	o.pending.bytes += len(data)
	o.activate(f)
	return f.add(data), nil, nil
}

func (o *outflow) activate(f *flow) {
	if !f.active {
		f.active = true
		o.active = append(o.active, f)
		chore.Nudge(o.wake)
	}
}

// send signs one packet if it can, and else returns when to call it again.
func (o *outflow) send(now time.Time, s *sender) (due time.Time) {
	o.mu.Lock()
	h, flags, due := o.plan(now, s)
	if len(s.leaves) == 0 && o.unhurried && (o.hurry || len(o.active) > 0) {
		o.unhurried = false
		s.out = wire.AppendFrame(s.out, wire.KindPing) // the pong brings the acks with it
	}
	o.mu.Unlock()
	if len(s.leaves) > 0 {
		// Hashing and signing happen outside the lock, while Send queues the next burst.
		s.sign(wire.KindPublish, []byte{flags}, h)
	}
	return due
}

// plan puts the events of the next packet in s.leaves, and counts them as sent.
func (o *outflow) plan(now time.Time, s *sender) (h pla.Header, flags byte, due time.Time) {
	for i, b := range o.spent {
		b.recycle()
		o.spent[i] = nil
	}
	o.spent, s.leaves = o.spent[:0], s.leaves[:0]
	f, end, due := o.nextFlow(now)
	if f == nil {
		return h, 0, due
	}
	o.pacer.follow(now, s.credential.Allowance())
	most, room, due := o.pacer.allow(now, int(min(end-f.sent, pla.MaxLeaves)))
	if most == 0 {
		if !due.IsZero() {
			o.notify(errSlowed)
		}
		return h, 0, due
	}
	var size int
	s.leaves, size = f.collect(s.leaves, end, most, room)
	o.pacer.spend(now, len(s.leaves), size)
	if f.sent == f.decided {
		flags = wire.FlagResume
	}
	o.unhurried = !o.hurry && size < smallBurst && o.pending.events < pla.MaxLeaves
	if o.unhurried {
		flags |= wire.FlagUnhurried
	}
	h = pla.Header{
		Kind: pla.KindEvents, Type: f.eventType, Stream: f.stream.id, First: f.sent - f.stream.first,
		Time: f.stream.clock(now), Expiry: f.stream.expiry,
	}
	o.inFlight = append(o.inFlight, flight{f, f.epoch, f.sent, f.sent + uint64(len(s.leaves)), now})
	f.sent += uint64(len(s.leaves))
	o.rotate()
	return h, flags, time.Time{}
}

// expectAcks notes that somebody waits for an ack, until nothing is pending.
func (o *outflow) expectAcks() {
	o.hurry = true
	if o.unhurried {
		chore.Nudge(o.wake)
	}
}

// nextFlow brings a flow that can send to the front of o.active, and returns it
// with the position that it can send up to. If none can, it returns when one might.
func (o *outflow) nextFlow(now time.Time) (_ *flow, end uint64, due time.Time) {
	for turns := len(o.active); turns > 0 && o.err == nil; turns-- {
		f := o.active[0]
		if f.sent < f.total {
			ready, err := o.claims.advertised(now, f.eventType)
			if end := f.sendable(now); ready && end > f.sent {
				return f, end, time.Time{}
			}
			if now.Before(f.notBefore) {
				due = earlier(due, f.notBefore)
			}
			if err != nil {
				o.abandon(f, err)
			}
		}
		o.rotate()
	}
	return nil, 0, due
}

// rotate moves the first active flow to the back, or out if it has nothing unsent.
func (o *outflow) rotate() {
	f, last := o.active[0], len(o.active)-1
	if last == 0 {
		o.active = o.active[:0] // keeps the room, where slicing from 1 would lose it
	} else {
		o.active = o.active[1:]
	}
	f.active = f.sent < f.total
	if f.active {
		o.active = append(o.active, f)
	}
}

// decide answers a flow's events up to the position end: with err, or as admitted.
func (o *outflow) decide(f *flow, end uint64, err error) {
	for f.decided < end {
		b := f.batches[0]
		from, to := int(f.decided-b.first), int(min(end-b.first, uint64(b.count)))
		if err != nil {
			o.fail(b, from, to, err)
		}
		b.decided.Store(int32(to))
		b.changed.raise()
		f.decided += uint64(to - from)
		if to == b.count {
			o.pending.events -= b.count
			o.pending.bytes -= len(b.events.data)
			o.hurry = o.hurry && o.pending.events > 0
			o.room.raise()
			o.spent, b.events = append(o.spent, b.events), nil
			f.batches = append(f.batches[:0], f.batches[1:]...)
		}
	}
	f.sent = max(f.sent, f.decided)
}

func (o *outflow) fail(b *batch, from, to int, err error) {
	if b.errs.Load() == nil {
		b.errs.Store(new([batchEvents]error))
	}
	for i := from; i < to; i++ {
		b.errs.Load()[i] = err
	}
	if o.failure == nil {
		o.failure = err
	}
}

// abandon fails all of a flow's events.
func (o *outflow) abandon(f *flow, why error) {
	o.giveUpSent(f, why)
	o.decide(f, f.total, why)
}

// giveUpSent fails the events that the relay may or may not have admitted.
func (o *outflow) giveUpSent(f *flow, why error) {
	if end := max(f.sent, f.doubt); end > f.decided {
		o.decide(f, end, fmt.Errorf("%w (%w)", why, ErrOutcomeUnknown))
		f.rewind()
	}
}

func (o *outflow) lastReceipts() (last []Receipt) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, f := range o.flows {
		if n := len(f.batches); n > 0 {
			last = append(last, Receipt{batch: f.batches[n-1], index: f.batches[n-1].count - 1})
		}
	}
	return last
}

func (o *outflow) takeFailure() (err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	err, o.failure = o.failure, nil
	return err
}
