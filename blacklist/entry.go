package blacklist

import (
	"fmt"
	"net/netip"
	"regexp"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
)

// An Entry is one item of a policy's blacklist.allow or blacklist.deny: an address, a
// prefix, an id, or a domain and all below it. The zero Entry names nothing.
type Entry struct {
	prefix     netip.Prefix
	id, domain string
}

var (
	idSyntax = regexp.MustCompile(`^[a-z2-7]{52}$`)
	// A last label of digits is a mistyped address, and a lone label is a
	// mistyped id or a party's name. Neither would ever match.
	domainEnding = regexp.MustCompile(`\.[a-z][^.]*$`)
)

// UnmarshalText parses an entry, such as 192.0.2.0/24 or spam.example.
func (e *Entry) UnmarshalText(text []byte) error {
	name := dnstext.Canonical(string(text))
	if addr, err := netip.ParseAddr(name); err == nil {
		addr = unmap(addr)
		*e = Entry{prefix: netip.PrefixFrom(addr, addr.BitLen())}
		return nil
	}
	if prefix, err := netip.ParsePrefix(name); err == nil {
		if prefix != prefix.Masked() {
			return fmt.Errorf("%q has bits set beyond its length; write %q, or the address alone", text, prefix.Masked())
		}
		if addr := prefix.Addr(); addr.Is4In6() {
			prefix = netip.PrefixFrom(addr.Unmap(), prefix.Bits()-96)
		}
		*e = Entry{prefix: prefix}
		return nil
	}
	switch {
	case idSyntax.MatchString(name):
		*e = Entry{id: name}
	case dnstext.IsName(name) && domainEnding.MatchString(name):
		*e = Entry{domain: name}
	default:
		return fmt.Errorf(`%.80q is not an address, prefix, id or domain; write one such as "192.0.2.7", "192.0.2.0/24", the 52 characters of an id, or "spam.example", which includes its subdomains`, text)
	}
	return nil
}

// MarshalText returns the entry in its canonical spelling.
func (e Entry) MarshalText() ([]byte, error) {
	if e.prefix.IsSingleIP() {
		return e.prefix.Addr().MarshalText()
	}
	if e.prefix.IsValid() {
		return e.prefix.MarshalText()
	}
	return []byte(e.id + e.domain), nil
}

// Prefix returns the addresses that e names, if it is not an id or a domain.
func (e Entry) Prefix() (netip.Prefix, bool) { return e.prefix, e.prefix.IsValid() }
