package zone

import (
	"errors"
	"iter"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
	"github.com/weir-relay/weir/blacklist/lists"
)

const (
	// maxNames bounds a transfer. One prefix can take 128 names, and one hole 765.
	maxNames     = 16_000_000
	transferTime = 10 * time.Minute
	// envelope is the size after which a message is sent. Names compress only
	// within the first 16 KiB.
	envelope = 24 << 10
)

// transfer sends the whole zone, also for IXFR unless the secondary has this serial or a newer one.
func (s *Server) transfer(r *request) *refusal {
	incremental := r.Question[0].Qtype == dns.TypeIXFR
	switch {
	case r.key == nil || !r.key.Transfer || !r.key.covers(r.zone.kind):
		return refusef(dns.RcodeRefused, "sign the request with a dns.key that may transfer this zone")
	case len(r.labels) > 0:
		return refusef(dns.RcodeNotAuth, "the zone is %s", r.zone.origin)
	case r.overUDP() && !incremental:
		return refusef(dns.RcodeFormatError, "ask by TCP")
	}
	// Read before the listings, a serial can be too old for them but never too
	// new, and a secondary that is behind asks again.
	serial := s.setup.Lists.Serial()
	ahead := lead(r.Ns, serial)
	if incremental && (r.overUDP() || ahead >= 0) {
		if ahead > 0 {
			s.setup.Log.Warn("DNS secondary has a newer serial, as after a restore, and misses changes; make it copy the zone anew",
				"zone", r.zone.origin, "key", r.key.Name, "from", r.from(), "ahead", ahead)
		}
		m := r.reply()
		m.Authoritative, m.Answer = true, []dns.RR{r.zone.soa(r.zone.origin, serial)}
		_ = r.send(m) // the sender asks again
		return nil
	}
	if !s.transfers.TryAcquire(1) {
		return refusef(dns.RcodeServerFailure, "%d transfers are under way; try again shortly", maxTransfers)
	}
	defer s.transfers.Release(1)

	listings, names := s.setup.Lists.Table().Flatten(r.now, r.zone.kind), 0
	for l := range listings {
		names += l.OwnerCount()
		if names > maxNames {
			return refusef(dns.RcodeServerFailure, "the zone has more than %d names; remove a list, or query the relay itself", maxNames)
		}
	}
	log := s.setup.Log.With("zone", r.zone.origin, "key", r.key.Name, "to", r.from())
	if err := r.stream(r.zone.contents(r.now, serial, listings)); err != nil {
		log.Warn("DNS transfer failed", "cause", err)
		r.w.Close()
		return nil
	}
	log.Debug("DNS zone transferred", "serial", serial, "names", names)
	return nil
}

// lead returns by how much the serial in an IXFR request is newer than this one, as in RFC 1982.
// It is negative if that is older, half the range away, or absent.
func lead(authority []dns.RR, serial uint32) int32 {
	for _, rr := range authority {
		if soa, ok := rr.(*dns.SOA); ok {
			return int32(soa.Serial - serial)
		}
	}
	return -1
}

// contents yields the records of a transfer, a name at a time.
func (z zone) contents(now time.Time, serial uint32, listings iter.Seq[lists.Listing]) iter.Seq[[]dns.RR] {
	return func(yield func([]dns.RR) bool) {
		if !yield(z.apex(z.origin, serial)) {
			return
		}
		for l := range listings {
			for _, owner := range l.Owners() {
				// Nobody can ask for a name that is too long.
				if name := owner + "." + z.origin; len(name) <= dnstext.MaxName+len(".") && !yield(z.records(now, name, l)) {
					return
				}
			}
		}
		yield([]dns.RR{z.soa(z.origin, serial)})
	}
}

func (r *request) stream(contents iter.Seq[[]dns.RR]) error {
	var (
		batch []dns.RR
		size  int
	)
	flush := func() error {
		if time.Since(r.now) > transferTime {
			return errors.New("the secondary has not read it within " + transferTime.String())
		}
		m := r.reply()
		m.Authoritative, m.Answer = true, batch
		batch, size = batch[:0], 0
		defer r.w.TsigTimersOnly(true) // for all messages but the first
		return r.send(m)
	}
	for records := range contents {
		if size >= envelope {
			if err := flush(); err != nil {
				return err
			}
		}
		for _, rr := range records {
			batch, size = append(batch, rr), size+dns.Len(rr)
		}
	}
	return flush()
}
