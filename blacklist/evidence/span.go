package evidence

import (
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

// An allowance is of events alone, since headers do not tell sizes.
type allowance struct{ rate, burst float64 }

// allowanceOf returns what the chain itself allows. [identity.Credential.Allowance]
// also has the limits of whoever vouches for the chain's root, which its holder may
// never have seen, and [identity.Credential.Sponsors] depends on whose root that is.
// Relays must agree on a proof, or one would blame another for passing it on.
func allowanceOf(cred *identity.Credential) (a allowance) {
	for _, s := range cred.Steps() {
		if above := (allowance{s.Allowance.Events, float64(s.Allowance.Burst)}); a.rate == 0 {
			a = above
		} else if above.rate > 0 {
			a = allowance{min(a.rate, above.rate), min(a.burst, above.burst)}
		}
	}
	return a
}

// margin, in events, is far more than a publisher's limiter can lose by rounding.
const margin = 0.5

// A span sums up some headers of one stream.
type span struct {
	events   int    // each number counts once, however often it was signed
	next     uint64 // above every number so far
	from, to time.Time
}

// add counts the events of h that come after all before, and reports whether there are any.
func (s *span) add(h *pla.Header) bool {
	fresh := freshEvents(h, s.next)
	if fresh == 0 {
		return false
	}
	if s.events == 0 || h.Time.Before(s.from) {
		s.from = h.Time
	}
	if s.events == 0 || h.Time.After(s.to) {
		s.to = h.Time
	}
	s.events, s.next = s.events+fresh, h.First+uint64(h.Count)
	return true
}

// freshEvents returns how many of h's numbers are next or higher.
func freshEvents(h *pla.Header, next uint64) int {
	end := h.First + uint64(h.Count)
	return int(end - min(end, max(h.First, next)))
}

func (s *span) exceeds(a allowance) bool {
	return a.rate > 0 && float64(s.events) > a.burst+a.rate*s.to.Sub(s.from).Seconds()+margin
}

// paidFor reports whether the rate alone covers the span by the time t. A proof
// is then better off without it.
func (s *span) paidFor(a allowance, t time.Time) bool {
	return float64(s.events) <= a.rate*t.Sub(s.from).Abs().Seconds()
}
