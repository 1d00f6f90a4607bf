package authority

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// A vouch is signed anew after a third of its life. Its end bounds how long a
	// hostile relay can show clients one that was withdrawn.
	vouchLife = 90 * 24 * time.Hour
	// maxStatementBytes leaves room in a hello for the relay's credential.
	maxStatementBytes = 48 << 10
	expiryWarning     = 45 * 24 * time.Hour
)

// Trust is who the relay is and whom it trusts, at one time. It is immutable.
type Trust struct {
	Self       *identity.Credential
	TLS        *tls.Config
	Roots      identity.Roots
	Statements []string
	// Log is the revocations that clients are told. A later Trust's starts with an earlier one's.
	Log    []string
	Digest string

	keys
	register   *register
	verified   lru.Shared[[sha256.Size]byte, *identity.Credential] // under Roots, by the chain's hash
	revoked    identity.Revocations
	own        []string                             // the revocations that are not another organisation's
	partners   map[identity.ID]identity.Revocations // all of theirs, by root
	bundle     TrustBundle
	replaced   map[identity.ID]time.Time // when the keys end that a heard trust bundle retires
	amendments amendments
	// These are of the issuer's credential that signed the trust bundle, if that was heard.
	issuerID    identity.ID
	issuerDated time.Time
	basis       string // changes with what Statements are made of
}

// keys is what was read from the home.
type keys struct {
	home    *home.Home
	stamp   [2]int64
	refresh time.Time // when to read it again in any case
	self    *identity.Identity
	issuer  *identity.Identity // nil if there is none
	retired map[identity.ID]home.Retired
	former  []string // the relay's last credential under each root
}

// Key returns the relay's own key.
func (t *Trust) Key() ed25519.PrivateKey { return t.self.Key }

// IssuerExpires returns zero if the relay has no issuer.
func (t *Trust) IssuerExpires() time.Time {
	if t.issuer == nil {
		return time.Time{}
	}
	return t.issuer.Credential.Expires()
}

// Hello returns the relay's hello.
func (t *Trust) Hello(now time.Time) *wire.Hello {
	hello := &wire.Hello{Time: now, Credential: t.Self.String(), Statements: t.Statements}
	for _, root := range t.Roots.Keys() {
		hello.Roots = append(hello.Roots, root)
	}
	return hello
}

// readKeys reads the home, and renews the relay's and the issuer's own credentials.
func (a *Authority) readKeys(now time.Time) (err error) {
	k := keys{self: a.setup.Identity, retired: map[identity.ID]home.Retired{}, former: a.keys.former, refresh: now.Add(vouchLife / 3)}
	if a.setup.Home != nil {
		if err := k.read(a.setup.Home); err != nil {
			return err
		}
		if err := k.renewOwn(now); err != nil {
			a.setup.Log.Warn("cannot renew the relay's own credentials", "error", err)
		}
		a.noteIssued(k.home)
		if err := a.revokeStolenIssuers(now, &k); err != nil {
			return err
		}
		a.register.noteOrigin(k.home.Credential())
	} else if k.self.Credential == nil {
		return errors.New("this identity has no credential; make one with `weir issue NAME --role relay`")
	}
	a.keys = k
	return a.updateTrust(now)
}

func (k *keys) read(h *home.Home) (err error) {
	k.stamp = h.Stamp()
	if k.home, err = h.Reopen(); err != nil {
		return err
	}
	if k.self, err = k.home.RelayIdentity(); err != nil {
		return err
	}
	if k.home.HasIssuer() {
		if k.issuer, err = k.home.Issuer(); err != nil {
			return err
		}
	}
	retired, err := k.home.Retired()
	for _, r := range retired {
		k.retired[r.ID] = r
	}
	return err
}

// renewOwn renews the issuer if the root is at hand, and the relay if the issuer is.
func (k *keys) renewOwn(now time.Time) error {
	if k.issuer == nil {
		return nil
	}
	if err := k.renewIssuer(now); err != nil && !errors.Is(err, home.ErrNoRoot) {
		return err
	}
	steps, issuer := k.stepsBelowIssuer(k.self.Credential)
	if len(steps) != 1 || issuer != k.issuer.Credential.ID() || !now.Before(steps[0].RenewUntil) {
		return nil
	}
	k.refreshWhenDue(now, &steps[0])
	if now.Before(renewalTime(&steps[0])) && k.isCurrent(k.self.Credential) {
		return nil
	}
	extend(now, &steps[0])
	k.refreshWhenDue(now, &steps[0])
	cred, err := k.issuer.Reissue(steps)
	if err != nil {
		return err
	}
	return k.saveCredential(k.self, cred)
}

func (k *keys) renewIssuer(now time.Time) error {
	step := k.issuer.Credential.Steps()[0]
	k.refreshWhenDue(now, &step)
	if now.Before(renewalTime(&step)) || len(k.issuer.Credential.Sponsors()) > 0 {
		return nil
	}
	root, err := k.home.RootKey("")
	if err != nil {
		return err
	}
	extend(now, &step)
	cred, err := identity.IssueFromRoot(root, step.Key, step.Claims)
	if err != nil {
		return err
	}
	return k.saveCredential(k.issuer, cred)
}

// refreshWhenDue has the home read again when a step falls due.
func (k *keys) refreshWhenDue(now time.Time, s *identity.Step) {
	if at := renewalTime(s); now.Before(at) && at.Before(k.refresh) {
		k.refresh = at
	}
}

func (k *keys) saveCredential(id *identity.Identity, cred *identity.Credential) error {
	id.Credential = cred
	err := k.home.SaveCredential(cred)
	k.stamp = k.home.Stamp()
	return err
}

// isCurrent reports whether cred hangs from the issuer's latest credential.
func (k *keys) isCurrent(cred *identity.Credential) bool {
	return strings.HasSuffix(cred.String(), k.issuer.Credential.String())
}
