// Package admission decides what a relay lets in. chain.go lists the checks in
// order, and transit.go those for other relays.
// No check reads a clock or does I/O of its own, so the same code can judge a live relay's traffic and a
// recording of it.
//
// The locks, in the order in which they may be taken, are an identity's claims, a connection, a
// stream, and an identity's table of streams. No packet takes a lock that all identities share.
package admission

import (
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit/accounts"
)

// Lists is what the gate, the mesh and the cluster ask of the relay's lists.
type Lists interface {
	// Refuse refuses an identity at another relay that is revoked or listed here. It never waits.
	Refuse(*identity.Credential) *wire.Refusal
	// RefuseSigned is Refuse, but lets a key count that has been replaced since that time.
	RefuseSigned(cred *identity.Credential, signed time.Time) *wire.Refusal
}

// Cases is what the gate asks of the review queue, for each packet. Its methods must be quick and
// safe for concurrent use, and may take no lock that all publishers share unless one has a case.
type Cases interface {
	// Standing is what an admin or subscribers have said of a publisher, on a type or one above it.
	Standing(publisher identity.ID, eventType string) Standing
	// Room returns how many more bytes of a publisher's events can be held with a mark. Those that
	// are held for reports have room of their own, or a publisher could tell that it was reported.
	Room(publisher *identity.Credential, held wire.Mark) int64
}

// A Standing is what has been said of a publisher on one type.
type Standing struct {
	Released bool // by an admin, so that none of its events is held
	Reported bool // by the subscribers of three sponsors
}

// Setup is what a Gate works with.
type Setup struct {
	// Policy is the one in force, which other parts read too. Only [Gate.SetPolicy] changes it.
	Policy    *atomic.Pointer[policies.Policy]
	Reporter  Reporter
	Ladder    *ladder.Ladder
	Lists     Lists
	Owned     Owned // nil in a replay
	Cases     Cases
	Reads     Reads        // nil in a replay
	Retention Retention    // that of the policy if nil, as in a replay
	Values    Values       // may be nil
	Log       *slog.Logger // may be nil
	// Recorded says that packets come from a recording, and so have no signatures. The
	// gate's random choices are then the same on every run.
	Recorded bool
}

// A Gate holds what one relay knows of its clients. It is safe for concurrent use.
type Gate struct {
	setup      Setup
	checkers   sync.Map // from the policy's *event.Schema to its *schema.Checker
	traffic    floodwatch.Traffic
	detector   *floodwatch.Detector
	accounts   *accounts.Table[identityState]
	streams    atomic.Int64 // live ones, of all clients
	origins    origins
	neighbours lru.Shared[identity.ID, *linkBudgets]
	signatures signatures
	// firstReviewDue is for the claims that have yet to pass.
	reviewDue, firstReviewDue chan struct{}
}

// NewGate returns a Gate that knows nobody.
func NewGate(setup Setup) *Gate {
	if setup.Retention == nil {
		setup.Retention = PolicyRetention{setup.Policy}
	}
	g := &Gate{setup: setup, detector: setup.Ladder.Detector(), accounts: accounts.NewTable(setup.Policy, newIdentityState), reviewDue: make(chan struct{}, 1)}
	g.neighbours = lru.NewShared[identity.ID, *linkBudgets](rememberedNeighbours)
	g.firstReviewDue = make(chan struct{}, 1)
	g.origins.roots = map[identity.ID]*rootUsage{}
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
	g.setup.Policy.Store(policy)
	g.checkers.Clear()
	g.accounts.ApplyPolicy(now)
	async.Wake(g.reviewDue)
}

// Prune forgets clients that have left and owe nothing. Call it every few seconds.
func (g *Gate) Prune(now time.Time) {
	streams := 0
	g.accounts.Prune(now, func(id *identityState) bool {
		live := id.pruneStreams(now)
		streams += live
		return !id.pruneLapses(now) && live == 0
	})
	g.streams.Store(int64(streams))
	g.origins.prune(now)
	g.setup.Ladder.Prune(now)
}

// Detector returns the gate's detector of sweeps, whose models the caller has to fit.
func (g *Gate) Detector() *floodwatch.Detector { return g.detector }

// Sample samples a burst's admitted events, which black holes are measured against. Suspect ones
// are left out, or a spammer could choose what counts as usual.
func (g *Gate) Sample(now time.Time, b *Burst) {
	if b.Mark == 0 && g.traffic.Observe(now, b.Type, b.Publisher.Signer(), b.Admitted) {
		async.Wake(g.reviewDue)
		if g.traffic.Young(b.Type) {
			async.Wake(g.firstReviewDue)
		}
	}
	g.warnUnwatched()
}

// A Payer names the budgets that some events draw on.
type Payer struct {
	Publisher *identity.Credential
	Addr      netip.Addr
	Type      string
}

// Charge takes from this gate's budgets what has been spent at another, whether or not the publisher is connected here.
func (g *Gate) Charge(now time.Time, by Payer, events, bytes int) {
	g.accounts.Charge(now, by.Publisher, by.Addr, by.Type, events, bytes)
}

// Usage returns the state of an identity's own budget. It is zero if the gate keeps none.
func (g *Gate) Usage(now time.Time, id identity.ID) admin.Usage { return g.accounts.Usage(now, id) }

// Compare returns the events that floodwatch last judged a publisher by, and honest ones.
func (g *Gate) Compare(eventType string, id identity.ID) (own, usual []event.Event) {
	return g.detector.Compare(eventType, g.Declared(eventType), id.String())
}
