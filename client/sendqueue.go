package client

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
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

// A sendQueue holds events from Send until they have an answer.
type sendQueue struct {
	registrations *registrations
	requests      *requestTable
	wake          chan struct{}
	notify        func(*Refusal)

	mu          sync.Mutex
	flows       map[string]*flow
	active      []*flow      // those that may have unsent events, in turn
	inFlight    []sentPacket // oldest first; each gets one ack
	pacer       pacer
	pending     struct{ events, bytes int }
	room        async.Broadcast
	toRecycle   []*eventBuffer // the sender recycles these, since it may be reading them
	ackAwaited  bool           // somebody waits for an ack, so none is to be held back
	ackDeferred bool           // the relay may be holding back the last packet's ack
	failures    failures
	drained     async.Broadcast // nothing is in flight
	err         error           // why no more events are taken
	stopped     bool            // nor are any sent
}

// A sentPacket is a packet that awaits its ack.
type sentPacket struct {
	flow       *flow
	epoch      int
	first, end uint64 // positions in the flow
	at         time.Time
}

func newSendQueue(rs *registrations, wake chan struct{}, notify func(*Refusal)) *sendQueue {
	return &sendQueue{registrations: rs, requests: newRequestTable(), wake: wake, notify: notify, flows: map[string]*flow{}}
}

// add queues an event or an atomic batch, or returns a channel that closes when there may be room.
func (q *sendQueue) add(eventType string, as form, events []event.Event, awaited bool) (_ Receipt, full <-chan struct{}, _ error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.addTo(eventType, eventType, as, events, awaited)
}

// addTo is add for the flow with a name. It needs q.mu.
func (q *sendQueue) addTo(name, eventType string, as form, events []event.Event, awaited bool) (_ Receipt, full <-chan struct{}, _ error) {
	if q.err != nil {
		return Receipt{}, nil, q.err
	}
	if q.pending.events >= maxPending || q.pending.bytes >= maxPendingBytes {
		q.expectAcks()
		return Receipt{}, q.room.Next(), nil
	}
	f := q.flows[name]
	if f == nil {
		if err := event.CheckType(eventType); err != nil {
			return Receipt{}, nil, err
		}
		f = &flow{eventType: eventType, requests: name != eventType}
		q.flows[name] = f
	}
	q.ackAwaited = q.ackAwaited || awaited
	q.pending.events += len(events)
	q.pending.bytes += sizeOf(events)
	q.activate(f)
	return f.add(as, events), nil, nil
}

func (q *sendQueue) activate(f *flow) {
	if !f.active {
		f.active = true
		q.active = append(q.active, f)
		async.Wake(q.wake)
	}
}

// send signs one packet if it can, and else returns when to call it again.
func (q *sendQueue) send(now time.Time, s *sender) (due time.Time) {
	q.mu.Lock()
	h, flags, due := q.plan(now, s)
	if len(s.leaves) == 0 && q.ackDeferred && (q.ackAwaited || len(q.active) > 0) {
		q.ackDeferred = false
		s.out = wire.AppendFrame(s.out, wire.KindPing) // the pong brings the acks with it
	}
	q.mu.Unlock()
	if len(s.leaves) > 0 {
		// Hashing and signing happen outside the lock, while Send queues the next burst.
		s.sign(wire.KindPublish, []byte{flags}, h)
	}
	return due
}

// plan puts the events of the next packet in s.leaves, and counts them as sent.
func (q *sendQueue) plan(now time.Time, s *sender) (h pla.Header, flags byte, due time.Time) {
	for i, b := range q.toRecycle {
		b.recycle()
		q.toRecycle[i] = nil
	}
	q.toRecycle, s.leaves = q.toRecycle[:0], s.leaves[:0]
	f, end, due := q.nextFlow(now, s)
	if f == nil {
		return h, 0, due
	}
	q.pacer.follow(now, s.credential.Allowance())
	var most, room int
	next := f.unsent()[0]
	if next.atomic {
		most, due = q.pacer.allowAll(now, next.count, len(next.events.data))
	} else {
		most, room, due = q.pacer.allow(now, int(min(end-f.sent, pla.MaxLeaves)))
	}
	if most == 0 {
		if !due.IsZero() {
			q.notify(errSlowed)
		}
		return h, 0, due
	}
	var size int
	s.leaves, size = f.collect(s.leaves, end, most, room)
	q.pacer.spend(now, len(s.leaves), size)
	if f.sent == f.decided {
		flags = wire.FlagResume
	}
	q.ackDeferred = !q.ackAwaited && size < smallBurst && q.pending.events < pla.MaxLeaves
	if q.ackDeferred {
		flags |= wire.FlagUnhurried
	}
	h = pla.Header{
		Kind: pla.KindEvents, Type: f.eventType, Stream: f.stream.id, First: f.sent - f.stream.first,
		Time: f.stream.Time(now), Expiry: f.stream.Expiry(),
	}
	if next.atomic {
		flags |= wire.FlagAtomic
	}
	if next.deletion {
		h.Kind = pla.KindDeletion
	}
	if f.requests {
		q.requests.number(now, f, h, s)
	}
	q.inFlight = append(q.inFlight, sentPacket{f, f.epoch, f.sent, f.sent + uint64(len(s.leaves)), now})
	f.sent += uint64(len(s.leaves))
	q.rotate()
	return h, flags, time.Time{}
}

