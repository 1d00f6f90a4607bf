package lists

import (
	"net/netip"
	"strings"
	"time"
	"unicode"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/internal/dnstext"
	"github.com/weir-relay/weir/identity"
)

// maxShown bounds the part of a listing's reason that a client is told, in bytes.
const maxShown = 200

// Match judges a party. It is allowed if any part of it is, and otherwise
// listed if any part is, the address first.
func (t *Table) Match(now time.Time, s blacklist.Subject) blacklist.Verdict {
	found, part := t.decide(now, s)
	if !found.Lists() {
		return blacklist.Verdict{Allowed: found.List == Allowed}
	}
	return blacklist.Verdict{Status: blacklist.Listed, ByAddress: part.Prefix.IsValid(), Reason: explain(part, found.Listing)}
}

// decide returns the entry that decides about a party, if any, and the part that it covers.
func (t *Table) decide(now time.Time, s blacklist.Subject) (listed Found, part Key) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, k := range [...]Key{AddrKey(s.Addr), {ID: dnstext.Canonical(s.ID)}, {Domain: dnstext.Canonical(s.Domain)}} {
		if k == (Key{}) {
			continue
		}
		switch found, ok := t.find(now, k); {
		case found.List == Allowed:
			return found, k
		case ok && !listed.Lists():
			listed, part = found, k
		}
	}
	return listed, part
}

// kind returns "address", "prefix", "identity" or "domain".
func (k Key) kind() string {
	switch {
	case k.ID != "":
		return "identity"
	case k.Domain != "":
		return "domain"
	case k.Prefix.IsSingleIP():
		return "address"
	}
	return "prefix"
}

func (k Key) describe() string { return "the " + k.kind() + " " + k.String() }

// explain tells the owner of a part about its listing, but not the list's name.
func explain(part Key, l Listing) string {
	var detail string
	if reason := Printable(l.Reason, maxShown); reason != "" {
		detail = " (" + reason + ")"
	}
	if !l.Until.IsZero() {
		detail += " until " + l.Until.UTC().Format(time.RFC3339)
	}
	return part.describe() + " is on the relay's blocklist" + detail + "; ask its operator to remove it"
}

// Printable returns a reason as one line of at most limit bytes of UTF-8, with
// a space for each character that a terminal might act on.
func Printable(reason string, limit int) string {
	reason = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, reason)
	return strings.TrimSpace(strings.ToValidUTF8(reason[:min(len(reason), limit)], ""))
}

// SubjectOf returns what the lists are asked about a party. Either argument may be zero.
func SubjectOf(addr netip.Addr, cred *identity.Credential) blacklist.Subject {
	subject := blacklist.Subject{Addr: addr}
	if cred != nil {
		// Another organisation could claim a domain that is allowed here.
		if _, foreign := cred.Voucher(); !foreign {
			subject.Domain = cred.Domain()
		}
		subject.ID = cred.Signer().ID
	}
	return subject
}
