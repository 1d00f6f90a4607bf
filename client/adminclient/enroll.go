package adminclient

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/identity/pow"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// Enroll tries once to get a credential for key, and returns it with the statements
// that its roots rest on. The same key may ask again, and gets the same answer. For
// open enrolment it does the work that the relay asks for, and tells notify.
func Enroll(ctx context.Context, token admin.Token, key ed25519.PrivateKey, notify func(string)) (*identity.Identity, []string, error) {
	return EnrollAs(ctx, token, "", key, notify)
}

// EnrollAs is [Enroll] with a name to ask for, unless that is empty.
func EnrollAs(ctx context.Context, token admin.Token, name string, key ed25519.PrivateKey, notify func(string)) (*identity.Identity, []string, error) {
	request := wire.Enrolment{Name: name}
	if !token.Open() {
		request.Invite, request.Proof = admin.InviteID(token.SecretHash()), token.Proof(key.Public().(ed25519.PublicKey), name)
	}
	e := enrolment{root: token.Root, key: key, request: func(*identity.Credential) (*wire.Enrolment, error) { return &request, nil }}
	id, statements, err := e.tryEach(ctx, token.Address)
	r, _ := errors.AsType[*wire.Refusal](err)
	if r == nil || r.Work == nil || !token.Open() {
		return id, statements, err
	}
	notify(fmt.Sprintf("the relay asks for a proof of work of %d bits", r.Work.Bits))
	request.Work = r.Work
	if request.Work.Nonce, err = pow.Solve(ctx, r.Work.Challenge, r.Work.Bits); err != nil {
		return nil, nil, wire.Defer(wire.Rate, 0, "the proof of work was not finished: %v; allow more time with --timeout", err)
	}
	return e.tryEach(ctx, token.Address)
}

// An enrolment asks the relays under one root for a credential.
type enrolment struct {
	root    identity.ID
	key     ed25519.PrivateKey
	request func(relay *identity.Credential) (*wire.Enrolment, error)
}

// tryEach goes through a list of addresses until it has the issuer's answer. Without one,
// it prefers a failure that may pass.
func (e enrolment) tryEach(ctx context.Context, list string) (*identity.Identity, []string, error) {
	var passing, lasting error
	for untried := home.SplitAddresses(list); len(untried) > 0 && (passing == nil || ctx.Err() == nil); {
		var c Conn
		id := &identity.Identity{Key: e.key}
		if _, err := c.connect(ctx, strings.Join(untried, ","), id); err != nil {
			return nil, nil, cmp.Or(passing, err)
		}
		untried = slices.DeleteFunc(untried, func(address string) bool { return address == c.address })
		var statements []string
		var asked bool
		err := c.exchange(ctx, func() (err error) {
			statements, asked, err = e.ask(&c, id)
			return err
		})
		c.Close()
		r, _ := errors.AsType[*wire.Refusal](err)
		switch {
		case err == nil:
			return id, statements, nil
		case asked && !slices.Contains([]wire.Reason{wire.Unavailable, wire.NotGranted, wire.Listed}, r.Reason):
			return nil, nil, err
		case r.Temporary:
			passing = err
		case asked || lasting == nil:
			lasting = err
		}
	}
	return nil, nil, cmp.Or(passing, lasting)
}

// ask fills in id, and reports whether the relay was fit to be asked.
func (e enrolment) ask(c *Conn, id *identity.Identity) (statements []string, asked bool, _ error) {
	relay, statements, err := e.checkRelay(c, id)
	if err != nil {
		return nil, false, err
	}
	request, err := e.request(relay)
	if err != nil {
		return nil, false, err
	}
	welcome, err := wire.SendHello(c.conn, &wire.Hello{Enrol: request})
	if err != nil {
		return nil, true, err
	}
	id.Credential, err = id.Roots.Verify(welcome.Credential)
	// A relay on the way could have enrolled the key under an invite of its own.
	if err != nil || !id.Credential.Key().Equal(e.key.Public()) || request.Invite != "" && id.Credential.Claims().Invite != request.Invite {
		return nil, false, wire.Refuse(wire.Untrusted, "the relay at %s sent a credential that is not for this key and token; ask its operator", c.address)
	}
	return statements, true, nil
}

// checkRelay takes only a relay under the pinned root, and gives id its roots.
func (e enrolment) checkRelay(c *Conn, id *identity.Identity) (relay *identity.Credential, statements []string, _ error) {
	hello, key, err := wire.ReadHello(c.conn)
	if err != nil {
		return nil, nil, err
	}
	wrong := wire.Refuse(wire.Untrusted, "the relay at %s is not under the root %s, so it was not shown the token; "+
		"check the address with whoever invited you", c.address, e.root)
	i := slices.IndexFunc(hello.Roots, func(root []byte) bool { return identity.IDOf(root) == e.root })
	if i < 0 {
		return nil, nil, wrong
	}
	id.Roots, statements = identity.NewRoots(hello.Roots[i]).With(time.Now(), hello.Statements)
	relay, err = wire.CheckRelay(hello, key, id.Roots)
	if r, ok := errors.AsType[*wire.Refusal](err); ok && r.Reason == wire.Untrusted {
		return nil, nil, wrong
	} else if err != nil {
		return nil, nil, err
	}
	if _, foreign := relay.Voucher(); foreign {
		return nil, nil, wrong
	}
	return relay, statements, nil
}
