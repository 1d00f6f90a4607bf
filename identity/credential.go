package identity

import (
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/filter"
)

// ErrExpired is wrapped by errors about a credential whose life is over.
var ErrExpired = errors.New("credential expired")

// startLeeway lets a fresh credential work where the clock is a little behind.
const startLeeway = 30 * time.Second

// A Credential is a chain whose structure and signatures have been verified.
// It is immutable, and safe for concurrent use.
type Credential struct {
	chain string
	root  anchor
	steps []step // the holder's first
	// prefixes are those of the other organisations that were trusted when it was verified.
	prefixes []string

	// The rest follows from the above, and is kept for the packet path.
	hash                   [sha256.Size]byte
	signer, home, portable filter.Signer
	own, local             func() readings
	domain                 string
	roles                  []Role
	allowance              Allowance
	start, expires         time.Time
	sponsor                string
	stranger               bool
}

type step struct {
	publicKey
	Claims
	proxied bool
	held    heldGrants
}

// A Sponsor is an issuer above a credential's holder. Everyone below it
// shares its allowance.
type Sponsor struct {
	ID        ID
	Name      string
	Allowance Allowance // as in the sponsor's own step
}

// newCredential narrows the steps, from the root down, into what they leave.
func newCredential(chain string, root anchor, steps []step, prefixes []string) (*Credential, error) {
	c := &Credential{chain: chain, root: root, steps: steps, prefixes: prefixes, hash: hashChain(chain)}
	c.roles, c.expires = slices.Clone(allRoles), steps[0].Expires
	if !root.end.IsZero() && root.end.Before(c.expires) {
		c.expires = root.end
	}
	if root.limit != nil {
		c.roles = slices.DeleteFunc(c.roles, func(r Role) bool { return r == RoleAdmin || !root.voucher.Has(r) })
		c.allowance = root.voucher.allowance
	}
	seen := []ID{root.id}
	for _, s := range slices.Backward(steps) {
		// Budgets and revocations go by key, so each needs one place in the chain.
		if slices.Contains(seen, s.id) {
			return nil, fmt.Errorf("the key of %q is in the chain twice; give each party a key of its own", s.Name)
		}
		seen = append(seen, s.id)

		if s.Domain != "" {
			if c.domain != "" && s.Domain != c.domain && !strings.HasSuffix(s.Domain, "."+c.domain) {
				return nil, fmt.Errorf("the domain %s is outside its issuer's; use %s or a name under it", s.Domain, c.domain)
			}
			c.domain = s.Domain
		}
		c.roles = slices.DeleteFunc(c.roles, func(r Role) bool { return !slices.Contains(s.Roles, r) })
		c.allowance = c.allowance.narrow(s.Allowance)
		if s.IssuedAt.After(c.start) {
			c.start = s.IssuedAt
		}
		if s.Expires.Before(c.expires) {
			c.expires = s.Expires
		}
	}
	c.setNames()
	c.bindHolder()
	c.own, c.local = sync.OnceValue(c.ownReadings), sync.OnceValue(c.localReadings)
	c.sponsor, c.stranger = c.findSponsor()
	return c, nil
}

// unprovenIssuer reports whether only another organisation says who issued step i. It could
// name one of our own issuers there, so that issuer is neither credited nor charged.
func (c *Credential) unprovenIssuer(i int) bool { return c.root.limit != nil && c.steps[i].proxied }

// hashChain leaves the signatures out, since a signer can make many for one text.
func hashChain(chain string) [sha256.Size]byte {
	tokens := strings.Split(chain, tokenSeparator)
	for i, token := range tokens {
		tokens[i] = token[:strings.LastIndexByte(token, '.')]
	}
	return sha256.Sum256([]byte(strings.Join(tokens, tokenSeparator)))
}

// String returns the chain on one line: its tokens joined by "~", the holder's first.
func (c *Credential) String() string { return c.chain }

// Hash returns the SHA-256 hash of the chain without its signatures. Packets
// name their signer's credential by it.
func (c *Credential) Hash() [32]byte { return c.hash }

// Key returns the holder's public key, which the caller must not change.
func (c *Credential) Key() ed25519.PublicKey { return c.steps[0].key }

// ID returns the holder's id.
func (c *Credential) ID() ID { return c.steps[0].id }

// Domain returns the holder's domain, or else the nearest issuer's, or "".
func (c *Credential) Domain() string { return c.domain }

// Root returns the id of the root at which the chain ends.
func (c *Credential) Root() ID { return c.root.id }

// Voucher returns the issuer that vouches for the chain's root, if that is another
// organisation's.
func (c *Credential) Voucher() (ID, bool) {
	if c.root.voucher == nil {
		return ID{}, false
	}
	return c.root.voucher.ID(), true
}

// OfOwnOrganisation reports whether c's root is our own, or was so by our issuer's word.
func (c *Credential) OfOwnOrganisation() bool { return c.root.voucher == nil || c.root.former }

// Claims returns a copy of the holder's own step, not narrowed by the others.
func (c *Credential) Claims() Claims { return c.steps[0].clone() }

func (s step) clone() Claims {
	own := s.Claims
	own.Roles, own.Publish, own.Subscribe = slices.Clone(own.Roles), slices.Clone(own.Publish), slices.Clone(own.Subscribe)
	return own
}

// Has reports whether every step has the role.
func (c *Credential) Has(role Role) bool { return slices.Contains(c.roles, role) }

// Expires returns the earliest expiry in the chain.
func (c *Credential) Expires() time.Time { return c.expires }

// Allowance returns the lowest rates and bursts in the chain.
func (c *Credential) Allowance() Allowance { return c.allowance }

// Sponsors returns the issuers between the holder and the root, nearest first.
func (c *Credential) Sponsors() []Sponsor {
	var sponsors []Sponsor
	for below, s := range c.steps[1:] {
		if !c.unprovenIssuer(below) {
			sponsors = append(sponsors, Sponsor{ID: s.id, Name: s.Name, Allowance: s.Allowance})
		}
	}
	return sponsors
}

// ValidAt returns nil if every step is in force at t. From the moment of
// expiry the error wraps [ErrExpired]. More than 30 seconds before the start
// it wraps [ErrUntrusted].
func (c *Credential) ValidAt(t time.Time) error {
	if !t.Before(c.expires) {
		return c.expiredError()
	}
	if t.Before(c.start.Add(-startLeeway)) {
		return fmt.Errorf("%w: that of %q starts at %s, which is %s ahead; check the clocks here and at its issuer",
			ErrUntrusted, c.Name(), c.start.Format(time.RFC3339), c.start.Sub(t).Round(time.Second))
	}
	return nil
}

func (c *Credential) expiredError() error {
	when := c.expires.Format(time.RFC3339)
	if c.root.until.Equal(c.expires) {
		return fmt.Errorf("%w: that of %q ended at %s with the trust in its root; ask the relay's operator to renew that", ErrExpired, c.Name(), when)
	}
	if c.root.end.Equal(c.expires) {
		return fmt.Errorf("%w: that of %q ended at %s with its root, which was replaced; get one under the new root", ErrExpired, c.Name(), when)
	}
	for _, s := range c.steps[1:] {
		if s.Expires.Equal(c.expires) {
			return fmt.Errorf("%w: that of %q ended at %s with that of its issuer %q; the issuer needs a new one first",
				ErrExpired, c.Name(), when, s.Name)
		}
	}
	return fmt.Errorf("%w: that of %q ended at %s; ask its issuer for a new one", ErrExpired, c.Name(), when)
}
