package listfile

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-relay/weir/blacklist/lists"
)

// rbldnsd's dnset holds addresses backwards, and a file does not say that it is one.

// plainMark starts a plain list that could be taken for a dnset.
const plainMark = "# format: plain"

var errDirection = errors.New("it could be an rbldnsd dnset, where 7.2.0.192 means 192.0.2.7, or hold its addresses as they are written; " +
	"give --format dnset for the first, and --format plain for the second (in a file for rbldnsd, put `$DATASET ip4set @` before the addresses and `$DATASET dnset @` before the names)")

// shapes counts a file's entries by what they say of its direction.
type shapes struct {
	names  int // of rbldnsd's types, only a dnset holds them
	others int // ranges, ids and the like, which a dnset does not hold
	dotted int // numbers and dots, and of those:

	forwards, backwards int // the addresses that make sense only so
	local               int // the private and loopback ones, as written
}

// examples are the test point of every list, and the ranges that samples use.
var examples = []netip.Prefix{
	testAddress.Prefix, netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("198.51.100.0/24"), netip.MustParsePrefix("203.0.113.0/24"),
}

// likelier reports whether a makes sense in a list, and its reverse does not.
func likelier(a, reverse netip.Addr) bool {
	ofClient := func(a netip.Addr) bool { return a.As4()[0] > 0 && a.As4()[0] < 224 }
	return ofClient(a) && !ofClient(reverse) || slices.ContainsFunc(examples, func(p netip.Prefix) bool { return p.Contains(a) })
}

func (s *shapes) count(entry string) {
	switch {
	case isID(entry), strings.HasPrefix(entry, "="), strings.Contains(entry, ","), entry == "127.0.0.2":
		s.others++
	case !isAddress(entry) || strings.HasPrefix(entry, "*.") || entry[0] == '.' || strings.Count(entry, ".") > 4 && !strings.Contains(entry, "-"):
		s.names++
	case strings.ContainsAny(entry, "/-:"):
		s.others++
	default:
		s.dotted++
		if addr, _ := netip.ParseAddr(entry); addr.Is4() {
			b := addr.As4()
			switch reverse := netip.AddrFrom4([4]byte{b[3], b[2], b[1], b[0]}); {
			case likelier(reverse, addr):
				s.backwards++
			case likelier(addr, reverse):
				s.forwards++
			case addr.IsPrivate() || addr.IsLoopback():
				s.local++
			}
		}
	}
}

func (s *shapes) mixed() bool { return s.names > 0 && s.dotted > 0 }

// reversed allows for strays. By chance, about one in eight of a dnset's addresses makes sense only backwards.
func (s *shapes) reversed() bool { return s.backwards*20 > s.dotted }

func (s *shapes) asWritten() bool { return !s.reversed() && (s.forwards > 0 || s.local == s.dotted) }

// mayBeDnset reports whether nothing tells a file with no mark of its format from a dnset.
func (s *shapes) mayBeDnset() bool {
	return s.mixed() && (s.reversed() || s.others == 0 && !s.asWritten())
}

func needsPlainMark(listings []lists.Listing) bool {
	var written shapes
	for _, l := range listings {
		written.count(l.String())
	}
	return written.mayBeDnset()
}

// rbldnsdType returns the format for a file that has no $DATASET line, and is surely or only likely rbldnsd's.
// A few names among many addresses may be strays, which rbldnsd would skip.
func (s *shapes) rbldnsdType(surely, given bool) (string, error) {
	switch {
	case s.names == 0 && s.others == 0 && s.reversed() && !given:
		return "", errDirection
	case s.names == 0, s.mixed() && s.asWritten(), s.dotted == 0 && s.others > 0:
		return "rbldnsd", nil
	case s.mixed() && (s.others+s.forwards > 0 || !s.reversed() && (s.dotted > 10*s.names || !surely)):
		return "", errDirection
	}
	return "dnset", nil
}
