package lists

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
)

// A path is a key as bytes that sort like a walk through its zone, a wide key
// just before those inside it. It is a kind, a body and a shape:
//
//	'4' or '6'  the address            the prefix's length
//	'i'         the id                 0
//	'n'         "example.spam."        the reach
type path string

const (
	kindIP4    = '4'
	kindIP6    = '6'
	kindID     = 'i'
	kindDomain = 'n'

	maxPath = dnstext.MaxName + 3
)

func pathOf(k Key) path {
	var room [maxPath]byte
	return path(appendPath(room[:0], k))
}

func appendPath(b []byte, k Key) []byte {
	switch addr := k.Prefix.Addr(); {
	case addr.Is4():
		raw := addr.As4()
		return append(append(append(b, kindIP4), raw[:]...), byte(k.Prefix.Bits()))
	case addr.Is6():
		raw := addr.As16()
		return append(append(append(b, kindIP6), raw[:]...), byte(k.Prefix.Bits()))
	case k.Domain == "":
		return append(append(append(b, kindID), k.ID...), 0)
	}
	b = append(b, kindDomain)
	for end := len(k.Domain); end >= 0; {
		dot := strings.LastIndexByte(k.Domain[:end], '.')
		b, end = append(append(b, k.Domain[dot+1:end]...), '.'), dot
	}
	return append(b, byte(k.Reach))
}

// widen shortens, in place, the prefix whose path is b.
func widen(b []byte, bits byte) []byte {
	if tail := b[1+bits/8 : len(b)-1]; len(tail) > 0 {
		tail[0] &^= 0xff >> (bits % 8)
		clear(tail[1:])
	}
	b[len(b)-1] = bits
	return b
}

func (p path) kind() byte   { return p[0] }
func (p path) body() string { return string(p[1 : len(p)-1]) }
func (p path) shape() byte  { return p[len(p)-1] }

func (p path) key() Key {
	switch p.kind() {
	case kindID:
		return Key{ID: p.body()}
	case kindDomain:
		labels := strings.Split(strings.TrimSuffix(p.body(), "."), ".")
		slices.Reverse(labels)
		return Key{Domain: strings.Join(labels, "."), Reach: Reach(p.shape())}
	}
	addr, _ := netip.AddrFromSlice([]byte(p.body()))
	return Key{Prefix: netip.PrefixFrom(addr, int(p.shape()))}
}
