package recording

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"net/netip"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

// Credentials and packets can state the times between these.
var (
	firstTime = time.Unix(0, 0)
	lastTime  = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
)

// A credentialMaker makes up credentials for a plain trace, with the same keys on every run. Each
// invite has an issuer of its own, and a publisher without one has a root of its own.
type credentialMaker struct {
	issuers map[string]*identity.Identity // by invite
}

func keyFor(role, name string) ed25519.PrivateKey {
	seed := sha256.Sum256([]byte("weir replay " + role + "\x00" + name))
	return ed25519.NewKeyFromSeed(seed[:])
}

func public(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

func lastingClaims(name string) identity.Claims {
	return identity.Claims{Name: name, Publish: []identity.Grant{{Type: event.AnyType}}, IssuedAt: firstTime, Expires: lastTime.AddDate(1, 0, 0)}
}

func (c *credentialMaker) credential(name, invite string) (*identity.Credential, error) {
	holder := public(keyFor("publisher", name))
	issue := func(claims identity.Claims) (*identity.Credential, error) {
		return identity.IssueFromRoot(keyFor("root of publisher", name), holder, claims)
	}
	if invite != "" {
		issuer, err := c.issuer(invite)
		if err != nil {
			return nil, err
		}
		issue = func(claims identity.Claims) (*identity.Credential, error) { return issuer.Issue(holder, claims) }
	}
	// A trace may use any text for a name or an invite, and a credential may not.
	var err error
	for _, label := range []string{invite, identity.IDOf(public(keyFor("issuer", invite))).String()} {
		for _, name := range []string{name, "publisher"} {
			claims := lastingClaims(name)
			claims.Invite, claims.Allowance = label, identity.Allowance{Events: admin.DefaultRate, Bytes: admin.DefaultByteRate(admin.DefaultRate)}
			var cred *identity.Credential
			if cred, err = issue(claims); err == nil {
				return cred, nil
			}
		}
	}
	return nil, err
}

func (c *credentialMaker) issuer(invite string) (*identity.Identity, error) {
	if id := c.issuers[invite]; id != nil {
		return id, nil
	}
	key, claims := keyFor("issuer", invite), lastingClaims("issuer")
	claims.Roles = []identity.Role{identity.RoleIssuer}
	cred, err := identity.IssueFromRoot(keyFor("root of issuer", invite), public(key), claims)
	if err != nil {
		return nil, err
	}
	c.issuers[invite] = &identity.Identity{Key: key, Credential: cred}
	return c.issuers[invite], nil
}

// unrelatedAddress returns the nth of some addresses that no real client has, since they
// are multicast, and that differ as early as they can, so that they share no prefix.
func unrelatedAddress(n int) netip.Addr {
	addr := [16]byte{0xff}
	binary.BigEndian.PutUint64(addr[1:], bits.Reverse64(uint64(n)))
	return netip.AddrFrom16(addr)
}
