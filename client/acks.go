package client

import (
	"time"

	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/internal/wire"
)

// This file is what happens to an outflow: acks, outages, expiry and its end.

var errStreamExpired = refusalOf(wire.Defer(wire.Unavailable, 0, "the relay did not answer while the event could still be resent; check whether it arrived before sending it again"))

func (o *outflow) acknowledged(now time.Time, ack *wire.Ack) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.inFlight) == 0 {
		return wire.Unexpected(wire.KindAck)
	}
	packet := o.inFlight[0]
	f := packet.flow
	if packet.epoch == f.epoch {
		if err := o.settle(now, packet, ack); err != nil {
			return err
		}
	}
	if len(o.inFlight) == 1 {
		o.inFlight = o.inFlight[:0]
		o.noteQuiet()
	} else {
		o.inFlight = o.inFlight[1:]
	}
	o.pacer.grant(now, ack.Credit)
	if len(o.active) > 0 {
		chore.Nudge(o.wake)
	}
	return nil
}

func (o *outflow) settle(now time.Time, packet flight, ack *wire.Ack) error {
	f := packet.flow
	position := func(seq uint64) uint64 { return f.stream.first + seq }
	end := position(ack.Next)
	if ack.Stream != f.stream.id || end < packet.first || end > packet.end || (end < packet.end) != (ack.Stop != nil) {
		return wire.Unexpected(wire.KindAck)
	}
	for _, x := range ack.Refused {
		o.decide(f, min(end, position(x.Seq)), nil)
		o.decide(f, min(end, position(x.Seq+x.Count)), refusalOf(x.Refusal))
	}
	o.decide(f, end, nil)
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
		o.notify(r)
	} else {
		o.giveUpSent(f, r)
		o.decide(f, packet.end, r)
	}
	o.activate(f)
	return nil
}

func (o *outflow) connected(now time.Time, credit wire.Credit) {
	o.expire(now)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pacer.restart(now, credit)
}

func (o *outflow) disconnected() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, f := range o.flows {
		f.doubt = max(f.doubt, f.sent)
		f.rewind()
		o.activate(f)
	}
	o.inFlight = nil
	o.noteQuiet()
}

// expire gives up on events that can no longer be resent under their numbers, and
// forgets types that have gone quiet.
func (o *outflow) expire(now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for name, f := range o.flows {
		if !f.stream.expired(now) {
			continue
		}
		o.giveUpSent(f, errStreamExpired)
		if f.decided == f.total {
			delete(o.flows, name)
			o.claims.retire(name)
		}
	}
}

// quiesce stops the sending. The channel closes when nothing is in flight.
func (o *outflow) quiesce() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil {
		o.err = ErrClosed
	}
	o.expectAcks()
	quiet := o.quiet.next()
	o.noteQuiet()
	return quiet
}

func (o *outflow) noteQuiet() {
	if len(o.inFlight) == 0 {
		o.unhurried = false
		o.quiet.raise()
	}
}

func (o *outflow) end(why error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.err = why
	for _, f := range o.flows {
		o.abandon(f, why)
	}
	o.room.raise()
}
