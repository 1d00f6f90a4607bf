package policies

import (
	"net/netip"
	"slices"
)

// Exempts reports whether an address is free of the per-prefix limits.
func (r *RateLimit) Exempts(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	return slices.ContainsFunc(r.Exempt, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// Network returns the prefix whose limits an address shares.
func (r *RateLimit) Network(addr netip.Addr) netip.Prefix {
	if addr = addr.Unmap(); addr.Is4() {
		return netip.PrefixFrom(addr, r.IPv4Prefix).Masked()
	}
	return netip.PrefixFrom(addr, r.IPv6Prefix).Masked()
}
