package lists

import (
	"net/netip"
	"strings"
	"time"
	"unicode"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/identity"
)

// maxShown bounds the part of a listing's reason that a client is told, in bytes.
const maxShown = 200

// Match judges a party. It is allowed if any part of it is, and otherwise
// listed if any part is, the address first.
func (t *Table) Match(now time.Time, s blacklist.Subject) blacklist.Verdict {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var (
		listed Found
		part   Key
	)
	for _, k := range [...]Key{AddrKey(s.Addr), {ID: canonical(s.ID)}, {Domain: canonical(s.Domain)}} {
		if k == (Key{}) {
			continue
		}
		switch found, ok := t.find(now, k); {
		case found.List == Allowed:
			return blacklist.Verdict{Allowed: true}
		case ok && !listed.Lists():
			listed, part = found, k
		}
	}
	if !listed.Lists() {
		return blacklist.Verdict{}
	}
	return blacklist.Verdict{Status: blacklist.Listed, ByAddress: part.Prefix.IsValid(), Reason: explain(part, listed.Listing)}
}

// explain tells the owner of a part about its listing, but not the list's name.
func explain(part Key, l Listing) string {
	noun := "the address "
	switch part.Zone() {
	case IDs:
		noun = "the identity "
	case Domains:
		noun = "the domain "
	}
	var detail string
	if reason := Printable(l.Reason, maxShown); reason != "" {
		detail = " (" + reason + ")"
	}
	if !l.Until.IsZero() {
		detail += " until " + l.Until.UTC().Format(time.RFC3339)
	}
	return noun + part.String() + " is on the relay's blocklist" + detail + "; ask its operator to remove it"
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
