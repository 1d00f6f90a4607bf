package home

import (
	"crypto/ed25519"
	"errors"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

// A Greeting is what the opening exchange settled.
type Greeting struct {
	Relay     *identity.Credential
	Skew      time.Duration // how far the relay's clock is ahead
	Keepalive time.Duration
	Credit    wire.Credit
}

// Greet runs the opening exchange. It shows the client's credential only to a relay
// that has passed.
func (c *Client) Greet(conn *wire.Conn) (*Greeting, error) {
	hello, key, err := wire.ReadHello(conn)
	if err != nil {
		return nil, err
	}
	g := &Greeting{Skew: time.Until(hello.Time)}
	if g.Relay, err = c.checkRelay(hello, key); err != nil {
		return nil, err
	}
	welcome, err := wire.SendHello(conn, &wire.Hello{Credential: c.Credential().String(), Revoked: wire.Digest(c.Revoked())})
	if err == nil && welcome.Credential != "" {
		err = c.adoptCredential(welcome.Credential)
	}
	if err != nil {
		return nil, err
	}
	g.Credit = welcome.Credit
	g.Keepalive = time.Duration(max(1000, min(welcome.KeepaliveMS, time.Hour.Milliseconds()))) * time.Millisecond
	return g, nil
}

// checkRelay takes the statements of a relay under the client's own roots. Another
// organisation's relay must pass by what the client already knows.
func (c *Client) checkRelay(hello *wire.Hello, key ed25519.PublicKey) (*identity.Credential, error) {
	roots, statements := c.rootsWith(hello.Statements)
	relay, err := wire.CheckRelay(hello, key, roots)
	own := false
	if err == nil {
		_, foreign := relay.Voucher()
		own = !foreign
	}
	if r, _ := errors.AsType[*wire.Refusal](err); !own && (r == nil || r.Reason == wire.Untrusted) {
		relay, err = wire.CheckRelay(hello, key, c.Roots())
	}
	if err != nil {
		return nil, err
	}
	if err := c.Revoked().Check(relay); err != nil {
		return nil, wire.Refuse(wire.Untrusted, "%s: %v", wire.RefusedRelay, err)
	}
	if own {
		c.adoptRoots(roots, statements)
	}
	return relay, nil
}
