package zone

import (
	"cmp"
	"net"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/policies"
)

const (
	maxText   = 900 // bytes of a reason; with any name it fits in maxUDPReply
	maxString = 255
	noReason  = "no reason given"
)

// A zone makes the records of one of the four zones.
type zone struct {
	kind     lists.Zone
	origin   string // in lower case, with a final dot
	settings *policies.DNS
}

func zoneOf(policy *policies.Policy, kind lists.Zone) zone {
	return zone{kind, dns.CanonicalName(string(kind) + "." + policy.Blacklist.Serve), &policy.DNS}
}

func header(name string, rrtype uint16, ttl policies.Duration) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: rrtype, Class: dns.ClassINET, Ttl: seconds(ttl)}
}

func seconds(d policies.Duration) uint32 { return uint32(time.Duration(d) / time.Second) }

func (z zone) soa(name string, serial uint32) dns.RR {
	soa := dnstext.RelaySOA(z.origin)
	soa.Hdr, soa.Ns = header(name, dns.TypeSOA, z.settings.NegativeTTL), dns.Fqdn(z.settings.Nameservers[0])
	soa.Serial, soa.Minttl = serial, seconds(z.settings.NegativeTTL)
	return &soa
}

// apex returns the records at the zone's own name, the SOA first.
func (z zone) apex(name string, serial uint32) []dns.RR {
	records := []dns.RR{z.soa(name, serial)}
	for _, server := range z.settings.Nameservers {
		records = append(records, &dns.NS{Hdr: header(name, dns.TypeNS, policies.Duration(time.Hour)), Ns: dns.Fqdn(server)})
	}
	return records
}

// records returns what stands for a listing at a name. A hole gets a record
// that no client asks for, which keeps a secondary's wildcard off the name. It
// is the one that `list import` reads as a hole.
func (z zone) records(now time.Time, name string, l lists.Listing) []dns.RR {
	ttl := z.settings.TTL
	if l.Except {
		return []dns.RR{&dns.HINFO{Hdr: header(name, dns.TypeHINFO, ttl), Cpu: "weir", Os: "exception"}}
	}
	if !l.Until.IsZero() {
		ttl = max(0, min(ttl, policies.Duration(l.Until.Sub(now))))
	}
	return []dns.RR{
		&dns.A{Hdr: header(name, dns.TypeA, ttl), A: addressOf(l)},
		&dns.TXT{Hdr: header(name, dns.TypeTXT, ttl), Txt: toStrings(textOf(l))},
	}
}

// addressOf never returns 127.0.0.1, which clients take for an error.
func addressOf(l lists.Listing) net.IP { return net.IP{127, 0, 0, max(l.Code, 2)} }

func textOf(l lists.Listing) string {
	return cmp.Or(lists.Printable(l.Reason, maxText), noReason)
}

// toStrings splits text for a TXT record.
func toStrings(text string) (all []string) {
	for chunk := range slices.Chunk([]byte(text), maxString) {
		all = append(all, dnstext.Escape(chunk))
	}
	return all
}
