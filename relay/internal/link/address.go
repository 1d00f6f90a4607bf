package link

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/conn"
)

// ownAddress returns where others may dial this relay, or "". before is what it last returned.
func (m *Manager) ownAddress(listening net.Addr, before string) string {
	listen, err := netip.ParseAddrPort(listening.String())
	switch host := listen.Addr().Unmap(); {
	case m.setup.Public != "":
		return m.setup.Public
	case err != nil:
		return ""
	case !host.IsLoopback() && !host.IsUnspecified():
		return listen.String()
	}
	best, _ := netip.ParseAddrPort(before) // the zero address, if there is none
	for _, l := range m.all() {
		local, err := netip.ParseAddrPort(l.Raw().LocalAddr().String())
		if err != nil {
			continue
		}
		near, far := local.Addr().Unmap(), conn.AddrOf(l.Raw())
		switch {
		case listen.Addr().IsLoopback() && (far.IsLoopback() || far == near): // only a relay on this machine can use it
			return listen.String()
		case listen.Addr().IsUnspecified() && (!best.IsValid() || best.Addr().IsLoopback() && !near.IsLoopback()):
			best = netip.AddrPortFrom(near, listen.Port())
		}
	}
	if !best.IsValid() {
		return ""
	}
	return best.String()
}

// connect opens the connection for a dialer. If another organisation has given the address, it
// dials the very address that it has checked, since a name may resolve otherwise the next time.
func (m *Manager) connect(ctx context.Context, d *dialer) (net.Conn, error) {
	if d.expected == nil || !d.expected.Foreign || m.setup.Policy.Load().Mesh.DialPrivate {
		return m.setup.Dial(ctx, "tcp", d.address)
	}
	host, port, err := net.SplitHostPort(d.address)
	if err != nil {
		return nil, err
	}
	addrs, err := m.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	err = wire.Refuse(wire.NotGranted, "another organisation's relay gives the address %q, which is not public; to dial such addresses, set mesh.dial_private", d.address)
	addrs = slices.DeleteFunc(addrs, func(addr netip.Addr) bool { return !isPublic(addr) })
	for _, addr := range addrs[:min(len(addrs), maxResolved)] {
		var raw net.Conn
		raw, err = m.setup.Dial(ctx, "tcp", net.JoinHostPort(addr.Unmap().String(), port))
		if err == nil {
			return raw, nil
		}
	}
	return nil, err
}

// maxResolved is how many of a name's addresses are tried.
const maxResolved = 4

func (m *Manager) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	return m.setup.LookupIP(ctx, "ip", host)
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// special are for local use though [netip.Addr.IsPrivate] does not say so, or can wrap a private IPv4 address.
	special = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"),
		netip.MustParsePrefix("2001::/23"), netip.MustParsePrefix("2002::/16"),
	}
)

func isPublic(addr netip.Addr) bool {
	addr = addr.Unmap()
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && (addr.Is4() || globalIPv6.Contains(addr)) &&
		!slices.ContainsFunc(special, func(p netip.Prefix) bool { return p.Contains(addr) })
}
