// Package admission decides what a relay lets in. chain.go lists the checks in
// order, and transit.go those for other relays.
// Nothing here does I/O or reads a clock, so the same code can judge a
// live relay's traffic and a recording of it.
package admission

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/chore"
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
}

// A Reporter is told what a gate finds. Its methods must be quick and safe for concurrent use,
// and may not call back into the gate.
type Reporter interface {
	Report(Report)
	// Advise is told of what is suspicious but proves nothing.
	Advise(cred *identity.Credential, eventType, advice string)
	// ReportVerdict is told of each step up the ladder. For a sweep, seq is the number in its
	// stream of the event that brought the verdict.
	ReportVerdict(v admin.Verdict, seq uint64)
}

// Lists is what the gate, the mesh and the cluster ask of the relay's lists.
type Lists interface {
	// Refuse refuses a party at another relay that is revoked or listed here. It never waits.
	Refuse(*identity.Credential) *wire.Refusal
}

// Setup is what a Gate works with. Its functions must be quick and safe for
// concurrent use, and may not call back into the gate.
type Setup struct {
	// Policy is the one in force, which other parts read too. Only [Gate.SetPolicy] changes it.
	Policy   *atomic.Pointer[policies.Policy]
	Reporter Reporter
	Ladder   *ladder.Ladder
	Lists    Lists
	// Recorded says that packets come from a trace, and so have no signatures. The
	// gate's random choices are then the same on every run.
	Recorded bool
}

// A Gate holds what one relay knows of its clients. It is safe for concurrent use.
type Gate struct {
	setup      Setup
	owned      Owned    // nil in a replay
	checkers   sync.Map // from the policy's *event.Schema to its *schema.Checker
	domains    *lru.Cache[*event.Schema, *floodwatch.Domain]
	traffic    floodwatch.Traffic
	detector   *floodwatch.Detector
	roster     *roster
	origins    origins
	neighbours *lru.Cache[identity.ID, *linkBudgets]
	signatures signatures
	reviewDue  chan struct{}
}

// NewGate returns a Gate that knows nobody.
func NewGate(setup Setup) *Gate {
	g := &Gate{setup: setup, detector: setup.Ladder.Detector(), roster: newRoster(), reviewDue: make(chan struct{}, 1)}
	g.neighbours, _ = lru.New[identity.ID, *linkBudgets](rememberedNeighbours) // fails only on a size below 1
	g.domains, _ = lru.New[*event.Schema, *floodwatch.Domain](rememberedDomains)
	if setup.Recorded {
		g.traffic.Seed(1)
		g.detector.Seed(1)
	}
	return g
}

// Policy returns the policy in force.
func (g *Gate) Policy() *policies.Policy { return g.setup.Policy.Load() }

// SetPolicy puts a policy in force. Budgets keep what has been spent.
func (g *Gate) SetPolicy(now time.Time, policy *policies.Policy) {
	g.roster.mu.Lock()
	defer g.roster.mu.Unlock()
	g.setup.Policy.Store(policy)
	g.checkers.Clear()
	g.roster.setLimits(now, policy)
	g.askForReview()
}

// Prune forgets clients that have left and owe nothing. Call it every few seconds.
func (g *Gate) Prune(now time.Time) {
	g.roster.sweep(now)
	g.origins.sweep(now)
	g.setup.Ladder.Prune(now)
}

// ReviewDue gets a value when a [Gate.Review] could come to a new result.
func (g *Gate) ReviewDue() <-chan struct{} { return g.reviewDue }

// Detector returns the gate's detector of sweeps, whose models the caller has to fit.
func (g *Gate) Detector() *floodwatch.Detector { return g.detector }

// Sample samples a burst's admitted events, which black holes are measured against.
func (g *Gate) Sample(now time.Time, b *Burst) {
	if g.traffic.Observe(now, b.Type, b.Publisher.Signer(), b.Admitted) {
		g.askForReview()
	}
}

func (g *Gate) askForReview() {
	chore.Nudge(g.reviewDue)
}
