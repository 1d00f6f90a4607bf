package blacklist

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// An Entry names an address, a prefix, an id, or a domain and all below it.
// The zero Entry names nothing.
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
	name := canonical(string(text))
	if addr, err := netip.ParseAddr(name); err == nil {
		addr = plain(addr)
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
	case isName(name) && domainEnding.MatchString(name):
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

// An entrySet finds entries at a cost that does not grow with their number.
type entrySet struct {
	entries map[Entry]bool
	lengths []int // of the prefixes among them
}

func newEntrySet(entries []Entry) entrySet {
	set := entrySet{entries: make(map[Entry]bool, len(entries))}
	for _, e := range entries {
		set.entries[e] = true
		if e.prefix.IsValid() && !slices.Contains(set.lengths, e.prefix.Bits()) {
			set.lengths = append(set.lengths, e.prefix.Bits())
		}
	}
	delete(set.entries, Entry{})
	return set
}

// find returns the first part of s that is in the set, the address first.
func (set entrySet) find(s Subject) (Kind, bool) {
	for _, bits := range set.lengths {
		if prefix, err := s.Addr.Prefix(bits); err == nil && set.entries[Entry{prefix: prefix}] {
			return Address, true
		}
	}
	if set.entries[Entry{id: s.ID}] {
		return Identity, true
	}
	for name := s.Domain; name != ""; _, name, _ = strings.Cut(name, ".") {
		if set.entries[Entry{domain: name}] {
			return Domain, true
		}
	}
	return "", false
}
