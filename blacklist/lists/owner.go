package lists

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
)

// A Zone is the first label of one of the four DNS zones that hold listings.
type Zone string

// The zones.
const (
	IP4     Zone = "ip4"
	IP6     Zone = "ip6"
	IDs     Zone = "id"
	Domains Zone = "domain"
)

// Zones returns all four zones.
func Zones() []Zone { return []Zone{IP4, IP6, IDs, Domains} }

// Zone returns the zone that k belongs in.
func (k Key) Zone() Zone {
	switch {
	case k.Prefix.Addr().Is4():
		return IP4
	case k.Prefix.IsValid():
		return IP6
	case k.Domain != "":
		return Domains
	}
	return IDs
}

// Owners returns the names that stand for k in its zone, relative to it, such
// as 7.2.0.192 or *.2.0.192. A prefix that ends inside a label takes up to 128
// names, and a whole domain two. In a zone file a longer name hides part of a
// wildcard, so the owners of nested keys cannot simply be put together.
func (k Key) Owners() []string {
	switch {
	case k.Prefix.IsValid():
		var owners []string
		for _, p := range split(k.Prefix) {
			owners = append(owners, dnstext.Reverse(p))
		}
		return owners
	case k.Domain == "":
		return []string{k.ID}
	case k.Reach == Exact:
		return []string{k.Domain}
	case k.Reach == Below:
		return []string{"*." + k.Domain}
	}
	return []string{k.Domain, "*." + k.Domain}
}

// OwnerCount returns the length of [Key.Owners], at less cost.
func (k Key) OwnerCount() int {
	if !k.Prefix.IsValid() {
		return len(k.Owners())
	}
	return 1 << (-k.Prefix.Bits() & (dnstext.LabelBits(k.Prefix.Addr()) - 1))
}

// split divides a prefix into the fewest that end between two labels.
func split(p netip.Prefix) []netip.Prefix {
	if p.Bits()%dnstext.LabelBits(p.Addr()) == 0 {
		return []netip.Prefix{p}
	}
	low, high := halves(p)
	return append(split(low), split(high)...)
}

func halves(p netip.Prefix) (low, high netip.Prefix) {
	raw := p.Addr().AsSlice()
	raw[p.Bits()/8] |= 0x80 >> (p.Bits() % 8)
	addr, _ := netip.AddrFromSlice(raw)
	return netip.PrefixFrom(p.Addr(), p.Bits()+1), netip.PrefixFrom(addr, p.Bits()+1)
}

// ParseOwner returns the key that a name, relative to its zone, stands for. A
// domain is Exact, or Below if it is a wildcard.
func ParseOwner(zone Zone, owner string) (Key, error) {
	name, wild := strings.CutPrefix(strings.ToLower(owner), "*.")
	switch zone {
	case IP4, IP6:
		if owner == "*" {
			name, wild = "", true
		}
		if p, ok := parseReversed(zone, name); ok && wild != p.IsSingleIP() && !p.Addr().Is4In6() {
			return Key{Prefix: p}, nil
		}
		return Key{}, fmt.Errorf("%.80q names no address in the %s zone; write the address backwards, an octet (ip4) or a hex digit (ip6) to a label, as in 7.2.0.192 or *.2.0.192", owner, zone)
	case IDs:
		if key, err := ParseKey(owner); err == nil && key.ID != "" {
			return key, nil
		}
		return Key{}, fmt.Errorf("%.80q is not an id; use the 52 letters and digits that `weir id` prints", owner)
	}
	if wild {
		return DomainKey(name, Below)
	}
	return DomainKey(name, Exact)
}

// parseReversed returns the addresses at or under a lower-case name in an
// address zone: 2.0.192 gives 192.0.2.0/24. It leaves IPv4-mapped ones mapped.
func parseReversed(zone Zone, name string) (netip.Prefix, bool) {
	raw, width, base := make([]byte, 16), 4, 16
	if zone == IP4 {
		raw, width, base = raw[:4], 8, 10
	}
	bits := 0
	if name != "" {
		for _, label := range slices.Backward(strings.Split(name, ".")) {
			n, err := strconv.ParseUint(label, base, width)
			if err != nil || len(label) > 1 && label[0] == '0' || bits == 8*len(raw) {
				return netip.Prefix{}, false
			}
			raw[bits/8] |= byte(n) << (8 - width - bits%8)
			bits += width
		}
	}
	addr, _ := netip.AddrFromSlice(raw)
	return netip.PrefixFrom(addr, bits), true
}
