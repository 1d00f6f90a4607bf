package zone

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/policies"
)

// maxUDPReply avoids fragments on nearly every path.
const maxUDPReply = 1232

// A request is one message and what is known about it.
type request struct {
	*dns.Msg
	w      dns.ResponseWriter
	now    time.Time
	policy *policies.Policy
	key    *key // that it is validly signed with, if any
	zone   zone
	labels []string // of the question, below the zone
}

// A refusal is an answer other than success. Its cause goes to the sender.
type refusal struct {
	rcode int
	cause string
}

func refusef(rcode int, format string, args ...any) *refusal {
	return &refusal{rcode, fmt.Sprintf(format, args...)}
}

func (s *Server) handle(w dns.ResponseWriter, m *dns.Msg) {
	if !s.requests.TryAcquire(1) {
		w.Close()
		return
	}
	defer s.requests.Release(1)
	r := &request{Msg: m, w: w, now: time.Now(), policy: s.setup.Policy.Load()}
	// The status is also nil for a request with no signature.
	if t := m.IsTsig(); t != nil && w.TsigStatus() == nil {
		r.key = s.keys.find(t)
	}
	if r.overUDP() && r.key == nil {
		if answer, slip := s.limiter.admit(r.now, r.policy, r.from()); !answer {
			if slip {
				reply := r.reply()
				reply.Truncated = true
				_ = r.send(reply) // the sender asks again
			}
			return
		}
	}
	if refused := s.dispatch(r); refused != nil {
		r.refuse(refused)
	}
}

func (s *Server) dispatch(r *request) *refusal {
	if refused := r.check(); refused != nil {
		return refused
	}
	q := r.Question[0]
	var ok bool
	r.zone, r.labels, ok = locate(r.policy, q.Name)
	if !ok || q.Qclass != dns.ClassINET {
		if r.Opcode == dns.OpcodeUpdate {
			return refusef(dns.RcodeNotAuth, "no such zone here")
		}
		return refusef(dns.RcodeRefused, "")
	}
	switch {
	case r.Opcode == dns.OpcodeUpdate:
		return s.logged(r, "update", s.update(r))
	case q.Qtype == dns.TypeAXFR || q.Qtype == dns.TypeIXFR:
		return s.logged(r, "transfer", s.transfer(r))
	}
	_ = r.send(s.answer(r)) // the sender asks again
	return nil
}

// logged reports the refusals of key holders, who cannot fill the log as strangers could.
func (s *Server) logged(r *request, what string, refused *refusal) *refusal {
	if refused != nil && r.key != nil {
		s.setup.Log.Warn("DNS "+what+" refused", "zone", r.zone.origin, "key", r.key.Name, "from", r.from(), "cause", refused.cause)
	}
	return refused
}

// check refuses what no zone could answer.
func (r *request) check() *refusal {
	count := func(rrtype uint16) (n int) {
		for _, rr := range r.Extra {
			if rr.Header().Rrtype == rrtype {
				n++
			}
		}
		return n
	}
	signed := r.IsTsig() != nil
	switch opt := r.IsEdns0(); {
	case len(r.Question) != 1, count(dns.TypeOPT) > 1, count(dns.TypeTSIG) > 1, count(dns.TypeTSIG) == 1 && !signed:
		return refusef(dns.RcodeFormatError, "")
	case signed && r.key == nil:
		return refusef(dns.RcodeNotAuth, "")
	case opt != nil && opt.Version() != 0:
		return refusef(dns.RcodeBadVers, "")
	case r.Opcode == dns.OpcodeNotify:
		return refusef(dns.RcodeRefused, "")
	}
	return nil
}

func (r *request) from() netip.Addr { return addrOf(r.w.RemoteAddr()) }

func addrOf(a net.Addr) netip.Addr {
	if a, ok := a.(interface{ AddrPort() netip.AddrPort }); ok {
		return a.AddrPort().Addr().Unmap()
	}
	return netip.Addr{}
}

func (r *request) overUDP() bool { return r.w.RemoteAddr().Network() == "udp" }

func (r *request) reply() *dns.Msg {
	m := new(dns.Msg).SetReply(r.Msg)
	m.Compress = true
	if opt := r.IsEdns0(); opt != nil {
		m.SetEdns0(maxUDPReply, opt.Do())
	}
	return m
}

func (r *request) refuse(refused *refusal) {
	m := r.reply()
	m.Rcode = refused.rcode
	if opt := m.IsEdns0(); opt != nil && refused.cause != "" {
		opt.Option = append(opt.Option, &dns.EDNS0_EDE{InfoCode: dns.ExtendedErrorCodeOther, ExtraText: refused.cause})
	}
	_ = r.send(m) // the sender asks again
}

// send signs a reply if the request was signed, and empties it if UDP cannot
// carry it. The library's Truncate leaves signed messages alone.
func (r *request) send(m *dns.Msg) error {
	room := dns.MinMsgSize
	if opt := r.IsEdns0(); opt != nil {
		room = min(max(room, int(opt.UDPSize())), maxUDPReply)
	}
	if t := r.IsTsig(); t != nil {
		m.SetTsig(t.Hdr.Name, t.Algorithm, fudge, time.Now().Unix())
		r.explainSignature(m.IsTsig())
		room -= int(t.MACSize)
	}
	if r.overUDP() && m.Len() > room {
		// Len counts an escaped byte of text as four.
		if packed, _ := m.Pack(); len(packed) > room {
			m.Truncated, m.Answer, m.Ns = true, nil, nil
		}
	}
	return r.w.WriteMsg(m)
}

// explainSignature puts in a reply's TSIG record what was wrong with the request's.
func (r *request) explainSignature(t *dns.TSIG) {
	switch err := r.w.TsigStatus(); {
	case r.key != nil:
	case errors.Is(err, dns.ErrTime):
		t.Error, t.TimeSigned = dns.RcodeBadTime, r.IsTsig().TimeSigned
		t.OtherLen, t.OtherData = 6, fmt.Sprintf("%012x", r.now.Unix())
	case errors.Is(err, dns.ErrSig):
		t.Error = dns.RcodeBadSig
	default:
		t.Error = dns.RcodeBadKey
	}
}

// locate returns the zone that holds a name, and the name's labels below it in lower case.
func locate(policy *policies.Policy, name string) (z zone, labels []string, ok bool) {
	labels = dns.SplitDomainName(dns.CanonicalName(name))
	parent := dns.SplitDomainName(dns.CanonicalName(policy.Blacklist.Serve))
	n := len(labels) - len(parent) - 1
	if n < 0 || !slices.Equal(labels[n+1:], parent) || !slices.Contains(lists.Zones(), lists.Zone(labels[n])) {
		return zone{}, nil, false
	}
	return zoneOf(policy, lists.Zone(labels[n])), labels[:n], true
}