// expectAcks notes that somebody waits for an ack, until nothing is pending.
func (q *sendQueue) expectAcks() {
	q.ackAwaited = true
	if q.ackDeferred {
		async.Wake(q.wake)
	}
}

// nextFlow brings a flow that can send to the front of q.active, and returns it
// with the position that it can send up to. If none can, it returns when one might.
func (q *sendQueue) nextFlow(now time.Time, s *sender) (_ *flow, end uint64, due time.Time) {
	for turns := len(q.active); turns > 0 && !q.stopped; turns-- {
		f := q.active[0]
		if q.failUnsendable(f, s) {
			ready, err := q.registrations.advertised(now, s.credential, f.eventType)
			if errors.Is(err, errUngranted) {
				ready, err = f.sent == f.decided, nil // a packet behind a refused one would be sent, and counted, twice
			}
			if end := f.sendable(now); ready && end > f.sent {
				return f, end, time.Time{}
			}
			if now.Before(f.notBefore) {
				due = async.Earlier(due, f.notBefore)
			}
			if err != nil {
				q.abandon(f, err)
			}
		}
		q.rotate()
	}
	return nil, 0, due
}

// rotate moves the first active flow to the back, or out if it has nothing unsent.
func (q *sendQueue) rotate() {
	f, last := q.active[0], len(q.active)-1
	if last == 0 {
		q.active = q.active[:0] // keeps the room, where slicing from 1 would lose it
	} else {
		q.active = q.active[1:]
	}
	f.active = f.sent < f.total
	if f.active {
		q.active = append(q.active, f)
	}
}

// decide answers a flow's events up to the position end: with err, which may be a hold, or as admitted.
func (q *sendQueue) decide(f *flow, end uint64, err error) {
	for f.decided < end {
		b := f.batches[0]
		from, to := int(f.decided-b.first), int(min(end-b.first, uint64(b.count)))
		if err != nil {
			q.record(b, from, to, err)
		}
		b.decided.Store(int32(to))
		b.changed.Notify()
		f.decided += uint64(to - from)
		if to == b.count {
			q.pending.events -= b.count
			q.pending.bytes -= len(b.events.data)
			q.ackAwaited = q.ackAwaited && q.pending.events > 0
			q.room.Notify()
			q.toRecycle, b.events = append(q.toRecycle, b.events), nil
			f.batches = append(f.batches[:0], f.batches[1:]...)
		}
	}
	f.sent = max(f.sent, f.decided)
}

func (q *sendQueue) record(b *batch, from, to int, err error) {
	if b.errs.Load() == nil {
		room := batchEvents
		if b.closed {
			room = b.count
		}
		b.errs.Store(new(make([]outcome, room)))
	}
	errs := *b.errs.Load()
	for i := from; i < to; i++ {
		if isHold(err) {
			errs[i].err = err
		} else {
			errs[i] = q.failures.add(err)
		}
	}
}

// abandon fails all of a flow's events.
func (q *sendQueue) abandon(f *flow, why error) {
	q.giveUpSent(f, why)
	q.decide(f, f.total, why)
}

// giveUpSent fails the events that the relay may or may not have admitted.
func (q *sendQueue) giveUpSent(f *flow, why error) {
	if end := max(f.sent, f.maybeAdmitted); end > f.decided {
		q.decide(f, end, fmt.Errorf("%w (%w)", why, ErrOutcomeUnknown))
		f.rewind()
	}
}

func (q *sendQueue) lastReceipts() (last []Receipt) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, f := range q.flows {
		if n := len(f.batches); n > 0 {
			last = append(last, Receipt{batch: f.batches[n-1], index: f.batches[n-1].count - 1})
		}
	}
	return last
}
