package mqtt

import (
	"context"
	"slices"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/durable"
	"github.com/weir-relay/weir/relay/internal/mqtt/packet"
	"github.com/weir-relay/weir/relay/internal/mqtt/sessions"
)

// This file answers a client's messages, and takes each of its QoS 2 messages only once.
//
// A stored session notes the number of such a message before it is signed. If the relay dies before the
// ack and the client sends the message again, the logs then tell whether it was stored.

const (
	// maxReceived bounds the QoS 2 messages that a client has yet to release, which version 3.1.1 does not.
	maxReceived = 16384
	// storeTime is longer than a message takes from the note of its number to its log.
	storeTime = 2 * time.Minute
)

// An answer is the acks for some messages, which wait for those to be stored.
type answer struct {
	acks    []byte
	settled int      // QoS 1 messages, which then no longer count as in flight
	exact   []uint16 // QoS 2 messages that are then received
	ends    *wire.Refusal
}

// A receipt is a QoS 2 message of the client's that it has yet to release.
type receipt struct {
	signed sessions.Signed
	state  receiptState
}

type receiptState uint8

const (
	receiptSigned   receiptState = iota // the gate has yet to take it
	receiptAdmitted                     // on this connection
	receiptStored
	receiptDoubtful // an earlier connection has ended before it knew
)

var errUnreleased = wire.Refuse(wire.TooLarge, "the client leaves more than %d QoS 2 messages unreleased; have it keep fewer in flight", maxReceived)

// untilRepeat cuts the queue before the first QoS 2 message that has been taken before.
func (c *client) untilRepeat(queue []request) []request {
	if queue[0].how.QoS != 2 {
		return queue
	}
	c.resolveDoubts()
	c.mu.Lock()
	defer c.mu.Unlock()
	queue = queue[:min(len(queue), maxExact)]
	for i := range queue {
		if r := c.received[queue[i].id]; r != nil && r.state != receiptSigned {
			return queue[:i]
		}
	}
	return queue
}

// resolveDoubts looks in the logs for the messages that an earlier connection has signed.
func (c *client) resolveDoubts() {
	doubts := c.doubts
	if len(doubts) == 0 {
		return
	}
	c.doubts = nil
	from, until := doubts[0].At, doubts[0].At
	for _, d := range doubts {
		from, until = min(from, d.At), max(until, d.At+int64(storeTime))
	}
	stored := map[uint16]bool{}
	ctx, cancel := context.WithTimeout(c.patience, time.Minute)
	defer cancel()
	err := c.server.Journal.Search(ctx, from, until, [32]byte(c.Credential().Key()), func(stream pla.StreamID, seq uint64) {
		if i := slices.IndexFunc(doubts, func(d sessions.Signed) bool { return d.Stream == stream && d.Seq == seq }); i >= 0 {
			stored[doubts[i].ID] = true
		}
	})
	if err != nil {
		c.server.Log.Error("cannot read stored events", "error", err)
		c.fail(durable.ErrUnreadable)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range doubts {
		if r := c.received[d.ID]; r != nil && stored[d.ID] {
			r.state = receiptStored
		} else {
			delete(c.received, d.ID)
		}
	}
}

func (c *client) signing(run []request, stream pla.StreamID, first uint64) *wire.Refusal {
	if failure := c.failure.Load(); failure != nil || run[0].how.QoS != 2 || run[0].silent {
		return failure
	}
	now := time.Now().UnixNano()
	c.mu.Lock()
	if c.received == nil {
		c.received = map[uint16]*receipt{}
	}
	for i := range run {
		c.received[run[i].id] = &receipt{signed: sessions.Signed{ID: run[i].id, Stream: stream, Seq: first + uint64(i), At: now}}
	}
	full := len(c.received) > maxReceived
	c.mu.Unlock()
	if full {
		c.peer.Report(errUnreleased)
		return errUnreleased
	}
	if !c.persistent {
		return nil
	}
	return c.save()
}

func (c *client) decided(run []request) {
	var a answer
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range run {
		r := &run[i]
		if r.how.Clear {
			c.joinClearing(r)
		}
		switch {
		case r.silent, r.repeat && c.received[r.id] == nil: // the earlier one has been released, or refused
		case r.how.QoS == 0:
			if r.refused() {
				c.tellRefused(r)
			}
		case r.refused() && !c.dialect.Five: // which can only close the connection in place of an ack
			a.ends = r.refusal
			c.forget(r)
		default:
			c.appendAck(&a, r)
		}
	}
	c.answers = append(c.answers, a)
}

// joinClearing gives an empty retained message the refusal of its deletion. If that is stored, the
// message has done its work, although a schema may keep it from subscribers. It needs c.mu.
func (c *client) joinClearing(r *request) {
	switch {
	case r.silent:
		c.uncleared = r.refusal
	case r.event == nil:
	case c.uncleared != nil, r.refused() && r.refusal.Reason == wire.Schema:
		r.refusal = c.uncleared
	}
}

// appendAck needs c.mu.
func (c *client) appendAck(a *answer, r *request) {
	kind, code := v5.PUBACK, r.code
	if r.refused() && code == 0 {
		code = packet.Code(v5.PUBACK, r.refusal)
	}
	switch received := c.received[r.id]; {
	case r.how.QoS == 1:
		a.settled++
	case r.refused():
		kind = v5.PUBREC
		c.forget(r)
	default:
		kind, a.exact = v5.PUBREC, append(a.exact, r.id)
		if received != nil && received.state == receiptSigned {
			received.state = receiptAdmitted
		}
	}
	a.acks = c.dialect.AppendAck(a.acks, kind, r.id, code, r.refusal)
}

// forget frees the id of a message that is refused. It needs c.mu.
func (c *client) forget(r *request) {
	if r.how.QoS == 2 {
		delete(c.received, r.id)
		delete(c.unreleased, r.id)
	}
}

// SendAck sends the oldest answer, whose messages are now stored.
func (c *client) SendAck(wire.Ack, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.answers[0]
	c.answers = slices.Delete(c.answers, 0, 1)
	c.unacknowledged = max(0, c.unacknowledged-a.settled)
	for _, id := range a.exact {
		if r := c.received[id]; r != nil {
			r.state = receiptStored
		}
	}
	if len(a.acks) > 0 {
		c.Out.Control(a.acks)
	}
	if a.ends != nil {
		c.End(a.ends)
	}
}

// release takes a PUBREL. The client may use the id again after the answer, so the store must have forgotten it by then.
func (c *client) release(id uint16) (known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var code byte
	known = c.received[id] != nil
	if !known {
		code = packetIDNotFound
	}
	delete(c.received, id)
	delete(c.unreleased, id)
	if pubcomp := c.dialect.AppendAck(nil, v5.PUBCOMP, id, code, nil); known || c.saver {
		c.sendOnceSaved(pubcomp)
	} else {
		c.Out.Control(pubcomp)
	}
	return known
}

const packetIDNotFound = 0x92
