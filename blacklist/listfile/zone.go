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
}

func readZone(c *collector, text string) {
	z := zoneFile{collector: c, apex: noOrigin, early: map[lists.Key]string{}}
	for _, line := range lines(text) {
		if word, rest := cutWord(line); strings.EqualFold(word, "$ORIGIN") && dns.IsFqdn(firstWord(rest)) {
			z.apex = strings.ToLower(firstWord(rest))
			break
		}
	}
	in := &lineReader{text: text, c: c}
	// The parser stops at an error, so a new one takes over on the next line.
	for origin := noOrigin; in.at < len(text) && !c.full; origin = z.apex {
		parser := dns.NewZoneParser(in, origin, "")
		parser.SetDefaultTTL(1)
		for rr, ok := parser.Next(); ok && !c.full; rr, ok = parser.Next() {
			c.fail(z.record(rr))
		}
		// dig prints the signatures of a transfer among its records.
		if err := parser.Err(); err != nil && !slices.Contains(strings.Fields(c.line), "TSIG") {
			cause, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "dns: "), " at line: ")
			c.fail(errors.New(cause))
		}
		in.at = in.lineEnd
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
	if z.records > 3*maxListings { // $GENERATE makes many of one line
		z.overflow()
	}
	h := rr.Header()
	owner := strings.ToLower(h.Name)
	if h.Rrtype == dns.TypeSOA {
		z.apex = owner
	}
	var l lists.Listing
	switch rr := rr.(type) {
	case *dns.SOA, *dns.NS, *dns.RRSIG, *dns.NSEC, *dns.NSEC3, *dns.NSEC3PARAM, *dns.DNSKEY:
		return nil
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
			return z.skip(h)
		}
		l.Code = z.code(answer)
	case *dns.HINFO:
		if rr.Cpu != exceptionCPU || rr.Os != exceptionOS {
			return z.skip(h)
		}
		l.Except = true
	default:
		return z.skip(h)
	}
	var err error
	if l.Key, err = z.key(owner); err == nil && !isTestPoint(l.Key) {
		l.Reason = z.early[l.Key]
		delete(z.early, l.Key)
		z.add(l)
	}
	return err
}

func (z *zoneFile) skip(h *dns.RR_Header) error {
	z.warnings.add("only A records in 127.0.0.0/8 list a name, so other records are skipped",
		func() string { return fmt.Sprintf("%v (line %d)", dns.Type(h.Rrtype), z.number) })
	return nil
}

func (z *zoneFile) setReason(k lists.Key, reason string) {
	if l, _ := z.find(k); l != nil && l.Reason == "" {
		l.Reason = reason
	} else if l == nil && z.early[k] == "" && len(z.early) < maxListings {
		z.early[k] = reason
	}
}

// key reads an owner name. A label of weir's own zones, next to the apex or as its
// first, tells the kind; failing that, the name's shape does.
func (z *zoneFile) key(owner string) (lists.Key, error) {
	name, inside := strings.CutSuffix(owner, "."+z.apex)
	if !inside {
		if name, inside = strings.CutSuffix(owner, "."+noOrigin); !inside {
			return lists.Key{}, errors.New("the name is outside the zone; start the file with the zone's SOA record or $ORIGIN")
		}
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
	case len(last) == 1 || isNumber(last):
		if k, err := lists.ParseOwner(lists.IP4, name); err == nil || strings.Count(name, ".") < 4 && isNumber(last) {
			return k, err
		}
		zone = lists.IP6
	}
	if name == "test" || name == testOwner6 {
		return testAddress, nil
	}
	return lists.ParseOwner(zone, name)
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

// A lineReader tells a collector which line the zone parser is on. The parser takes
// a byte at a time from a reader that offers that.
type lineReader struct {
	text        string
	at, lineEnd int
	c           *collector
}

func (r *lineReader) ReadByte() (byte, error) {
	if r.at == len(r.text) {
		return 0, io.EOF
	}
	if r.at == r.lineEnd {
		line, _, _ := strings.Cut(r.text[r.at:], "\n")
		r.lineEnd = min(r.at+len(line)+1, len(r.text))
		r.c.number++
		r.c.line = strings.TrimSpace(line)
	}
	r.at++
	return r.text[r.at-1], nil
}

func (r *lineReader) Read(b []byte) (n int, err error) {
	if len(b) == 0 {
		return 0, nil
	} else if b[0], err = r.ReadByte(); err != nil {
		return 0, err
	}
	return 1, nil
}
