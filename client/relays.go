package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

// This file is which relay a client uses: finding one that answers, and noticing when it stops.

const (
	handshakeTimeout = 15 * time.Second
	// failoverCheck is how often a client with several relays pings, and how long it waits for
	// an answer before it looks at the others.
	failoverCheck = 5 * time.Second
)

var (
	errSilent = errors.New("it has stopped answering")
	errFrozen = errors.New("it has stopped answering, and another answers")
)

// connect tries each relay once. It moves on only from one whose refusal another may not repeat.
func (c *Client) connect(ctx context.Context) (l *connection, refusal *Refusal) {
	if r := c.enrolIfExpired(ctx); r != nil {
		return nil, r
	}
	for untried := len(c.relays); untried > 0; untried-- {
		began := time.Now()
		a := c.reach(ctx, c.relays[:untried], handshakeTimeout)
		if !a.Reached {
			return nil, c.failure("cannot reach", c.relays[a.Index], a.Err)
		}
		c.passOver(a.Index)
		untried -= a.Index
		err := a.Err
		if err == nil {
			l, err = c.greet(ctx, a.Conn)
		}
		if err == nil {
			return l, nil
		}
		before := refusal
		refusal = c.failure("got no welcome from", c.relays[0], err)
		if delayed(refusal, began, time.Now()) { // this process was paused, and the clocks may agree
			refusal = c.failure("got no welcome from", c.relays[0], wire.ErrNoAnswer)
		}
		if !wire.TryAnother(wire.Reason(refusal.Reason), refusal.Temporary) || a.Err != nil {
			break
		}
		if before != nil && before.Temporary && !refusal.Temporary {
			refusal = before // that relay may yet renew
		}
		c.passOver(1)
	}
	return nil, refusal
}

func (c *Client) reach(ctx context.Context, addresses []string, within time.Duration) wire.Attempt {
	ctx, cancel := async.Timeout(ctx, within)
	defer cancel()
	return c.dialer.First(ctx, addresses)
}

// passOver moves the first n relays to the end.
func (c *Client) passOver(n int) { c.relays = slices.Concat(c.relays[n:], c.relays[:n]) }

func (c *Client) greet(ctx context.Context, conn *wire.Conn) (_ *connection, err error) {
	ctx, cancel := async.Timeout(ctx, handshakeTimeout)
	defer cancel()
	l := &connection{address: c.relays[0], raw: conn.NetConn(), conn: conn}
	stop := context.AfterFunc(ctx, func() { l.raw.Close() })
	l.Greeting, err = c.self.Greet(conn)
	if !stop() {
		err = wire.ErrNoAnswer
	}
	if err != nil {
		l.raw.Close()
		return nil, err
	}
	return l, nil
}

// failure makes an outage of any error that is not a refusal.
func (c *Client) failure(what, address string, err error) *Refusal {
	// Once the relay has been reached, garbage may be a passing fault on the way.
	return refusalOf(wire.Failure(what, address, err, c.stop != nil))
}

// keepAlive pings the relay until ctx ends or the relay is given up on.
func (c *Client) keepAlive(ctx context.Context, l *connection) error {
	// By default, silence is noticed within 25 seconds, which is before a command's timeout.
	period, patience := l.Keepalive, l.Keepalive*3/2
	if c.leftSilent {
		patience *= 2 // the line may be so slow that a ping waits behind one packet
	}
	if len(c.relays) > 1 {
		period = min(period, failoverCheck)
	}
	pings := time.NewTicker(period)
	defer pings.Stop()
	for c.leftSilent = false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-pings.C:
		}
		l.hasHeard()
		c.ping()
		if err := c.awaitLife(ctx, l, patience); err != nil {
			return err
		}
	}
}

// awaitLife waits for any byte. Meanwhile it gives way to another relay only if this one does not
// answer a new connection either, as it would if it were merely slow or were holding this client back.
func (c *Client) awaitLife(ctx context.Context, l *connection, patience time.Duration) error {
	waiting, cancel := async.Timeout(ctx, patience)
	defer cancel()
	for {
		var check <-chan time.Time
		if len(c.relays) > 1 {
			check = time.After(failoverCheck)
		}
		select {
		case <-l.conn.Heard():
			return nil
		case <-waiting.Done():
			if ctx.Err() != nil || l.hasHeard() {
				return nil
			}
			c.leftSilent = true
			c.passOver(1)
			return errSilent
		case <-check:
		}
		a := c.reach(waiting, c.relays, time.Duration(len(c.relays))*failoverCheck)
		if a.Err == nil {
			a.Conn.NetConn().Close()
		}
		if l.hasHeard() {
			return nil
		}
		if a.Err == nil && a.Index > 0 {
			c.passOver(a.Index)
			return errFrozen
		}
	}
}

// hasHeard reports whether anything has come since it was last asked. Any byte is a sign of
// life, since a frame can take long on a slow line.
func (l *connection) hasHeard() bool {
	select {
	case <-l.conn.Heard():
		return true
	default:
		return false
	}
}

func (c *Client) ping() {
	c.pingDue.Store(true)
	async.Wake(c.wake)
}

// Ping returns nil once the relay has answered, or else why the client has no connection. It tells
// a quiet relay from one whose failure has yet to be noticed.
func (c *Client) Ping(ctx context.Context) error {
	ended := c.pingEnded.Next()
	if err := c.Err(); err != nil {
		return err
	}
	c.ping()
	select {
	case <-ended:
		return c.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}
