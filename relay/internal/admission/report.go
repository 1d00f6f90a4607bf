package admission

import (
	"cmp"
	"net/netip"
	"sync/atomic"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// A Report is a refusal, for the operator's logs and counters.
type Report struct {
	Refusal    *wire.Refusal
	Observed   bool // let through, since the gate only observes
	Addr       netip.Addr
	Credential *identity.Credential // nil before one is verified
	Type       string
	Events     int // how many it covers; 0 if it is not about events
	// Sweep says that the events are part of a sweep that has been found.
	Sweep bool
}

// A Reporter is told what a gate finds. Its methods must be quick and safe for concurrent use,
// and may not call back into the gate.
type Reporter interface {
	Report(Report)
	// Advise is told now and then why a publisher's events are suspect.
	Advise(cred *identity.Credential, eventType, advice string)
	// ReportVerdict is told of each step up the ladder.
	ReportVerdict(admin.Verdict)
}

// A sender is who refusals are reported against: a client, or another relay. Only its methods
// tell a gate that enforces from a gate that observes. They are safe for concurrent use.
type sender struct {
	gate *Gate
	addr netip.Addr
	cred atomic.Pointer[identity.Credential]
}

// Credential returns the latest credential, or nil before the sender is identified.
func (s *sender) Credential() *identity.Credential { return s.cred.Load() }

// Addr returns the sender's address.
func (s *sender) Addr() netip.Addr { return s.addr }

// judge reports r, if any, and returns it if the gate's mode makes it binding.
func (s *sender) judge(mode policies.Mode, r *wire.Refusal, eventType string, events int) *wire.Refusal {
	r = s.binding(mode, r, eventType, events)
	if r != nil {
		s.report(mode, r, eventType, events)
	}
	return r
}

// binding is judge for a caller that reports a binding refusal later, once it knows how much is refused.
func (s *sender) binding(mode policies.Mode, r *wire.Refusal, eventType string, events int) *wire.Refusal {
	if mode == policies.Enforce {
		return r
	}
	if mode == policies.Observe && r != nil {
		s.report(mode, r, eventType, events)
	}
	return nil
}

func (s *sender) report(mode policies.Mode, r *wire.Refusal, eventType string, events int) {
	s.gate.setup.Reporter.Report(Report{Refusal: r, Observed: mode == policies.Observe, Addr: s.addr, Credential: s.Credential(), Type: eventType, Events: events})
}

// warnUnwatched tells the operator of a type that floodwatch has no room for.
func (g *Gate) warnUnwatched() {
	if name := cmp.Or(g.traffic.Unwatched(), g.detector.Unwatched()); name != "" && g.setup.Log != nil {
		g.setup.Log.Warn("a type is unwatched: floodwatch and the black-hole checks have no room for it beside busier types; "+
			"declare its attributes, or stop the publishers of unwanted types", "type", name)
	}
}
