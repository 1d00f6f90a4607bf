package client

import (
	"context"
	"io"
	"net"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A connection has passed the opening exchange with a relay.
type connection struct {
	address string
	raw     net.Conn
	conn    *wire.Conn
	expired time.Time // when the receiver last gave up on old events
	*home.Greeting
}

// serve uses a connection until it fails or ctx ends, and returns why.
func (c *Client) serve(ctx context.Context, l *connection) *Refusal {
	c.sendQueue.connected(time.Now(), l.Credit)
	c.registrations.connected()
	c.signers.forget() // the relay sends them again, and the roots may have changed
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.receive(l) })
	group.Go(func() error { return c.keepAlive(ctx, l) })
	group.Go(func() error { return c.keepEnrolled(ctx) })
	group.Go(func() error {
		// The receiver has the last word: it may yet read why the relay stopped listening.
		if c.send(ctx, l) != nil {
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
				l.raw.Close()
			}
		}
		return nil
	})
	<-ctx.Done()
	l.raw.Close()
	return c.failure("lost", l.address, group.Wait())
}

// receive never waits for the application, so that acks and keepalives get through.
func (c *Client) receive(l *connection) error {
	for {
		kind, body, err := wire.ReadFrame(l.conn, wire.MaxBody)
		if err == nil {
			err = c.handle(time.Now(), l, kind, body)
		}
		if err != nil {
			return err
		}
	}
}

func (c *Client) handle(now time.Time, l *connection, kind wire.Kind, body []byte) error {
	kind, mark, body := wire.CutMark(kind, body)
	switch kind {
	case wire.KindDeliver:
		return c.deliver(now, mark, body)
	case wire.KindStored:
		return c.deliverStored(now, mark, body)
	case wire.KindJob:
		return c.receiveJob(now, body)
	case wire.KindNews:
		return c.receiveNews(body)
	case wire.KindAck:
		ack, err := wire.ParseAck(body)
		if err != nil {
			return err
		}
		if ack.Stop == nil {
			c.lastRefusal.Store(nil)
		}
		return c.sendQueue.acknowledged(now, &ack)
	case wire.KindReplied:
		return c.requests.arrive(now, body)
	case wire.KindReplyResult:
		return c.replies.answered(body)
	case wire.KindResult:
		result, err := wire.ParseMessage[wire.Result](body)
		if err == nil {
			c.lastRefusal.Store(nil)
			c.registrations.answered(now, result)
		}
		return err
	case wire.KindGap:
		gap, err := wire.ParseMessage[wire.Gap](body)
		if err == nil {
			c.registrations.reportGap(gap)
		}
		return err
	case wire.KindCaughtUp:
		if len(body) == len(pla.StreamID{}) {
			c.registrations.caughtUp(pla.StreamID(body))
		}
		return nil
	case wire.KindHint:
		return c.takeHint(body)
	case wire.KindEnded:
		if len(body) == len(pla.StreamID{}) {
			c.registrations.inbox(pla.StreamID(body)).end(io.EOF)
		}
		return nil
	case wire.KindCredential:
		c.signers.learn(string(body))
		return nil
	case wire.KindRenewed:
		err := c.self.Learn(l.Greeting, kind, body)
		async.Wake(c.wake) // the allowance may be higher
		return err
	case wire.KindTrust:
		before := c.self.Statements()
		err := c.self.Learn(l.Greeting, kind, body)
		if !slices.Equal(before, c.self.Statements()) {
			c.signers.forget()
		}
		return err
	case wire.KindPong:
		// Expiry waits for the relay's word, since acks may lie unread after a pause. It looks
		// at every type, so not each of the pongs that only fetch acks is worth it.
		if now.Sub(l.expired) >= l.Keepalive/2 {
			l.expired = now
			c.sendQueue.expire(now)
		}
		c.echoes.answered(l, body)
		c.pingEnded.Notify()
		return nil
	case wire.KindClose:
		return wire.ParseClose(body)
	default:
		if kind.Optional() {
			return nil
		}
		return wire.Unexpected(kind)
	}
}

func (c *Client) deliver(now time.Time, mark wire.Mark, body []byte) error {
	var subject pla.StreamID
	if len(body) < len(subject) {
		return wire.Unexpected(wire.KindDeliver)
	}
	packet := body[copy(subject[:], body):]
	credential, events, err := pla.Peek(packet)
	if err != nil {
		return wire.RefusePacket(err)
	}
	if in := c.registrations.inbox(subject); in != nil {
		in.add(arrival{packet: packet, signer: c.signers.find(now, credential), mark: mark, at: now, live: true}, events)
	}
	return nil
}

// send signs and writes whatever is due, control frames first.
func (c *Client) send(ctx context.Context, l *connection) error {
	s := sender{signer: pla.NewSigner(c.cfg.Identity.Key), relay: l.Relay.ID(), marks: l.Marks, replies: l.Replies}
	s.atomic, s.current, s.groups = l.Atomic, l.Current, l.Groups
	timer := time.NewTimer(0)
	defer timer.Stop()
	var armed time.Time // when the timer fires
	for {
		now := time.Now()
		s.credential = c.self.Credential()
		s.out = c.signers.appendWants(s.out[:0])
		s.out = c.echoes.appendPing(s.out)
		if c.pingDue.Swap(false) {
			s.out = wire.AppendFrame(c.registrations.appendHintWants(s.out), wire.KindPing)
		}
		c.replies.send(now, &s)
		due := async.Earlier(c.registrations.send(now, &s), c.sendQueue.send(now, &s))
		if len(s.out) > 0 {
			s.out = c.requests.appendDone(s.out)
			if _, err := l.conn.Write(s.out); err != nil {
				return err
			}
			continue
		}
		if !due.IsZero() && !due.Equal(armed) {
			timer.Reset(due.Sub(now))
			armed = due
		}
		select {
		case <-ctx.Done():
			return nil
		case <-c.wake:
		case <-timer.C:
			armed = time.Time{}
		}
	}
}

// A sender collects the frames of one write.
type sender struct {
	signer     *pla.Signer
	credential *identity.Credential
	relay      identity.ID
	marks      bool // the relay knows marks; one that does not marks nothing
	atomic     bool // it keeps atomic batches whole
	current    bool // it knows current values and deletions
	replies    bool // it passes on replies
	groups     bool // it has worker groups
	leaves     [][]byte
	out        []byte
}

// sign adds a frame whose body is prefix, then a packet of s.leaves.
func (s *sender) sign(kind wire.Kind, prefix []byte, h pla.Header) {
	h.Credential, h.Ingress = s.credential.Hash(), s.relay
	start := len(s.out)
	out, err := s.signer.Sign(append(wire.Begin(s.out, kind), prefix...), h, s.leaves)
	if err != nil {
		panic("weir client: types and sizes are checked before signing, yet: " + err.Error())
	}
	s.out = wire.End(out, start)
}
