package issuance

import (
	"context"
	"crypto/ed25519"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

// Each kind of request has this pace to itself, so that none starves another, and together they
// leave most of a link's budget to routing.
const askRate, askBurst = 100, 500

// Mesh is the way to other relays. A cluster's view of the mesh is one.
type Mesh interface {
	PathTo(to identity.ID, eventType string, avoid []identity.ID) []identity.ID
	Send(now time.Time, d *mesh.Datagram)
	WatchLinks() <-chan struct{}
	Follows() bool
}

// Setup is what a Service works with.
type Setup struct {
	Authority *authority.Authority
	Gossip    *gossip.Gossip
	Mesh      Mesh
	Log       *slog.Logger
}

// A Service is safe for concurrent use.
type Service struct {
	setup     Setup
	exchanges mesh.Exchanges
	arrivals  chan *mesh.Datagram
	outcomes  lru.Shared[[32]byte, outcome] // by the hash of the credential that was to be renewed
	warned    rate.Sometimes
	failing   atomic.Bool // the last request to our own issuer got no answer

	connecting, connected, enrolling *rate.Limiter
}

// New returns a Service that is ready to [Service.Run].
func New(setup Setup) *Service {
	s := &Service{setup: setup, arrivals: make(chan *mesh.Datagram, maxArrivals), warned: rate.Sometimes{Interval: time.Hour}}
	s.outcomes = lru.NewShared[[32]byte, outcome](maxOutcomes)
	s.connecting, s.connected, s.enrolling = rate.NewLimiter(askRate, askBurst), rate.NewLimiter(askRate, askBurst), rate.NewLimiter(askRate, askBurst)
	return s
}

// Run answers other relays, and keeps this relay's own credential renewed, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var own sync.WaitGroup
	defer own.Wait()
	own.Go(func() { s.keepOwn(ctx) })
	s.answerAll(ctx)
}

var errSecretShown = wire.Refuse(wire.NotGranted, "this relay has no issuer, and passes on no token's secret; upgrade weir, or enrol at the relay that made the token")

// Enrol is [authority.Authority.Enrol] at this relay, or at the issuer's if it is no matter for this one.
func (s *Service) Enrol(ctx context.Context, addr netip.Addr, key ed25519.PublicKey, e *wire.Enrolment) (chain string, _ *wire.Refusal) {
	return s.enrol(ctx, request{Enrol: e, Key: key, Address: addr})
}

// EnrolDevice is [Service.Enrol] for a key that this relay holds.
func (s *Service) EnrolDevice(ctx context.Context, addr netip.Addr, key ed25519.PublicKey, e *wire.Enrolment) (chain string, _ *wire.Refusal) {
	return s.enrol(ctx, request{Enrol: e, Key: key, Address: addr, Device: true})
}

func (s *Service) enrol(ctx context.Context, q request) (chain string, _ *wire.Refusal) {
	self := s.setup.Authority.Trust().Self
	if s.setup.Authority.Enrols(q.Enrol) {
		return s.enrolHere(q, self)
	}
	if q.Enrol.Secret != nil {
		return "", errSecretShown
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeWait)
	defer cancel()
	a := s.ask(ctx, s.enrolling, self, q)
	if a == nil {
		return "", wire.Defer(wire.Unavailable, time.Second, "this relay has no issuer, and %s", outOfReach)
	}
	return a.Credential, a.Refusal
}

// enrolHere answers a request that came through a relay, which may be this one.
func (s *Service) enrolHere(q request, through *identity.Credential) (chain string, r *wire.Refusal) {
	var cred *identity.Credential
	if q.Device {
		cred, r = s.setup.Authority.EnrolDevice(time.Now(), q.Address, q.Key, q.Enrol, through)
	} else {
		cred, r = s.setup.Authority.Enrol(time.Now(), q.Address, q.Key, q.Enrol)
	}
	if r != nil {
		return "", r
	}
	return cred.String(), nil
}

const outOfReach = "the relay that has the issuer cannot be reached from it; `weir peers` shows the links"

// Warnings says if this relay cannot enrol or renew for now.
func (s *Service) Warnings() []string {
	trust := s.setup.Authority.Trust()
	if to, known := s.setup.Gossip.IssuersRelay(trust.Self); trust.Voucher() != nil || !known || s.pathTo(to, nil) != nil && !s.failing.Load() {
		return nil
	}
	return []string{"the relay that has the issuer is out of reach, so nobody enrols or renews here; this relay works until " +
		trust.Self.Expires().Format(time.RFC3339) + ", and each client until its own credential ends; bring that relay back, or see `weir peers`"}
}
