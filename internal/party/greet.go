package party

import (
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

const refusedRelay = "this client refused the relay"

// A Greeting is what the opening exchange settled.
type Greeting struct {
	Relay     *identity.Credential
	Skew      time.Duration // how far the relay's clock is ahead
	Keepalive time.Duration
	Credit    wire.Credit
}

// Greet runs the opening exchange. It shows the party's credential only to a relay
// that has passed.
func (p *Party) Greet(conn *wire.Conn) (*Greeting, error) {
	hello, key, err := ReadHello(conn)
	if err != nil {
		return nil, err
	}
	g := &Greeting{Skew: time.Until(hello.Time)}
	if g.Relay, err = p.checkRelay(hello, key); err != nil {
		return nil, err
	}
	welcome, err := SendHello(conn, &wire.Hello{Credential: p.Credential().String(), Revoked: wire.Digest(p.Revoked())})
	if err == nil && welcome.Credential != "" {
		err = p.adoptCredential(welcome.Credential)
	}
	if err != nil {
		return nil, err
	}
	g.Credit = welcome.Credit
	g.Keepalive = time.Duration(max(1000, min(welcome.KeepaliveMS, time.Hour.Milliseconds()))) * time.Millisecond
	return g, nil
}

// checkRelay takes the statements of a relay under the party's own roots. Another
// organisation's relay must pass by what the party already knows.
func (p *Party) checkRelay(hello *wire.Hello, key ed25519.PublicKey) (*identity.Credential, error) {
	roots, statements := p.rootsWith(hello.Statements)
	relay, err := CheckRelay(hello, key, roots)
	own := false
	if err == nil {
		_, foreign := relay.Voucher()
		own = !foreign
	}
	if r, _ := errors.AsType[*wire.Refusal](err); !own && (r == nil || r.Reason == wire.Untrusted) {
		relay, err = CheckRelay(hello, key, p.Roots())
	}
	if err != nil {
		return nil, err
	}
	if err := p.Revoked().Check(relay); err != nil {
		return nil, wire.Refuse(wire.Untrusted, "%s: %v", refusedRelay, err)
	}
	if own {
		p.adoptRoots(roots, statements)
	}
	return relay, nil
}

// ReadHello returns a relay's hello, and the key that it proved.
func ReadHello(conn *wire.Conn) (*wire.Hello, ed25519.PublicKey, error) {
	hello, err := wire.Expect[wire.Hello](conn, wire.KindHello)
	if err != nil {
		return nil, nil, err
	}
	key, err := identity.PeerKey(conn.ConnectionState())
	if err != nil {
		return nil, nil, wire.Refuse(wire.Untrusted, "%s: %v", refusedRelay, err)
	}
	return hello, key, nil
}

// CheckRelay returns the credential in a hello, if it is a relay's under roots.
func CheckRelay(hello *wire.Hello, key ed25519.PublicKey, roots identity.Roots) (*identity.Credential, error) {
	cred, r := hello.Check(refusedRelay, key, roots, time.Now())
	if r == nil {
		r = wire.CheckDates(refusedRelay, cred, time.Now())
	}
	switch {
	case r != nil:
		return nil, r
	case !cred.Has(identity.RoleRelay):
		return nil, wire.Refuse(wire.Untrusted, "%s: %q has no relay role; check the address", refusedRelay, cred.Name())
	default:
		return cred, nil
	}
}

// SendHello dates and sends a client's hello, and returns the relay's answer.
func SendHello(conn *wire.Conn, hello *wire.Hello) (*wire.Welcome, error) {
	hello.Time = time.Now()
	if _, err := conn.Write(wire.AppendMessage(nil, wire.KindHello, hello)); err != nil {
		return nil, err
	}
	return wire.Expect[wire.Welcome](conn, wire.KindWelcome)
}

// Failure makes an outage of any error that is not a refusal. what says what happened
// to the relay. Unless that is known to be one, what does not speak TLS is refused.
func Failure(what, address string, err error, known bool) *wire.Refusal {
	if r, ok := errors.AsType[*wire.Refusal](err); ok {
		return r
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok && !known {
		return wire.Refuse(wire.Untrusted, "what listens at %s is not a weir relay; check the address and its port", address)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	} else if errors.Is(err, io.EOF) {
		err = errors.New("it closed the connection")
	}
	return wire.Defer(wire.Unavailable, 0, "%s the relay at %s: %v; check that it runs there", what, address, err)
}
