package durable

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/current"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/retention"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// Setup is what a Service works with.
type Setup struct {
	Journal   *journal.Journal
	Retention *retention.Table
	Values    *current.Tables
	Records   *records.DB
	Authority *authority.Authority
	Policy    *atomic.Pointer[policies.Policy]
	Gate      *admission.Gate
	Mesh      Mesh
	Log       *slog.Logger
	// OnCluster says that the store is outside the process, so that reading it waits for the network.
	OnCluster bool
}

// Mesh is the way to other relays. A [cluster.MeshView] is one.
type Mesh interface {
	ID() identity.ID
	// Follows reports whether another process of the cluster has the links.
	Follows() bool
	// Unlinked reports whether the relay is to have links, and reaches no other.
	Unlinked() bool
	SetLogs(topology.Logs)
	RemoteLogs() []mesh.RemoteLogs
	// WatchLinks returns a channel that has a value after any change to the link states.
	WatchLinks() <-chan struct{}
	PathTo(to identity.ID, eventType string, avoid []identity.ID) []identity.ID
	Send(now time.Time, d *mesh.Datagram)
}

// A Service is safe for concurrent use.
type Service struct {
	setup   Setup
	started time.Time
	own     *catalogue
	roster  *roster
	changed async.Broadcast // what subscriptions are to read, or to be told

	heads   shared[source, *head]
	convoys shared[convoyKey, *head]
	origins shared[originKey, *origin]
	queues  shared[queueKey, chan struct{}]
	slots   chan struct{} // readers that catch up share half the processors
	cache   batchCache
	keys    pla.Keys
	sampled sync.Map // from a *journal.Log to a *sync.Once

	unknownIssuers lru.Shared[[32]byte, time.Time] // by the hash of their tokens: until when their roots are waited for

	mirrors mirrors
	paths   lru.Shared[identity.ID, *knownPath]

	subscriptions atomic.Int64
	catchingUp    sync.Map     // has each *reader that is not at its head, and in no convoy
	alone         atomic.Int64 // counts those

	requests  chan *mesh.Datagram // other relays' fetches
	pageSlots chan struct{}
	fetches   sync.Map // from a fetchKey to the chan *mesh.Datagram that awaits the parts of its answer
}

// New returns a Service that has loaded what it remembers of this relay and of others.
func New(setup Setup) *Service {
	s := &Service{
		setup: setup, started: time.Now(), slots: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		requests: make(chan *mesh.Datagram, maxFetchesEach), pageSlots: make(chan struct{}, maxPages),
	}
	s.keys = pla.NewKeys()
	s.unknownIssuers = lru.NewShared[[32]byte, time.Time](maxUnknownIssuers)
	s.paths = lru.NewShared[identity.ID, *knownPath](maxKnown)
	s.mirrors.due, s.mirrors.tables = make(chan struct{}, 1), setup.Values.Watch()
	s.own = newCatalogue(&s.setup, &s.changed)
	s.roster = newRoster(&s.setup, &s.changed, s.own.store.ID)
	return s
}

// Announce tells the mesh of the logs. Call it once they are open, and before there are links.
func (s *Service) Announce() { s.own.update(true) }

// Run keeps track of this relay's logs and of others', and answers their fetches until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { s.SampleLogs(event.AnyType) })
	running.Go(func() { s.own.keep(ctx) })
	running.Go(func() { s.roster.keep(ctx) })
	running.Go(func() { s.keepMirrors(ctx) })
	s.serve(ctx)
}

// Stamp returns one that every event acknowledged here so far is at or before, and every later one after.
func (s *Service) Stamp(now time.Time) int64 { return s.setup.Journal.Stamp(now) }

// RetainedElsewhere reports whether another relay retains a type that had no rule here, or says why that is not known yet.
func (s *Service) RetainedElsewhere(eventType string) (bool, *wire.Refusal) {
	if s.roster.retains(eventType) {
		return true, nil
	}
	if unknown := s.awaitsRules(eventType); unknown != nil {
		return false, unknown
	}
	return s.setup.Retention.For(eventType).Type != "", nil
}

// KeyedElsewhere is the same for a type's key. Retained messages count as one.
func (s *Service) KeyedElsewhere(eventType string) (bool, *wire.Refusal) {
	unknown := s.awaitsRules(eventType)
	if s.setup.Values.For(eventType) != nil || s.hasRetained(eventType) {
		return true, nil
	}
	return false, unknown
}

func (s *Service) awaitsRules(eventType string) *wire.Refusal {
	if s.setup.Mesh.Unlinked() {
		return wire.Defer(wire.Unavailable, time.Second, "this relay does not retain %s, and has yet to reach the relays that may", eventType)
	}
	// Rules come before the link state that ends the case above, but take a write to come into force.
	if s.setup.Retention.Learning() {
		return wire.Defer(wire.Unavailable, 100*time.Millisecond, "this relay is still learning from the others whether %s is retained", eventType)
	}
	return nil
}

// OwnRelays returns the organisation's other relays that have logs, whether or not they are within reach.
func (s *Service) OwnRelays() (ids []identity.ID) {
	for _, r := range s.roster.all() {
		if len(r.Logs) > 0 && !r.Foreign {
			ids = append(ids, r.ID)
		}
	}
	return ids
}

// Status describes the stored subscriptions of this process.
func (s *Service) Status() admin.StoredStatus {
	status, behind := admin.StoredStatus{Subscriptions: int(s.subscriptions.Load())}, map[*subscription]bool{}
	for key := range s.catchingUp.Range {
		r := key.(*reader)
		behind[r.subscription] = true
		if lag := admin.Seconds(r.lag().Seconds()); lag > status.Lag {
			status.Lag, status.Slowest = lag, r.subscriber.Name()
		}
	}
	status.Behind = len(behind)
	for _, r := range s.roster.all() {
		if len(r.Logs) > 0 && !r.AwaySince.IsZero() {
			status.OutOfReach = append(status.OutOfReach, r.Name)
		}
	}
	return status
}
