package listfile

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
	"github.com/weir-relay/weir/blacklist/lists"
)

const (
	// noOrigin stands in for the name of a zone that the file does not give.
	noOrigin = "-."
	// A name with this record is an exception: it exists, so no wildcard answers for it.
	exceptionCPU, exceptionOS = "weir", "exception"
)

// A zoneFile is the state of reading a DNS zone in the format of RFC 1035.
type zoneFile struct {
	*collector
	apex    string
	records int
	early   map[lists.Key]string // TXT records that have no A record yet

	rest     []byte // of the line, for the parser
	unparsed int    // bytes since the last record
}

func readZone(c *collector) {
	z := zoneFile{collector: c, apex: noOrigin, early: map[lists.Key]string{}}
	// The parser stops at an error, so a new one takes over on the next line.
	for z.nextLine() {
		parser := dns.NewZoneParser(&z, z.apex, "")
		parser.SetDefaultTTL(1)
		for rr, ok := parser.Next(); ok && !c.full; rr, ok = parser.Next() {
			z.unparsed = 0
			c.fail(z.record(rr))
		}
		if z.unparsed > maxRecord {
			c.fail(fmt.Errorf("the record is longer than %d MiB; close its bracket or quote", maxRecord>>20))
			return
		}
		// dig prints the signatures of a transfer among its records.
		if err := parser.Err(); err != nil && !slices.Contains(strings.Fields(c.line), "TSIG") {
			cause, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "dns: "), " at line: ")
			c.fail(errors.New(cause))
		}
		z.unparsed = 0
	}
	if len(z.early) > 0 {
		c.warnings.add("TXT records list nothing without an A record", func() string { return count(len(z.early), "name") + " skipped" })
	}
	z.joinDomains()
}

func firstWord(s string) string {
	word, _ := cutWord(s)
	return word
}

func (z *zoneFile) record(rr dns.RR) error {
	z.records++
	z.full = z.full || z.records > 3*maxListings // $GENERATE makes many of one line
	h := rr.Header()
	owner := strings.ToLower(h.Name)
	if h.Rrtype == dns.TypeSOA {
		z.apex = owner
	}
	switch rr.(type) {
	case *dns.SOA, *dns.NS, *dns.RRSIG, *dns.NSEC, *dns.NSEC3, *dns.NSEC3PARAM, *dns.DNSKEY:
		return nil
	}
	if z.format == "rpz" {
		return z.rule(owner, rr)
	}
	var l lists.Listing
	switch rr := rr.(type) {
	case *dns.TXT:
		if k, err := z.key(owner); err == nil && !isTestPoint(k) {
			z.setReason(k, cleanLine(dnstext.Unescape(rr.Txt)))
		}
		return nil
	case *dns.A:
		answer, _ := netip.AddrFromSlice(rr.A.To4())
		if !answer.IsValid() {
			return errors.New("the A record has no address")
		} else if !answer.IsLoopback() || owner == z.apex {
			return z.skipRecord(h)
		}
		l.Code = z.code(answer)
	case *dns.HINFO:
		if rr.Cpu != exceptionCPU || rr.Os != exceptionOS {
			return z.skipRecord(h)
		}
		l.Except = true
	default:
		return z.skipRecord(h)
	}
	var err error
	if l.Key, err = z.key(owner); err == nil && !isTestPoint(l.Key) {
		l.Reason = z.early[l.Key]
		delete(z.early, l.Key)
		z.add(l)
	}
	return err
}

func (z *zoneFile) skipRecord(h *dns.RR_Header) error {
	z.skip("only A records in 127.0.0.0/8 list a name without --format rpz, so other records are skipped", dns.Type(h.Rrtype).String())
	return nil
}

func (z *zoneFile) setReason(k lists.Key, reason string) {
	if l, _ := z.find(k); l != nil && l.Reason == "" {
		l.Reason = reason
	} else if l == nil && z.index != nil && z.early[k] == "" && len(z.early) < maxListings {
		z.early[k] = reason
	}
}

// relative returns an owner name without the zone's.
func (z *zoneFile) relative(owner string) (string, error) {
	for _, origin := range [...]string{z.apex, noOrigin} {
		if name, inside := strings.CutSuffix(owner, "."+strings.TrimPrefix(origin, ".")); inside {
			return name, nil
		}
	}
	return "", errors.New("the name is outside the zone; start the file with the zone's SOA record or $ORIGIN")
}

