// Package testbed sets up real relays, identities and clients for tests.
package testbed

import (
	"crypto/ed25519"
	"fmt"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/testing/embedded"
)

// An Organisation is a root with one issuer that can give anything.
type Organisation struct {
	t      testing.TB
	issuer *identity.Identity
}

// NewOrganisation makes an organisation with new keys.
func NewOrganisation(t testing.TB) *Organisation {
	t.Helper()
	rootKey, issuerKey := NewKey(t), NewKey(t)
	all := []identity.Grant{{Type: event.AnyType, Wide: true}}
	cred, err := identity.IssueFromRoot(rootKey, publicOf(issuerKey), identity.Claims{
		Name: "issuer", Publish: all, Subscribe: all,
		Roles:    []identity.Role{identity.RoleIssuer, identity.RoleRelay, identity.RoleAdmin},
		IssuedAt: time.Now().Add(-48 * time.Hour), Expires: time.Now().Add(1000 * 24 * time.Hour),
	})
	Check(t, err)
	return &Organisation{t, &identity.Identity{Key: issuerKey, Credential: cred, Roots: identity.NewRoots(publicOf(rootKey))}}
}

// Issuer returns the identity that signs for the organisation.
func (s *Organisation) Issuer() *identity.Identity { return s.issuer }

// Below returns the organisation as seen by a delegated issuer.
func (s *Organisation) Below(issuer *identity.Identity) *Organisation {
	return &Organisation{s.t, issuer}
}

// An Option sets something in a credential.
type Option func(*identity.Claims)

// Publish adds a grant to publish.
func Publish(grant string) Option {
	return func(c *identity.Claims) { c.Publish = append(c.Publish, parseGrant(grant)) }
}

// Subscribe adds a grant to subscribe.
func Subscribe(grant string) Option {
	return func(c *identity.Claims) { c.Subscribe = append(c.Subscribe, parseGrant(grant)) }
}

// Wide makes the grants before it wide.
func Wide(c *identity.Claims) {
	for _, grants := range [][]identity.Grant{c.Publish, c.Subscribe} {
		for i := range grants {
			grants[i].Wide = true
		}
	}
}

// Rate sets the allowance of events.
func Rate(perSecond float64, burst int) Option {
	return func(c *identity.Claims) { c.Allowance.Events, c.Allowance.Burst = perSecond, burst }
}

// Role adds a role.
func Role(role identity.Role) Option {
	return func(c *identity.Claims) { c.Roles = append(c.Roles, role) }
}

// Lasting sets the credential's life from now; it may be negative.
func Lasting(d time.Duration) Option {
	return func(c *identity.Claims) { c.Expires = time.Now().Add(d) }
}

func parseGrant(text string) identity.Grant {
	grant, err := identity.ParseGrant(text)
	if err != nil {
		panic(err)
	}
	return grant
}

// Issue makes an identity with no rate limit, valid from a day ago for 100 days.
func (s *Organisation) Issue(name string, options ...Option) *identity.Identity {
	s.t.Helper()
	claims := embedded.Claims(name)
	for _, option := range options {
		option(&claims)
	}
	id, err := embedded.Issue(s.issuer, claims)
	Check(s.t, err)
	return id
}

// NewKey makes a key that no credential names.
func NewKey(t testing.TB) ed25519.PrivateKey {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	Check(t, err)
	return key
}

func publicOf(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

// Event parses formatted JSON.
func Event(format string, args ...any) event.Event {
	e, err := event.ParseJSON(fmt.Appendf(nil, format, args...))
	if err != nil {
		panic(err)
	}
	return e
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Renewing starts a credential's life now, and lets it be renewed for a time.
func Renewing(life, renewable time.Duration) Option {
	return func(c *identity.Claims) {
		c.IssuedAt, c.Expires, c.RenewUntil = time.Now(), time.Now().Add(life), time.Now().Add(renewable)
	}
}

// Long skips a test under -short, which is how the race detector runs.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too long for -short")
	}
}
