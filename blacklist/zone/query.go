package zone

import (
	"slices"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/lists"
)

func (s *Server) answer(r *request) *dns.Msg {
	q, m := r.Question[0], r.reply()
	m.Authoritative = true
	records, exists := s.recordsAt(r, q.Name, r.labels)
	m.Answer = ofType(records, q.Qtype)
	if len(m.Answer) == 0 {
		m.Ns = []dns.RR{r.zone.soa(r.zone.origin, s.setup.Lists.Serial())}
	}
	if !exists {
		m.Rcode = dns.RcodeNameError
	}
	return m
}

// recordsAt returns the records at a name of the request's zone, spelled as
// given. A name can exist and have none.
func (s *Server) recordsAt(r *request, name string, labels []string) (records []dns.RR, exists bool) {
	if len(labels) == 0 {
		return r.zone.apex(name, s.setup.Lists.Serial()), true
	}
	l, presence := s.setup.Lists.Table().Lookup(r.now, r.zone.kind, labels)
	if presence == lists.Listed {
		records = r.zone.records(r.now, name, l)
	}
	return records, presence != lists.Absent
}

func ofType(records []dns.RR, rrtype uint16) []dns.RR {
	return slices.DeleteFunc(records, func(rr dns.RR) bool { return rrtype != dns.TypeANY && rr.Header().Rrtype != rrtype })
}
