package identity

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// A Role is something that a party may do besides publishing and subscribing.
type Role string

// The roles.
const (
	RoleRelay  Role = "relay"  // serves clients and links to other relays
	RoleAdmin  Role = "admin"  // administers relays
	RoleIssuer Role = "issuer" // issues credentials no wider than its own
)

var allRoles = []Role{RoleRelay, RoleAdmin, RoleIssuer}

func (r Role) unknown() bool { return !slices.Contains(allRoles, r) }

// Claims are what one step of a chain says about its holder. What the holder
// may really do also depends on the steps above: ask the [Credential].
type Claims struct {
	// Name is 1 to 64 printable characters, with no space at either end and
	// not in the form of an id, an IP address or a prefix. It is the last part of [Credential.Name].
	Name string
	// Domain is an optional DNS name, at or under the issuer's if that has one.
	Domain string

	Roles              []Role
	Publish, Subscribe []Grant
	Allowance          Allowance

	// Invite optionally names the issuer's invitation that the holder used.
	Invite string
	// SingleUse says that the invitation was for this holder alone.
	SingleUse bool
	// FirstID is the id of the holder's first key, if it has replaced that.
	FirstID ID
	// Revision grows each time that the issuer changes the holder's terms.
	Revision int64
	// Custodian is the relay that holds the key, and zero if the holder does.
	Custodian Custodian

	// IssuedAt starts the step's life; when issuing, zero means now.
	IssuedAt time.Time
	// Expires ends it, and is rounded up to a whole second when issuing.
	Expires time.Time
	// RenewUntil is how long the holder may ask for a successor. Zero is never.
	RenewUntil time.Time
}

const (
	maxLabel  = 64
	maxDomain = 253
	maxGrants = 256
	// lastSecond ends the year 9999, the last that RFC 3339 can write.
	lastSecond = 253402300799
)

var (
	idForm      = regexp.MustCompile(`^[A-Za-z2-7]{52}$`)
	domainLabel = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
)

// check judges all but the grants, which newGrant judges as it parses them.
func (c Claims) check() error {
	if err := checkName(c.Name); err != nil {
		return err
	}
	if c.Domain != "" && !isDomain(c.Domain) {
		return fmt.Errorf("%.80q is not a domain; use a DNS name in ASCII, such as example.org", c.Domain)
	}
	if c.Invite != "" && !isLabel(c.Invite) {
		return fmt.Errorf("%.80q cannot name an invite; use 1 to %d printable characters", c.Invite, maxLabel)
	}
	if err := c.checkCustodian(); err != nil {
		return err
	}
	if !inRange(c.IssuedAt) || !inRange(c.Expires) || !c.RenewUntil.IsZero() && !inRange(c.RenewUntil) {
		return errors.New("a time is missing or out of range; give a start and an expiry between 1970 and 9999")
	}
	if !c.Expires.After(c.IssuedAt) {
		return errors.New("the expiry is not after the start; give a life of at least a second")
	}
	return c.Allowance.check()
}

func inRange(t time.Time) bool { return t.Unix() >= 0 && t.Unix() <= lastSecond }

// checkName keeps names apart from the other ways of pointing at a party, so
// that none can pose as another's id in a filter or as an address in a ban.
func checkName(name string) error {
	if !isLabel(name) {
		return fmt.Errorf("%.80q cannot be a name; use 1 to %d printable characters with no space at either end", name, maxLabel)
	}
	_, notAddr := netip.ParseAddr(name)
	_, notPrefix := netip.ParsePrefix(name)
	if notAddr == nil || notPrefix == nil || idForm.MatchString(name) {
		return fmt.Errorf("the name %q could be taken for an id or an address; choose another", name)
	}
	return nil
}

// isLabel reports whether s is short and safe to show in a terminal or a log.
func isLabel(s string) bool {
	return s != "" && utf8.ValidString(s) && utf8.RuneCountInString(s) <= maxLabel &&
		s == strings.TrimSpace(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
}

func isDomain(name string) bool {
	if len(name) > maxDomain {
		return false
	}
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if !domainLabel.MatchString(label) {
			return false
		}
	}
	// A last label of digits would let an IPv4 address pass.
	return strings.Trim(labels[len(labels)-1], "0123456789") != ""
}
