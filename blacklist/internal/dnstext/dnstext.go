// Package dnstext spells names, addresses and TXT records as DNS blocklists do.
package dnstext

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// MaxName is the most bytes in a name without its final dot.
const MaxName = 253

// Canonical returns a name in lower case, without a final dot.
func Canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// IsName reports whether a canonical name can be put in a query as it is.
func IsName(name string) bool {
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || strings.ContainsFunc(label, NotInLabel) {
			return false
		}
	}
	return len(name) <= MaxName
}

// NotInLabel reports whether a canonical name cannot have r between its dots.
func NotInLabel(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_'
}

// LabelBits returns how many bits of an address one label spells.
func LabelBits(addr netip.Addr) int {
	if addr.Is4() {
		return 8
	}
	return 4
}

// Reverse returns the name of a prefix that ends between two labels, such as 7.2.0.192 or
// *.2.0.192. Unlike dns.ReverseAddr, it spells an IPv4-mapped address as IPv6.
func Reverse(p netip.Prefix) string {
	raw := p.Addr().AsSlice()
	labels := make([]string, 0, 32)
	if !p.IsSingleIP() {
		labels = append(labels, "*")
	}
	for i := p.Bits()/LabelBits(p.Addr()) - 1; i >= 0; i-- {
		if p.Addr().Is4() {
			labels = append(labels, strconv.Itoa(int(raw[i])))
		} else {
			nibble := raw[i/2] >> (4 - i%2*4) & 15
			labels = append(labels, "0123456789abcdef"[nibble:nibble+1])
		}
	}
	return strings.Join(labels, ".")
}

// WithPort adds the DNS port to a server that has none.
func WithPort(server string) string {
	if _, _, err := net.SplitHostPort(server); err == nil {
		return server
	}
	return net.JoinHostPort(strings.Trim(server, "[]"), "53")
}

// Escape spells a string of a TXT record as the DNS library does, so that equal records compare equal.
func Escape(text []byte) string {
	escaped := make([]byte, 0, len(text))
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			escaped = append(escaped, '\\', c)
		case c < ' ' || c > '~':
			escaped = fmt.Appendf(escaped, `\%03d`, c)
		default:
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

// Unescape returns the text of a TXT record, without the \X and \DDD that the DNS library leaves in it.
func Unescape(txt []string) string {
	var b strings.Builder
	for s := strings.Join(txt, ""); ; {
		text, rest, _ := strings.Cut(s, `\`)
		b.WriteString(text)
		if rest == "" {
			return b.String()
		}
		if n, err := strconv.ParseUint(rest[:min(3, len(rest))], 10, 8); err == nil && len(rest) >= 3 {
			b.WriteByte(byte(n))
			s = rest[3:]
		} else {
			b.WriteByte(rest[0])
			s = rest[1:]
		}
	}
}
