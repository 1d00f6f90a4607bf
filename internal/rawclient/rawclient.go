// Package rawclient speaks the client protocol with none of the SDK's checks, and ignores its
// credit. Tests, benchmarks and the demo use it to send a relay what the SDK never would.
package rawclient

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A Conn is one end of a connection.
type Conn struct {
	*tls.Conn
	Identity *identity.Identity
	Relay    identity.ID
	Credit   wire.Credit // as welcomed
	// SkipOthers makes a read pass over frames of other kinds, which are otherwise an error.
	SkipOthers bool
}

// Open runs the TLS handshake with id's key. It accepts any relay.
func Open(socket net.Conn, id *identity.Identity) (*Conn, error) {
	config, err := id.TLSConfig()
	if err != nil {
		return nil, err
	}
	conn := tls.Client(socket, config)
	if err := conn.Handshake(); err != nil {
		return nil, err
	}
	key, err := identity.PeerKey(conn.ConnectionState())
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: conn, Identity: id, Relay: identity.IDOf(key)}, nil
}

// Hello returns an honest hello.
func Hello(id *identity.Identity) wire.Hello {
	return wire.Hello{Time: time.Now(), Credential: id.Credential.String()}
}

// Greet answers the relay's hello, and waits to be welcomed. The error may be the relay's refusal.
func (c *Conn) Greet(hello wire.Hello) error {
	if _, err := wire.Expect[wire.Hello](c, wire.KindHello); err != nil {
		return err
	}
	if _, err := c.Write(wire.AppendMessage(nil, wire.KindHello, &hello)); err != nil {
		return err
	}
	welcome, err := wire.Expect[wire.Welcome](c, wire.KindWelcome)
	if err == nil {
		c.Credit = welcome.Credit
	}
	return err
}

// ReadFrame returns the body of a frame of the given kind. If the relay closes instead, the
// error is its refusal.
func (c *Conn) ReadFrame(want wire.Kind) ([]byte, error) {
	for {
		kind, body, err := wire.ReadFrame(c, wire.MaxBody)
		switch {
		case err != nil || kind == want:
			return body, err
		case kind == wire.KindClose:
			return nil, wire.ParseClose(body)
		case !c.SkipOthers:
			return nil, fmt.Errorf("got a frame of kind %d, %.300q; want kind %d", kind, body, want)
		}
	}
}

// ReadAck reads an ack.
func (c *Conn) ReadAck() (wire.Ack, error) {
	body, err := c.ReadFrame(wire.KindAck)
	if err != nil {
		return wire.Ack{}, err
	}
	return wire.ParseAck(body)
}

// SetState sends a state packet, and returns the relay's refusal of it, if any.
func (c *Conn) SetState(h pla.Header, op byte, filterText string) (*wire.Refusal, error) {
	packet := SignLeaves(c.Identity.Key, h, append([]byte{op}, filterText...))
	if _, err := c.Write(wire.AppendFrame(nil, wire.KindState, packet)); err != nil {
		return nil, err
	}
	body, err := c.ReadFrame(wire.KindResult)
	if err != nil {
		return nil, err
	}
	result, err := wire.ParseMessage[wire.Result](body)
	if err != nil {
		return nil, err
	}
	return result.Refusal, nil
}

// Header returns an honest header of events at the start of a new stream.
func (c *Conn) Header(eventType string) pla.Header { return Header(c.Identity, c.Relay, eventType) }

// Header is [Conn.Header] for any signer and ingress.
func Header(id *identity.Identity, ingress identity.ID, eventType string) pla.Header {
	h := pla.Header{
		Kind: pla.KindEvents, Credential: id.Credential.Hash(), Ingress: ingress, Type: eventType,
		Time: time.Now(), Expiry: time.Now().Add(5 * time.Minute),
	}
	rand.Read(h.Stream[:])
	return h
}

// Sign returns a packet of events. It panics if they do not fit in one.
func Sign(key ed25519.PrivateKey, h pla.Header, events ...event.Event) []byte {
	var leaves [][]byte
	for _, e := range events {
		leaves = append(leaves, e.Bytes())
	}
	return SignLeaves(key, h, leaves...)
}

// SignLeaves is [Sign] for any bytes.
func SignLeaves(key ed25519.PrivateKey, h pla.Header, leaves ...[]byte) []byte {
	packet, err := pla.NewSigner(key).Sign(nil, h, leaves)
	if err != nil {
		panic(err)
	}
	return packet
}
