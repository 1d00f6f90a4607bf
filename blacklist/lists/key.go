package lists

import (
	"bytes"
	"fmt"
	"net/netip"
	"strings"
	"unicode/utf8"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/internal/dnstext"
)

// The marks before a domain. Whole needs its own only for a top-level domain,
// which would otherwise pass for a party's name.
var marks = [...]string{Whole: ".", Exact: "=", Below: "*."}

// ParseKey reads an address, a prefix, an id or a domain. "d" covers the domain
// d and all below it, "*.d" only what is below it, and "=d" only d.
func ParseKey(text string) (Key, error) {
	if strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return Key{}, fmt.Errorf("%.80q is not ASCII; write an international domain in its xn-- form", text)
	}
	for reach, mark := range marks {
		if name, ok := strings.CutPrefix(text, mark); ok {
			return DomainKey(name, Reach(reach))
		}
	}
	var entry blacklist.Entry
	if err := entry.UnmarshalText([]byte(text)); err != nil {
		return Key{}, err
	}
	return keyOf(entry), nil
}

func keyOf(entry blacklist.Entry) Key {
	if prefix, ok := entry.Prefix(); ok {
		return Key{Prefix: prefix}
	}
	name, _ := entry.MarshalText() // never fails
	if bytes.ContainsRune(name, '.') {
		return Key{Domain: string(name)}
	}
	return Key{ID: string(name)}
}

// DomainKey returns the key of a domain, which may be a top-level one.
func DomainKey(name string, reach Reach) (Key, error) {
	domain := dnstext.Canonical(name)
	if !dnstext.IsName(domain) || domain[strings.LastIndexByte(domain, '.')+1] < 'a' {
		return Key{}, fmt.Errorf(`%.80q is not a domain; write one such as "spam.example", in ASCII`, name)
	}
	return Key{Domain: domain, Reach: reach}, nil
}

// AddrKey returns the key of one address.
func AddrKey(addr netip.Addr) Key {
	addr = addr.Unmap()
	return Key{Prefix: netip.PrefixFrom(addr, addr.BitLen())}
}

// String returns the key as [ParseKey] reads it.
func (k Key) String() string {
	switch {
	case k.Prefix.IsSingleIP():
		return k.Prefix.Addr().String()
	case k.Prefix.IsValid():
		return k.Prefix.String()
	case k.Domain == "":
		return k.ID
	case k.Reach == Whole && strings.Contains(k.Domain, "."):
		return k.Domain
	}
	return marks[k.Reach] + k.Domain
}
