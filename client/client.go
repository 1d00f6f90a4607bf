// Package client publishes and subscribes through a weir relay.
//
// A Client signs what it publishes, in bursts of whatever has queued, and stays
// within its credential's allowance and the relay's credit. It reconnects by
// itself, resends what was not acknowledged, and has its credential renewed. It
// trusts no relay: it checks the signature, credential, grant, age, uniqueness and
// filter of every event that it delivers.
package client

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	firstBackoff = 125 * time.Millisecond
	maxBackoff   = 3750 * time.Millisecond
)

// Config says who a client is and where its relay is.
type Config struct {
	// Home is a folder made by `weir init` or `weir issue`. Empty means
	// $WEIR_HOME, or else ~/.weir. Its key opens as it does for the weir command.
	// Renewed credentials, revocations and trusted roots are saved there.
	Home string
	// Identity, if set, is used in place of the one in Home. Without a Home, nothing
	// is saved and Relay is required.
	Identity *identity.Identity
	// OIDC, if set, has the client enrol with a token, in place of using a home.
	OIDC *OIDC
	// Relay is a host and port. Empty means $WEIR_RELAY, or else the home's. Several,
	// joined by commas, are tried in turn whenever the one in use cannot be reached or has frozen.
	Relay string

	// Dial, if set, opens the connection under TLS, as [net.Dialer.DialContext] does.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Notify, if set, is called with each temporary [*Refusal] that the client
	// waits out, and with nil each time it is connected with all its subscriptions
	// in force. It must be quick and safe for concurrent use, and must not call the
	// client.
	Notify func(error)
	// Hint, if set, is called at most once for each subscription, with the relay's sentence on why
	// it has matched nothing, if that is an attribute which is absent or of another type. Closing such
	// a subscription then waits up to a second for it. The rules for Notify apply.
	Hint func(message string)
	// Quota, if set, is for a program with many clients. It bounds the unread live events of all
	// of them together, and has each read less far ahead in a log.
	Quota Quota
}

// A Quota is memory that clients share. It must be safe for concurrent use.
//
// It is part of weir's implementation, and may change in any release.
type Quota interface {
	// Allows reports whether one subscription may hold this many bytes.
	Allows(size int64) bool
	// Charge counts bytes as held, or takes them off if they are negative.
	Charge(bytes int64)
}

// A Client is safe for concurrent use.
type Client struct {
	cfg           Config
	dialer        wire.Dialer
	self          *home.Client
	wake          chan struct{} // tells the sender that there may be work
	registrations *registrations
	sendQueue     *sendQueue
	signers       *signers
	requests      *requestTable
	replies       replyQueue

	// These belong to whoever connects, and then to keepAlive.
	relays     []string // the one in use first
	leftSilent bool     // the last connection was given up for its silence

	echoes    echoes
	pingDue   atomic.Bool
	pingEnded async.Broadcast // by a pong, or the loss of the connection

	lastRefusal atomic.Pointer[Refusal] // what has been waited out since the last progress
	offline     atomic.Pointer[Refusal] // why there is no connection
	stop        context.CancelFunc      // nil until Dial has succeeded
	done        chan struct{}           // closes when run returns
}

// Dial connects to a relay. It waits out temporary refusals and an unreachable
// relay until ctx ends; after Dial returns, ctx no longer matters.
func Dial(ctx context.Context, cfg Config) (*Client, error) {
	if cfg.OIDC != nil && cfg.Identity == nil {
		if err := cfg.enrolFirst(ctx); err != nil {
			return nil, err
		}
	}
	self, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	c := &Client{cfg: cfg, relays: home.SplitAddresses(cfg.Relay), self: self, wake: make(chan struct{}, 1), done: make(chan struct{})}
	if c.dialer.TLS, err = cfg.Identity.TLSConfig(); err != nil {
		return nil, err
	}
	c.dialer.Dial, self.Hints = cfg.Dial, cfg.Hint != nil
	c.registrations = newRegistrations(c.wake, c.notify)
	c.sendQueue = newSendQueue(c.registrations, c.wake, c.notify)
	c.requests = c.sendQueue.requests
	c.signers = newSigners(self, c.wake)
	first, err := c.redial(ctx, &async.Backoff{First: firstBackoff, Max: maxBackoff})
	if err != nil {
		return nil, err
	}
	ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	go c.run(ctx, first)
	return c, nil
}

