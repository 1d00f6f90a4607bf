package devices

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/subtle"
	"net/netip"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/issuance"
)

// renewalPoll is how often a connection looks for a renewal that the issuer's relay has been asked for.
const renewalPoll = 500 * time.Millisecond

var (
	errUnknown = wire.Refuse(wire.Untrusted, "this relay no longer has the device; ask its operator to add it again")
	// ErrReset ends the connections that began with a former password.
	ErrReset = wire.Refuse(wire.Untrusted, "the device's password has been reset; log in with the new one")
)

// A Login is a device as the relay has judged it. It is shared, and must not be changed.
type Login struct {
	Key        ed25519.PrivateKey
	Credential *identity.Credential
	FirstSeen  time.Time

	holder   identity.ID
	password [sha256.Size]byte // its hash
}

// PasswordID changes with a reset, and tells nothing of the password.
func (l *Login) PasswordID() [8]byte {
	sum := sha256.Sum256(l.password[:])
	return [8]byte(sum[:])
}

// Login checks a name and a password, and renews the credential if need be, however long the device
// was away. It reports its own refusals. A reset may come before the caller's connection is among those that
// [Setup.Changed] reaches, so call [Table.Review] once it is.
func (t *Table) Login(ctx context.Context, addr netip.Addr, name string, password []byte) (*Login, *wire.Refusal) {
	d, shown := t.named(name), admin.PasswordHash(password)
	var wanted [sha256.Size]byte // no password has this hash
	if d != nil {
		wanted = d.record.Load().PasswordHash
	}
	if subtle.ConstantTimeCompare(shown[:], wanted[:]) != 1 || d == nil {
		return nil, t.fail(addr, name, d)
	}
	return t.logIn(ctx, addr, d, shown)
}

var errUnknownPassword = wire.Refuse(wire.Untrusted, "no device here has that password; use the one from `weir device add`, or get a new one with `weir device reset`")

// LoginByPassword is [Table.Login] without a name. The time of a lookup by hash tells nothing of a password.
func (t *Table) LoginByPassword(ctx context.Context, addr netip.Addr, password []byte) (*Login, *wire.Refusal) {
	hash := admin.PasswordHash(password)
	t.mu.RLock()
	d := t.byPassword[hash]
	t.mu.RUnlock()
	if d == nil {
		r := t.slowFailure(addr, errUnknownPassword)
		t.setup.Monitor.Report(admission.Report{Refusal: r, Addr: addr.Unmap()})
		return nil, r
	}
	return t.logIn(ctx, addr, d, hash)
}

// logIn admits a device whose password has been shown.
func (t *Table) logIn(ctx context.Context, addr netip.Addr, d *device, shown [sha256.Size]byte) (*Login, *wire.Refusal) {
	l, r := t.admit(ctx, d)
	if r == nil && l.password != shown {
		r = ErrReset
	}
	if r != nil {
		t.setup.Monitor.Report(admission.Report{Refusal: r, Addr: addr.Unmap(), Credential: t.credential(d)})
		return nil, r
	}
	return l, nil
}

// Open is [Table.Login] without a password, by [identity.Credential.Holder]. It reports nothing.
func (t *Table) Open(ctx context.Context, holder identity.ID) (*Login, *wire.Refusal) {
	d := t.held(holder)
	if d == nil {
		return nil, errUnknown
	}
	return t.admit(ctx, d)
}

// admit waits for the issuer's relay only if the device cannot go on with the credential that it has.
func (t *Table) admit(ctx context.Context, d *device) (*Login, *wire.Refusal) {
	t.setup.Authority.Refresh(time.Now())
	l, v, r := t.judge(time.Now(), d)
	if v.Ask && (r != nil || v.Outdated) {
		_, _ = t.setup.Issuance.Admit(ctx, l.Credential) // judge finds the outcome
		l, v, r = t.judge(time.Now(), d)
	}
	if r != nil {
		return nil, r
	}
	if v.Ask {
		t.renewals.add(d)
	}
	return l, nil
}

// Review never waits, and is for each connection at each change of trust. It returns l, or a login with a renewed
// credential for the same key and grants, and when to ask again. A refusal ends the connection, and is not reported.
func (t *Table) Review(now time.Time, l *Login) (_ *Login, next time.Time, _ *wire.Refusal) {
	d := t.held(l.holder)
	if d == nil {
		return nil, next, errUnknown
	}
	latest, v, r := t.judge(now, d)
	switch {
	case d.record.Load().PasswordHash != l.password:
		return nil, next, ErrReset
	case r != nil && !v.Ask:
		return nil, next, r
	case r != nil, latest.Credential != l.Credential && !identity.SameGrants(l.Credential, latest.Credential):
		return nil, next, issuance.ErrTrustChanged // the next login waits for any renewal
	}
	next = v.Review
	if v.Ask {
		t.renewals.add(d)
		next = async.Earlier(now.Add(renewalPoll), latest.Credential.Expires())
	}
	if latest.Credential.Root() != l.Credential.Root() {
		if moves := issuance.RootKnownAt(latest.Credential); now.Before(moves) && moves.Before(l.Credential.Expires()) {
			return l, moves, nil
		}
	}
	return latest, next, nil
}

// judge brings a device's login up to date. It returns one also with a refusal, unless the device cannot be loaded.
func (t *Table) judge(now time.Time, d *device) (_ *Login, v issuance.Verdict, r *wire.Refusal) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r := t.load(d); r != nil {
		return nil, v, r
	}
	v, r = t.setup.Issuance.Authenticate(now, d.login.Credential)
	if r != nil {
		return d.login, v, r
	}
	l, password := *d.login, d.record.Load().PasswordHash
	if v.Credential != l.Credential {
		t.noteRenewal(d, v.Credential)
	}
	if v.Credential != l.Credential || l.FirstSeen.IsZero() || password != l.password {
		d.login = &Login{Key: l.Key, Credential: v.Credential, FirstSeen: v.FirstSeen, holder: l.holder, password: password}
	}
	return d.login, v, nil
}

// load derives a device's key and verifies its credential, the first time that they are needed. It needs d.mu.
func (t *Table) load(d *device) *wire.Refusal {
	if d.login != nil {
		return nil
	}
	stored := d.record.Load()
	cred, err := t.setup.Authority.Trust().Roots.Verify(stored.Credential)
	if err != nil {
		return wire.Refuse(wire.Untrusted, "the relay no longer trusts the credential that it has for %q; its operator should revoke the device and add it again", stored.Name)
	}
	key := t.key(stored)
	if !cred.Key().Equal(key.Public()) {
		return wire.Defer(wire.Unavailable, time.Minute, "the relay's home lacks the secret that the key of %q came from; "+
			"its operator should restore a backup of the home, or revoke the device and add it again", stored.Name)
	}
	d.login = &Login{Key: key, Credential: cred, holder: stored.Holder, password: stored.PasswordHash}
	return nil
}

// credential returns a device's latest, whether or not it holds, or nil if the device cannot be loaded.
func (t *Table) credential(d *device) *identity.Credential {
	d.mu.Lock()
	defer d.mu.Unlock()
	if t.load(d) != nil {
		return nil
	}
	return d.login.Credential
}
