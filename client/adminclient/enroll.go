package adminclient

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/pow"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// Enroll tries once to get a credential for key, and returns it with the statements
// that its roots rest on. The same key may ask again, and gets the same answer. For
// open enrolment it does the work that the relay asks for, and tells notify.
func Enroll(ctx context.Context, token admin.Token, key ed25519.PrivateKey, notify func(string)) (*identity.Identity, []string, error) {
	var request wire.Enrolment
	if !token.Open() {
		request.Secret = token.Secret[:]
	}
	id, statements, err := enrol(ctx, token, key, &request)
	r, _ := errors.AsType[*wire.Refusal](err)
	if r == nil || r.Work == nil || !token.Open() {
		return id, statements, err
	}
	notify(fmt.Sprintf("the relay asks for a proof of work of %d bits", r.Work.Bits))
	request.Work = r.Work
	if request.Work.Nonce, err = pow.Solve(ctx, r.Work.Challenge, r.Work.Bits); err != nil {
		return nil, nil, wire.Defer(wire.Rate, 0, "the proof of work was not finished: %v; allow more time with --timeout", err)
	}
	return enrol(ctx, token, key, &request)
}

func enrol(ctx context.Context, token admin.Token, key ed25519.PrivateKey, request *wire.Enrolment) (*identity.Identity, []string, error) {
	id := &identity.Identity{Key: key}
	var c Conn
	if _, err := c.connect(ctx, token.Address, id); err != nil {
		return nil, nil, err
	}
	defer c.Close()
	var statements []string
	err := c.exchange(ctx, func() (err error) {
		// The secret is shown only to a relay under the pinned root.
		if id.Roots, statements, err = pinnedRoots(c.conn, token); err != nil {
			return err
		}
		welcome, err := wire.SendHello(c.conn, &wire.Hello{Enrol: request})
		if err != nil {
			return err
		}
		id.Credential, err = id.Roots.Verify(welcome.Credential)
		if err != nil || !id.Credential.Key().Equal(key.Public()) {
			return wire.Refuse(wire.Untrusted, "the relay sent a credential that is not for this key; ask its operator")
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return id, statements, nil
}

func pinnedRoots(conn *wire.Conn, token admin.Token) (roots identity.Roots, statements []string, _ error) {
	hello, key, err := wire.ReadHello(conn)
	if err != nil {
		return roots, nil, err
	}
	wrong := wire.Refuse(wire.Untrusted, "the relay at %s is not under the root that the token names, so it was not shown the token; "+
		"check the address with whoever invited you", token.Address)
	i := slices.IndexFunc(hello.Roots, func(root []byte) bool { return identity.IDOf(root) == token.Root })
	if i < 0 {
		return roots, nil, wrong
	}
	roots, statements = identity.NewRoots(hello.Roots[i]).With(time.Now(), hello.Statements)
	relay, err := wire.CheckRelay(hello, key, roots)
	if r, ok := errors.AsType[*wire.Refusal](err); ok && r.Reason == wire.Untrusted {
		return roots, nil, wrong
	} else if err != nil {
		return roots, nil, err
	}
	if _, foreign := relay.Voucher(); foreign {
		return roots, nil, wrong
	}
	return roots, statements, nil
}
