package wire

import (
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/weir-relay/weir/identity"
)

// RefusedRelay starts the message of a client that does not accept a relay.
const RefusedRelay = "this client refused the relay"

// ReadHello returns a relay's hello, and the key that it proved.
func ReadHello(conn *Conn) (*Hello, ed25519.PublicKey, error) {
	hello, err := Expect[Hello](conn, KindHello)
	if err != nil {
		return nil, nil, err
	}
	key, err := identity.PeerKey(conn.ConnectionState())
	if err != nil {
		return nil, nil, Refuse(Untrusted, "%s: %v", RefusedRelay, err)
	}
	return hello, key, nil
}

// CheckRelay returns the credential in a hello, if it is a relay's under roots.
func CheckRelay(hello *Hello, key ed25519.PublicKey, roots identity.Roots) (*identity.Credential, error) {
	cred, r := hello.Check(RefusedRelay, key, roots, time.Now())
	if r == nil {
		r = CheckDates(RefusedRelay, cred, time.Now())
	}
	switch {
	case r != nil && r.Reason == Expired && time.Now().Before(cred.Claims().RenewUntil):
		return nil, Defer(Expired, time.Second, "%s: its credential ended at %s, and is renewed once it reaches the relay that has its issuer; tell its operator if this lasts",
			RefusedRelay, cred.Expires().Format(time.RFC3339))
	case r != nil:
		return nil, r
	case !cred.Has(identity.RoleRelay):
		return nil, Refuse(Untrusted, "%s: %q has no relay role; check the address", RefusedRelay, cred.Name())
	default:
		return cred, nil
	}
}

// SendHello dates and sends a client's hello, and returns the relay's answer.
func SendHello(conn *Conn, hello *Hello) (*Welcome, error) {
	hello.Time = time.Now()
	if _, err := conn.Write(AppendMessage(nil, KindHello, hello)); err != nil {
		return nil, err
	}
	return Expect[Welcome](conn, KindWelcome)
}

// Failure makes an outage of any error that is not a refusal. what says what happened
// to the relay. Unless that is known to be one, what does not speak TLS is refused.
func Failure(what, address string, err error, known bool) *Refusal {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok && !known {
		return Refuse(Untrusted, "what listens at %s is not a weir relay; check the address and its port", address)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	} else if errors.Is(err, io.EOF) {
		err = errors.New("it closed the connection")
	}
	return Defer(Unavailable, 0, "%s the relay at %s: %v; check that it runs there", what, address, err)
}

// TryAnother reports whether another relay may welcome a client that one has not. One relay can
// renew what another cannot, for now or at all. Other refusals are about the client.
func TryAnother(reason Reason, temporary bool) bool {
	return reason == Unavailable || reason == Expired || reason == Revoked && temporary
}
