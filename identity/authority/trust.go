package authority

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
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
	register *register
	revoked  identity.Revocations
	own      []string                             // the revocations that are not another organisation's
	partners map[identity.ID]identity.Revocations // all of theirs, by root
	charter  Charter
	replaced map[identity.ID]time.Time // when the keys end that a heard charter retires
	basis    string                    // changes with what Statements are made of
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
		if err := a.noteTheft(now, &k); err != nil {
			return err
		}
		a.register.vouchFor(k.home.Credential())
	} else if k.self.Credential == nil {
		return errors.New("this identity has no credential; make one with `weir issue NAME --role relay`")
	}
	a.keys = k
	return a.publish(now)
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
	steps, issuer := k.below(k.self.Credential)
	if len(steps) != 1 || issuer != k.issuer.Credential.ID() || !now.Before(steps[0].RenewUntil) {
		return nil
	}
	if k.watch(now, &steps[0]); now.Before(due(&steps[0])) && k.isCurrent(k.self.Credential) {
		return nil
	}
	extend(now, &steps[0])
	k.watch(now, &steps[0])
	cred, err := k.issuer.Reissue(steps)
	if err != nil {
		return err
	}
	return k.adopt(k.self, cred)
}

func (k *keys) renewIssuer(now time.Time) error {
	step := k.issuer.Credential.Steps()[0]
	if k.watch(now, &step); now.Before(due(&step)) || len(k.issuer.Credential.Sponsors()) > 0 {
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
	return k.adopt(k.issuer, cred)
}

// watch has the home read again when a step falls due.
func (k *keys) watch(now time.Time, s *identity.Step) {
	if at := due(s); now.Before(at) && at.Before(k.refresh) {
		k.refresh = at
	}
}

func (k *keys) adopt(id *identity.Identity, cred *identity.Credential) error {
	id.Credential = cred
	err := k.home.SaveCredential(cred)
	k.stamp = k.home.Stamp()
	return err
}

// isCurrent reports whether cred hangs from the issuer's latest credential.
func (k *keys) isCurrent(cred *identity.Credential) bool {
	return strings.HasSuffix(cred.String(), k.issuer.Credential.String())
}

func (t *Trust) warnings(now time.Time) (warnings []string) {
	if t.issuer != nil && t.issuer.Credential.Expires().Sub(now) < expiryWarning {
		return []string{fmt.Sprintf("the issuer's credential, and every one below it, ends at %s; run `weir rotate issuer --root DIR` before then",
			t.issuer.Credential.Expires().Format(time.RFC3339))}
	}
	if own := t.Self.Claims(); t.issuer == nil && own.Expires.Before(own.RenewUntil) {
		if own.Expires.Sub(now) > own.Expires.Sub(own.IssuedAt)/4 {
			return nil
		}
		return []string{fmt.Sprintf("the relay's credential ends at %s, and no neighbour has renewed it; link it to the relay that has the issuer, or run `weir renew` in its home",
			t.Self.Expires().Format(time.RFC3339))}
	}
	if t.Self.Expires().Sub(now) < expiryWarning && (t.issuer == nil || !t.Self.Expires().Before(t.Self.Claims().RenewUntil)) {
		return []string{fmt.Sprintf("the relay's credential ends at %s, and this home cannot renew it; get a new one before then",
			t.Self.Expires().Format(time.RFC3339))}
	}
	return nil
}
