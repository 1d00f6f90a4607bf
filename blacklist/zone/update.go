package zone

import (
	"slices"

	"github.com/miekg/dns"
)

// update carries out an RFC 2136 update, all of it or none.
func (s *Server) update(r *request) *refusal {
	switch {
	case r.Question[0].Qtype != dns.TypeSOA:
		return refusef(dns.RcodeFormatError, "the zone section must have the type SOA")
	case len(r.labels) > 0:
		return refusef(dns.RcodeNotAuth, "the zone is %s", r.zone.origin)
	case r.key == nil || !r.key.Update || !r.key.covers(r.zone.kind):
		return refusef(dns.RcodeRefused, "sign the request with a dns.key that may update this zone")
	case !s.updates.TryAcquire(1):
		return refusef(dns.RcodeServerFailure, "%d updates are waiting; try again shortly", maxUpdates)
	}
	defer s.updates.Release(1)
	if refused := s.commit(r); refused != nil {
		return refused
	}
	_ = r.send(r.reply()) // the sender asks again
	return nil
}

func (s *Server) commit(r *request) *refusal {
	s.updating.Lock()
	defer s.updating.Unlock()
	for _, rr := range r.Answer {
		if refused := s.checkPrerequisite(r, rr); refused != nil {
			return refused
		}
	}
	d := newDraft(s.setup.Lists.Table(), r.now)
	for _, rr := range r.Ns {
		labels, refused := r.inZone(rr)
		if refused == nil {
			refused = d.apply(r.zone.kind, labels, rr)
		}
		if refused != nil {
			return refused
		}
	}
	add, remove, refused := d.changes()
	if refused != nil || len(add)+len(remove) == 0 {
		return refused
	}
	if err := s.setup.Lists.Update(r.now, r.key.Name, add, remove); err != nil {
		return refusef(dns.RcodeServerFailure, "%.200s", err)
	}
	return nil
}

// inZone returns the labels of a record's name below the request's zone.
func (r *request) inZone(rr dns.RR) ([]string, *refusal) {
	z, labels, ok := locate(r.policy, rr.Header().Name)
	if !ok || z.kind != r.zone.kind {
		return nil, refusef(dns.RcodeNotZone, "%.80q is outside the zone", rr.Header().Name)
	}
	return labels, nil
}

// checkPrerequisite tests one prerequisite against what a query would get.
func (s *Server) checkPrerequisite(r *request, rr dns.RR) *refusal {
	h := rr.Header()
	labels, refused := r.inZone(rr)
	if refused != nil {
		return refused
	}
	records, _ := s.recordsAt(r, h.Name, labels)
	records = ofType(records, h.Rrtype)
	missing, present := dns.RcodeNXRrset, dns.RcodeYXRrset
	if h.Rrtype == dns.TypeANY {
		missing, present = dns.RcodeNameError, dns.RcodeYXDomain
	}
	switch byValue := h.Class == dns.ClassINET; {
	case h.Ttl != 0, !byValue && (h.Rdlength != 0 || h.Class != dns.ClassANY && h.Class != dns.ClassNONE):
		return refusef(dns.RcodeFormatError, "a prerequisite is malformed")
	case h.Class == dns.ClassANY && len(records) == 0:
		return refusef(missing, "a prerequisite fails: %.80q has no such record", h.Name)
	case h.Class == dns.ClassNONE && len(records) > 0:
		return refusef(present, "a prerequisite fails: %.80q has such a record", h.Name)
	case byValue && (!among(records, rr) || !allAmong(r.Answer, records)):
		return refusef(dns.RcodeNXRrset, "a prerequisite fails: %.80q has other records", h.Name)
	}
	return nil
}

func allAmong(records, wanted []dns.RR) bool {
	return !slices.ContainsFunc(wanted, func(rr dns.RR) bool { return !among(records, rr) })
}

func among(records []dns.RR, rr dns.RR) bool {
	return slices.ContainsFunc(records, func(other dns.RR) bool { return dns.IsDuplicate(other, rr) })
}
