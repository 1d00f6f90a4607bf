package client

import (
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

// This file is what happens to a sendQueue: acks, outages, expiry and its end.

var errStreamExpired = refusalOf(wire.Defer(wire.Unavailable, 0, "the relay did not answer while the event could still be resent; check whether it arrived before sending it again"))

func (q *sendQueue) acknowledged(now time.Time, ack *wire.Ack) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.inFlight) == 0 {
		return wire.Unexpected(wire.KindAck)
	}
	packet := q.inFlight[0]
	f := packet.flow
	if packet.epoch == f.epoch {
		if err := q.settle(now, packet, ack); err != nil {
			return err
		}
	}
	if len(q.inFlight) == 1 {
		q.inFlight = q.inFlight[:0]
		q.noteDrained()
	} else {
		q.inFlight = q.inFlight[1:]
	}
	q.pacer.grant(now, ack.Credit)
	if len(q.active) > 0 {
		async.Wake(q.wake)
	}
	return nil
}

func (q *sendQueue) settle(now time.Time, packet sentPacket, ack *wire.Ack) error {
	f := packet.flow
	position := func(seq uint64) uint64 { return f.stream.first + seq }
	end := position(ack.Next)
	if ack.Stream != f.stream.id || end < packet.first || end > packet.end || (end < packet.end) != (ack.Stop != nil) {
		return wire.Unexpected(wire.KindAck)
	}
	if len(ack.Refused) > 0 && len(f.batches) > 0 && f.batches[0].atomic {
		q.decide(f, end, refuseBatch(ack.Refused, packet.first-f.stream.first, f.batches[0].count))
	}
	for refused, held := ack.Refused, ack.Held; len(refused)+len(held) > 0; {
		var x wire.Exception
		var outcome error
		// Each list ascends, and events are decided in order.
		if len(held) == 0 || len(refused) > 0 && refused[0].Seq <= held[0].Seq {
			x, refused = refused[0], refused[1:]
			outcome = refusalOf(x.Refusal)
		} else {
			x, held = held[0], held[1:]
			outcome = &hold{refusalOf(x.Refusal).Message}
		}
		q.decide(f, min(end, position(x.Seq)), nil)
		q.decide(f, min(end, position(x.Seq+x.Count)), outcome)
	}
	q.decide(f, end, nil)
	if ack.Stop == nil {
		f.window *= 2
		if f.window > maxPending {
			f.window = 0
		}
		return nil
	}
	// The relay takes nothing of this stream until the stopped events come again.
	f.rewind()
	if r := refusalOf(ack.Stop); r.Temporary || delayed(r, packet.at, now) {
		f.notBefore, f.window = now.Add(retryAfter(r)), max(1, end-packet.first)
		q.notify(r)
	} else {
		q.giveUpSent(f, r)
		q.decide(f, packet.end, r)
	}
	q.activate(f)
	return nil
}

func (q *sendQueue) connected(now time.Time, credit wire.Credit) {
	q.expire(now)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pacer.restart(now, credit)
}

func (q *sendQueue) disconnected() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, f := range q.flows {
		f.maybeAdmitted = max(f.maybeAdmitted, f.sent)
		f.rewind()
		q.activate(f)
	}
	q.inFlight = nil
	q.noteDrained()
}

// expire gives up on events that can no longer be resent under their numbers, and
// forgets types that have gone quiet.
func (q *sendQueue) expire(now time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for name, f := range q.flows {
		if !f.stream.Expired(now) {
			continue
		}
		q.giveUpSent(f, errStreamExpired)
		if f.decided == f.total {
			delete(q.flows, name)
			q.registrations.retire(f.eventType)
		}
	}
}

func (q *sendQueue) refuseMore() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.err == nil {
		q.err = ErrClosed
	}
	q.room.Notify()
}

// quiesce stops the sending. The channel closes when nothing is in flight.
func (q *sendQueue) quiesce() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stopped = true
	q.expectAcks()
	drained := q.drained.Next()
	q.noteDrained()
	return drained
}

func (q *sendQueue) noteDrained() {
	if len(q.inFlight) == 0 {
		q.ackDeferred = false
		q.drained.Notify()
	}
}

func (q *sendQueue) end(why error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.err = why
	for _, f := range q.flows {
		q.abandon(f, why)
	}
	q.room.Notify()
}
