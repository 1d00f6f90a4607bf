package blacklist

import (
	"net/netip"
	"strings"

	"github.com/miekg/dns"
	"golang.org/x/net/publicsuffix"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
)

// A Subject is a party to be judged. Parts that are not known are left zero.
type Subject struct {
	Addr       netip.Addr
	ID, Domain string
}

func (s Subject) normalized() Subject {
	return Subject{Addr: unmap(s.Addr), ID: dnstext.Canonical(s.ID), Domain: dnstext.Canonical(s.Domain)}
}

// describe names one part of s to its owner.
func (s Subject) describe(kind Kind) string {
	switch kind {
	case Address:
		return "the address " + s.Addr.String()
	case Identity:
		return "the identity " + s.ID
	default:
		return "the domain " + s.Domain
	}
}

// registeredAbove returns the registered domain of a name that is below one, or else "". Each
// user of a host such as github.io has a registered domain of its own.
func registeredAbove(name string) string {
	if registered, err := publicsuffix.EffectiveTLDPlusOne(name); err == nil && registered != name {
		return registered
	}
	return ""
}

// unmap undoes the spellings of an address that a prefix would not contain.
func unmap(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

var carrierNAT = netip.MustParsePrefix("100.64.0.0/10")

func isPublic(addr netip.Addr) bool {
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && !carrierNAT.Contains(addr)
}

// A question is an address or a name to look up in a zone.
type question struct {
	addr netip.Addr
	name string
}

// question returns what to ask z about one part of s, if anything.
func (z Zone) question(s Subject, kind Kind) (question, bool) {
	name := s.Domain
	switch kind {
	case Address:
		return question{addr: s.Addr}, z.covers(s.Addr) && (z.Private || isPublic(s.Addr))
	case Identity:
		name = s.ID
	}
	// No zone can list a name that cannot be asked for.
	return question{name: name}, dnstext.IsName(name) && len(name)+1+len(z.Name) <= dnstext.MaxName
}

// covers reports whether z may hold addr. A zone named like one of a relay's own
// holds one family, and its wildcards would match names of the other: *.0.0.2
// stands for both 2.0.0.0/24 and 2000::/12.
func (z Zone) covers(addr netip.Addr) bool {
	return addr.Is4() && !strings.HasPrefix(z.Name, "ip6.") || addr.Is6() && !strings.HasPrefix(z.Name, "ip4.")
}

// in returns the name to query in a zone.
func (q question) in(zone string) string {
	name := q.name
	if q.addr.IsValid() {
		name = dnstext.Reverse(netip.PrefixFrom(q.addr, q.addr.BitLen()))
	}
	return dns.Fqdn(name + "." + zone)
}

func (q question) String() string {
	if q.addr.IsValid() {
		return q.addr.String()
	}
	return q.name
}
