package groups

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/durable"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/store"
)

const (
	serverLease = "groups"
	// electEvery is how often a process of a cluster looks whether it may serve, or still does.
	electEvery = 500 * time.Millisecond
)

// Mesh is the way to other relays, and to this relay's other processes. A cluster's view of the mesh is one.
type Mesh interface {
	ID() identity.ID
	WatchLinks() <-chan struct{}
	Unlinked() bool
	PathTo(to identity.ID, eventType string, avoid []identity.ID) []identity.ID
	Send(now time.Time, d *mesh.Datagram)
}

// Setup is what a Service works with.
type Setup struct {
	Store         *store.Store // nil without a home
	Records       *records.DB
	Authority     *authority.Authority
	Gate          *admission.Gate
	Subscriptions *broker.Table
	Durable       *durable.Service
	Mesh          Mesh
	Log           *slog.Logger
}

// A Service is safe for concurrent use.
type Service struct {
	setup  Setup
	tables tables
	server atomic.Pointer[server] // nil unless this process is the one
	begun  chan struct{}          // closed once an embedded store has its server, and at once on a cluster
	serial atomic.Uint64          // numbers lines and rounds
	pace   *rate.Limiter          // of datagrams
	links  <-chan struct{}
	ended  lru.Shared[pipeKey, struct{}]

	ctx     context.Context // ends with Run
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	pipes  map[pipeKey]*pipe
	routes map[route]*pipe // those of the pipes that this process has opened
}

// New returns a Service that has loaded its records.
func New(setup Setup) (*Service, error) {
	s := &Service{setup: setup, pace: rate.NewLimiter(datagramRate, datagramBurst), pipes: map[pipeKey]*pipe{}, routes: map[route]*pipe{}}
	s.links, s.begun = setup.Mesh.WatchLinks(), make(chan struct{})
	s.ended = lru.NewShared[pipeKey, struct{}](maxEndedPipes)
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, s.tables.load(setup.Records, func(run string) {
		if sv := s.server.Load(); sv != nil && sv.run != run {
			sv.supersede()
		}
	})
}

// Run serves until ctx ends.
func (s *Service) Run(ctx context.Context) {
	if s.onCluster() {
		close(s.begun)
		for ok := true; ok; ok = async.Sleep(ctx, electEvery) {
			s.serveIfElected(ctx)
		}
	} else {
		sv := newServer(ctx, s)
		s.server.Store(sv)
		close(s.begun)
		sv.serve()
	}
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.running.Wait()
}

func (s *Service) onCluster() bool { return s.setup.Store != nil && s.setup.Store.Bus != nil }

func (s *Service) serveIfElected(ctx context.Context) {
	lease, err := s.setup.Store.Acquire(serverLease)
	if err != nil {
		return
	}
	defer lease.Release()
	sv := newServer(ctx, s)
	sv.spawn(func() {
		for async.Sleep(sv.ctx, electEvery) {
			if lease.Lost() {
				sv.supersede()
			}
		}
	})
	sv.serve()
}

func (s *Service) self() *identity.Credential { return s.setup.Authority.Trust().Self }
