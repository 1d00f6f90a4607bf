package policies

import "net/netip"

// Network returns the prefix whose limits an address shares.
func (r *RateLimit) Network(addr netip.Addr) netip.Prefix {
	if addr = addr.Unmap(); addr.Is4() {
		return netip.PrefixFrom(addr, r.IPv4Prefix).Masked()
	}
	return netip.PrefixFrom(addr, r.IPv6Prefix).Masked()
}
