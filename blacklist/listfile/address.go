package listfile

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// isAddress reports whether an entry is meant as an address or a range, well formed
// or not. No top-level domain starts with a digit, and ids have no dot.
func isAddress(entry string) bool {
	if strings.Contains(entry, ":") {
		return !strings.Contains(entry, "://")
	}
	entry, _, _ = strings.Cut(entry, "/")
	if dot := strings.LastIndexByte(entry, '.'); dot >= 0 && dot+1 < len(entry) && isDigit(entry[dot+1]) {
		return true
	}
	return entry != "" && strings.Trim(entry, "0123456789.-*") == ""
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// A partialAddr is an address of which only the first bits may have been written.
type partialAddr struct {
	addr netip.Addr
	bits int
}

// A notation reads one address.
type notation func(text string) (partialAddr, error)

// appendRange appends the prefixes of an address, a CIDR range or first-last.
func (parse notation) appendRange(dst []netip.Prefix, entry string) ([]netip.Prefix, error) {
	if from, to, ok := strings.Cut(entry, "-"); ok {
		return parse.appendSpan(dst, from, to)
	}
	text, length, hasLength := strings.Cut(entry, "/")
	b, err := parse(text)
	if err != nil {
		return dst, err
	}
	if hasLength {
		n, err := strconv.ParseUint(length, 10, 8)
		b.bits = int(n)
		if err != nil || b.bits > b.addr.BitLen() {
			return dst, fmt.Errorf("the length after the slash must be 0 to %d", b.addr.BitLen())
		}
	}
	p := netip.PrefixFrom(b.addr, b.bits)
	if p != p.Masked() {
		return dst, fmt.Errorf("it has host bits set; write %v for the network or %v for the host", p.Masked(), b.addr)
	}
	return append(dst, unmapped(p)), nil
}

func (parse notation) appendSpan(dst []netip.Prefix, from, to string) ([]netip.Prefix, error) {
	first, err := parse(from)
	if err != nil {
		return dst, err
	}
	if isNumber(to) && first.addr.Is4() { // it replaces the last octet that was written
		to = from[:strings.LastIndexByte(from, '.')+1] + to
	}
	end, err := parse(to)
	if err != nil {
		return dst, err
	}
	last := lastOf(netip.PrefixFrom(end.addr, end.bits))
	if last.BitLen() != first.addr.BitLen() || last.Less(first.addr) {
		return dst, errors.New("a range goes from a lower address to a higher one of the same family")
	}
	for at := first.addr; at.IsValid() && !last.Less(at); {
		p := netip.PrefixFrom(at, at.BitLen())
		for p.Bits() > 0 {
			wider := netip.PrefixFrom(at, p.Bits()-1)
			if wider != wider.Masked() || last.Less(lastOf(wider)) {
				break
			}
			p = wider
		}
		dst, at = append(dst, unmapped(p)), lastOf(p).Next()
	}
	return dst, nil
}

func unmapped(p netip.Prefix) netip.Prefix {
	if p.Addr().Is4In6() {
		return netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p
}

func lastOf(p netip.Prefix) netip.Addr {
	b := p.Addr().As16()
	for i, free := 15, p.Addr().BitLen()-p.Bits(); free > 0; i, free = i-1, free-8 {
		b[i] |= byte(1<<min(free, 8) - 1)
	}
	if p.Addr().Is4() {
		return netip.AddrFrom16(b).Unmap()
	}
	return netip.AddrFrom16(b)
}

// inFull is the notation on which all programs agree.
func inFull(text string) (partialAddr, error) {
	addr, err := netip.ParseAddr(text)
	if err == nil && addr.Zone() == "" {
		return partialAddr{addr, addr.BitLen()}, nil
	}
	switch b, err := abbreviated(text); {
	case err != nil:
		return b, err
	case b.bits < b.addr.BitLen():
		return b, errors.New("the address is cut short; write it in full, or use --format rbldnsd, where it means a prefix")
	default:
		return b, fmt.Errorf("some programs read a leading zero as octal; write %v if that is meant", b.addr)
	}
}

var errAddress = errors.New("not an address; write one like 192.0.2.7, 192.0.2.0/24, 192.0.2.1-192.0.2.9 or 2001:db8::/32")

// abbreviated is rbldnsd's notation: the last octets or groups may be left out, and
// a leading zero means nothing.
func abbreviated(text string) (partialAddr, error) {
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		return partialAddr{addr, addr.BitLen()}, nil
	}
	separator, base, width, size := ".", 10, 1, 4
	if strings.Contains(text, ":") {
		separator, base, width, size = ":", 16, 2, 16
	}
	var b [16]byte
	n := 0
	for part := range strings.SplitSeq(text, separator) {
		v, err := strconv.ParseUint(part, base, 8*width)
		if err != nil || n == size {
			return partialAddr{}, errAddress
		}
		b[n] = byte(v >> 8)
		n += width
		b[n-1] = byte(v)
	}
	addr, _ := netip.AddrFromSlice(b[:size])
	return partialAddr{addr, 8 * n}, nil
}
