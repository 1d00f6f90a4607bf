// Package adminclient enrols with a relay, and makes the calls of package admin.
//
// It is part of weir's implementation, and its API may change in any release.
package adminclient

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// silenceTimeout is how long a relay may leave a connection silent.
const silenceTimeout = 30 * time.Second

// A Conn makes one call at a time. Every error of this package is a *wire.Refusal.
type Conn struct {
	address  string
	conn     *wire.Conn
	self     *home.Client
	greeting *home.Greeting
	key      ed25519.PrivateKey
	signer   *pla.Signer
}

type dialerKey struct{}

// WithDialer returns a context in which this package connects through dial.
func WithDialer(ctx context.Context, dial func(ctx context.Context, network, address string) (net.Conn, error)) context.Context {
	return context.WithValue(ctx, dialerKey{}, dial)
}

// connect also reports whether the other end hung up without a handshake.
func (c *Conn) connect(ctx context.Context, address string, id *identity.Identity, bypass ...string) (hungUp bool, _ error) {
	config, err := id.TLSConfig()
	if err != nil {
		return false, wire.Refuse(wire.Invalid, "%v", err)
	}
	config.NextProtos = append(config.NextProtos, bypass...)
	dial, ok := ctx.Value(dialerKey{}).(func(context.Context, string, string) (net.Conn, error))
	if !ok {
		dial = new(net.Dialer).DialContext
	}
	ctx, cancel := async.Timeout(ctx, silenceTimeout)
	defer cancel()
	addresses := home.SplitAddresses(address)
	a := wire.Dialer{Dial: dial, TLS: config}.First(ctx, addresses)
	switch {
	case !a.Reached:
		return false, wire.Failure("cannot reach", address, a.Err, false)
	case a.Err != nil:
		hungUp = errors.Is(a.Err, io.EOF) || errors.Is(a.Err, syscall.ECONNRESET)
		return hungUp, wire.Failure("got no answer from", addresses[a.Index], a.Err, false)
	}
	c.address, c.conn = addresses[a.Index], a.Conn
	return false, nil
}

// exchange runs talk until ctx ends, or the relay is silent for too long.
func (c *Conn) exchange(ctx context.Context, talk func() error) error {
	defer context.AfterFunc(ctx, c.Close)()
	err := c.conn.SetDeadline(time.Now().Add(silenceTimeout))
	if err == nil {
		err = talk()
	}
	if err == nil {
		return nil
	}
	return wire.Failure("got no answer from", c.address, err, false)
}

// Close ends the connection.
func (c *Conn) Close() { c.conn.NetConn().Close() }

// Dial tries each address once to connect as id. What the relay says of renewals, revocations and
// roots is saved in h, unless that is nil.
func Dial(ctx context.Context, address string, h *home.Home, id *identity.Identity) (*Conn, error) {
	self, err := home.NewClient(id, h)
	if err != nil {
		return nil, wire.Refuse(wire.Invalid, "%v", err)
	}
	c := &Conn{self: self, key: id.Key, signer: pla.NewSigner(id.Key)}
	var passing error // from a relay that may yet take the caller
	for {
		c.address = ""
		hungUp, err := c.open(ctx, address, id)
		// A bypass shows the key to the network, so it is kept for when it is needed.
		if hungUp && id.Credential.Has(identity.RoleAdmin) {
			_, err = c.open(ctx, address, id, admin.Bypass(id.Key, time.Now()))
		}
		r, refused := errors.AsType[*wire.Refusal](err)
		if !refused {
			return c, nil
		}
		if !wire.TryAnother(r.Reason, r.Temporary) {
			return nil, err
		}
		if r.Temporary {
			passing = cmp.Or(passing, err)
		}
		address = strings.Join(c.others(address), ",")
		if c.address == "" || address == "" {
			return nil, cmp.Or(passing, err)
		}
	}
}

// others returns a list's addresses but for the one that c has reached.
func (c *Conn) others(list string) []string {
	return slices.DeleteFunc(home.SplitAddresses(list), func(address string) bool { return address == c.address })
}

// PassOver returns a list of addresses with c's own last.
func (c *Conn) PassOver(list string) string {
	return strings.Join(append(c.others(list), c.address), ",")
}

// open is connect with the opening exchange.
func (c *Conn) open(ctx context.Context, address string, id *identity.Identity, bypass ...string) (hungUp bool, err error) {
	if hungUp, err := c.connect(ctx, address, id, bypass...); err != nil {
		return hungUp, err
	}
	err = c.exchange(ctx, func() (err error) {
		c.greeting, err = c.self.Greet(c.conn)
		return err
	})
	if err != nil {
		c.Close()
	}
	return false, err
}

// Skew returns how far the relay's clock is ahead.
func (c *Conn) Skew() time.Duration { return c.greeting.Skew }

// Credential returns the caller's latest credential.
func (c *Conn) Credential() *identity.Credential { return c.self.Credential() }

// Do makes a call, and returns the items of its answer.
func Do[Request, Item any](ctx context.Context, c *Conn, method admin.Method[Request, Item], request Request) (items []Item, _ error) {
	frame, err := encodeCall(c, string(method), request)
	if err != nil {
		return nil, wire.Refuse(wire.Invalid, "the request cannot be sent: %v", err)
	}
	err = c.exchange(ctx, func() error {
		if _, err := c.conn.Write(frame); err != nil {
			return err
		}
		for {
			reply, err := c.nextReply()
			switch {
			case err != nil:
				return err
			case reply.Refusal != nil:
				return reply.Refusal
			case reply.Item == nil:
				return nil
			}
			var item Item
			if json.Unmarshal(reply.Item, &item) != nil {
				return wire.Unexpected(wire.KindReply)
			}
			items = append(items, item)
		}
	})
	return items, err
}

func encodeCall[Request any](c *Conn, method string, request Request) ([]byte, error) {
	text, err := json.Marshal(request)
	if err == nil {
		text, err = json.Marshal(admin.Call{Method: method, Request: text})
	}
	if err != nil {
		return nil, err
	}
	now := time.Now()
	h := pla.Header{
		Kind: pla.KindCall, Credential: c.Credential().Hash(), Ingress: c.greeting.Relay.ID(),
		Type: event.AnyType, Time: now, Expiry: now,
	}
	rand.Read(h.Stream[:])
	packet, err := c.signer.Sign(nil, h, [][]byte{text})
	return wire.AppendFrame(nil, wire.KindCall, packet), err
}

func (c *Conn) nextReply() (*wire.Reply, error) {
	for {
		kind, body, err := wire.ReadFrame(c.conn, wire.MaxBody)
		if err == nil {
			err = c.conn.SetDeadline(time.Now().Add(silenceTimeout))
		}
		switch {
		case err != nil, kind.Optional():
		case kind == wire.KindReply:
			return wire.ParseMessage[wire.Reply](body)
		case kind == wire.KindRenewed, kind == wire.KindTrust:
			err = c.self.Learn(c.greeting, kind, body)
		case kind == wire.KindClose:
			err = wire.ParseClose(body)
		default:
			err = wire.Unexpected(kind)
		}
		if err != nil {
			return nil, err
		}
	}
}