func (cfg *Config) resolve() (_ *home.Client, err error) {
	var h *home.Home
	if cfg.Identity == nil || cfg.Home != "" {
		if h, err = home.Open(cfg.Home, home.Lock{}); err != nil {
			return nil, err
		}
		cfg.Relay = cmp.Or(cfg.Relay, os.Getenv("WEIR_RELAY"), h.RelayAddress())
	}
	if cfg.Identity == nil {
		if cfg.Identity, err = h.Identity(); err != nil {
			return nil, err
		}
	}
	for _, address := range home.SplitAddresses(cfg.Relay) {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, fmt.Errorf("the relay's address %q is not HOST:PORT; write it like 127.0.0.1:7460", address)
		}
	}
	if cfg.Dial == nil {
		cfg.Dial = new(net.Dialer).DialContext
	}
	return home.NewClient(cfg.Identity, h)
}

// Credential returns the client's credential, which the relay renews before it expires.
func (c *Client) Credential() *identity.Credential { return c.self.Credential() }

// Err returns nil while the client is connected, and else why it is not: a temporary
// [*Refusal] while it reconnects, a permanent one once it has given up, or [ErrClosed].
func (c *Client) Err() error {
	select {
	case <-c.done:
		return c.registrations.err // it no longer changes
	default:
	}
	if r := c.offline.Load(); r != nil {
		return r
	}
	return nil
}

// run keeps a connection up until the client is closed or refused for good.
func (c *Client) run(ctx context.Context, l *connection) {
	defer close(c.done)
	var err error
	for err == nil {
		began := time.Now()
		cause := c.serve(ctx, l)
		c.offline.Store(cause)
		c.pingEnded.Notify()
		err = cause
		if !cause.Temporary && !c.enrolmentMayHelp(cause) {
			break
		}
		c.sendQueue.disconnected()
		c.replies.disconnected()
		if ctx.Err() != nil {
			break
		}
		c.requests.disconnected()
		c.registrations.disconnected(cause)
		c.notify(cause)
		backoff := async.Backoff{First: firstBackoff, Max: maxBackoff}
		if time.Since(began) < time.Second {
			backoff.First = time.Second // a relay that drops us at once is not worth hurrying to
		}
		if !backoff.Wait(ctx, 0) {
			break
		}
		l, err = c.redial(ctx, &backoff)
	}
	if ctx.Err() != nil {
		err = ErrClosed
	}
	c.sendQueue.end(err)
	c.requests.end(err)
	c.registrations.end(err)
}

// redial tries to connect until it succeeds, is refused for good, or ctx ends.
func (c *Client) redial(ctx context.Context, backoff *async.Backoff) (*connection, error) {
	for {
		l, refusal := c.connect(ctx)
		c.offline.Store(refusal)
		switch {
		case refusal == nil:
			c.requests.supported.Store(l.Replies)
			return l, nil
		case !refusal.Temporary:
			return nil, refusal
		case ctx.Err() == nil || c.lastRefusal.Load() == nil:
			c.notify(refusal)
		}
		c.sendQueue.expire(time.Now())
		if !backoff.Wait(ctx, refusal.retry) {
			return nil, c.interrupted(ctx)
		}
	}
}

func (c *Client) notify(r *Refusal) {
	c.lastRefusal.Store(r)
	switch {
	case c.cfg.Notify == nil:
	case r == nil:
		c.cfg.Notify(nil)
	default:
		c.cfg.Notify(r)
	}
}

// interrupted is the error of a wait that ctx ended, with what was in the way.
func (c *Client) interrupted(ctx context.Context) error {
	if r := c.lastRefusal.Load(); r != nil {
		return fmt.Errorf("%w (%w)", r, ctx.Err())
	}
	return ctx.Err()
}