// key reads an owner name. A label of weir's own zones, next to the apex or as its
// first, tells the kind; failing that, the name's shape does.
func (z *zoneFile) key(owner string) (lists.Key, error) {
	name, err := z.relative(owner)
	if err != nil {
		return lists.Key{}, err
	}
	first, _, _ := strings.Cut(z.apex, ".")
	dot := strings.LastIndexByte(name, '.')
	last := name[dot+1:]
	zone := lists.Domains
	switch {
	case isZone(first):
		zone = lists.Zone(first)
	case dot >= 0 && isZone(last) && (last != string(lists.IDs) || isID(name[:dot]) || name == "test.id"): // .id is a country's too
		zone, name = lists.Zone(last), name[:dot]
	case isID(name) || name == "test":
		zone = lists.IDs
	case endsInAddressLabel(name):
		return addressKey(name)
	}
	if name == "test" || name == testOwner6 {
		return testAddress, nil
	}
	return lists.ParseOwner(zone, name)
}

// endsInAddressLabel reports whether a name ends in an octet or a hex digit, as no domain does.
func endsInAddressLabel(name string) bool {
	name = strings.TrimSuffix(name, ".")
	last := name[strings.LastIndexByte(name, '.')+1:]
	return (len(last) == 1 || isNumber(last)) && !strings.ContainsAny(name, "/:-")
}

// addressKey reads a reversed address or its wildcard. What could be of either family is IPv4.
func addressKey(name string) (lists.Key, error) {
	k, err := lists.ParseOwner(lists.IP4, name)
	switch {
	case err == nil || strings.Count(name, ".") < 4 && isDigit(name[len(name)-1]) && !strings.ContainsAny(name, "abcdefABCDEF"):
		return k, err
	case strings.EqualFold(name, testOwner6):
		return testAddress, nil
	}
	return lists.ParseOwner(lists.IP6, name)
}

const testOwner6 = "2.0.0.0.0.0.f.7.f.f.f.f.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0"

func isZone(label string) bool { return slices.Contains(lists.Zones(), lists.Zone(label)) }

func isID(name string) bool {
	if len(name) != 52 {
		return false
	}
	k, _ := lists.ParseKey(name)
	return k.ID != ""
}

// joinDomains makes one listing of a name and its wildcard, where they agree.
func (z *zoneFile) joinDomains() {
	for i, l := range z.listings {
		if l.Domain == "" || l.Reach != lists.Exact {
			continue
		}
		l.Reach = lists.Below
		if below, _ := z.find(l.Key); below != nil && *below == l {
			z.listings[i].Reach, *below = lists.Whole, lists.Listing{}
		}
	}
	z.listings = slices.DeleteFunc(z.listings, func(l lists.Listing) bool { return l.Key == lists.Key{} })
}

// nextLine readies the next line that is not a comment for the parser, and reports whether there is one.
func (z *zoneFile) nextLine() bool {
	for z.next() {
		if z.line[0] == ';' {
			continue
		}
		if word, rest := cutWord(z.line); z.records == 0 && z.apex == noOrigin && strings.EqualFold(word, "$ORIGIN") && dns.IsFqdn(firstWord(rest)) {
			z.apex = strings.ToLower(firstWord(rest))
		}
		z.rest = []byte(" " + z.line + "\n")
		if !z.lines.Indented {
			z.rest = z.rest[1:]
		}
		z.unparsed += len(z.rest)
		return true
	}
	return false
}

// ReadByte keeps the collector on the parser's line. The parser takes a byte at a time from a reader that offers that.
func (z *zoneFile) ReadByte() (byte, error) {
	if z.unparsed > maxRecord || len(z.rest) == 0 && !z.nextLine() {
		return 0, io.EOF
	}
	b := z.rest[0]
	z.rest = z.rest[1:]
	return b, nil
}

func (z *zoneFile) Read(b []byte) (n int, err error) {
	if len(b) == 0 {
		return 0, nil
	} else if b[0], err = z.ReadByte(); err != nil {
		return 0, err
	}
	return 1, nil
}
