// Package relay is a weir relay, for running on its own or inside a program. It
// verifies every packet, applies a policy, and forwards events by their content.
package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/home"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/monitor"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/route"
	"github.com/weir-relay/weir/relay/internal/session"
)

// Config says who a relay is and how it judges.
type Config struct {
	// Home is a folder made by `weir init`, or by `weir issue --role relay`. Empty
	// means $WEIR_HOME, or else ~/.weir.
	Home string
	// Identity, if set, is used in place of the one in Home. It needs the relay role.
	Identity *identity.Identity
	// Policy is the default policy if nil.
	Policy *policies.Policy
	// Logger gets refusals and troubles, at a limited rate. Nil discards them.
	Logger *slog.Logger
}

// A Relay serves one listener. Its methods are safe for concurrent use.
type Relay struct {
	server   *session.Server
	reload   sync.Mutex
	reloaded chan struct{}
	started  atomic.Bool
	ready    atomic.Bool
}

// New returns a relay that is ready to [Relay.Serve].
func New(cfg Config) (*Relay, error) {
	id, err := identityOf(cfg)
	if err != nil {
		return nil, err
	}
	if cfg.Policy == nil {
		cfg.Policy = policies.Default()
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	parts := session.Parts{Credential: id.Credential, Monitor: monitor.New(cfg.Logger), Routes: route.NewTable(), Quota: new(outbox.Quota)}
	if parts.TLS, err = id.TLSConfig(); err != nil {
		return nil, err
	}
	parts.Gate = admission.NewGate(id.Credential.ID(), id.Roots, cfg.Policy, parts.Monitor.Report)
	parts.Lists = blacklist.New(blacklist.Config{}, parts.Monitor.Log)
	r := &Relay{server: session.NewServer(parts), reloaded: make(chan struct{}, 1)}
	r.addGauges()
	if err := r.SetPolicy(cfg.Policy); err != nil {
		return nil, err
	}
	return r, nil
}

func identityOf(cfg Config) (*identity.Identity, error) {
	id := cfg.Identity
	if id == nil {
		h, err := home.Open(cfg.Home, home.Lock{})
		if err != nil {
			return nil, err
		}
		if id, err = h.RelayIdentity(); err != nil {
			return nil, err
		}
	}
	if id.Credential == nil || !id.Credential.Has(identity.RoleRelay) {
		return nil, errors.New("this identity may not run a relay; make one with `weir issue NAME --role relay`")
	}
	if err := id.Credential.ValidAt(time.Now()); err != nil {
		return nil, fmt.Errorf("the relay's own credential: %w", err)
	}
	return id, nil
}

// SetPolicy puts a policy in force, or returns why it is invalid and keeps the old
// one. No budget refills, and no connection ends unless it is now listed.
func (r *Relay) SetPolicy(p *policies.Policy) error {
	if err := p.Validate(); err != nil {
		return err
	}
	r.reload.Lock()
	defer r.reload.Unlock()
	r.server.Lists.Configure(p.Blacklist.Config())
	r.server.Quota.Set(int64(p.Subscribers.Queue), int64(p.Subscribers.TotalQueue))
	r.server.Gate.SetPolicy(time.Now(), p)
	select {
	case r.reloaded <- struct{}{}:
	default:
	}
	return nil
}

// Serve serves clients on ln until ctx ends. It then closes ln, gives subscribers
// up to five seconds to read what is queued for them, and returns nil once all its
// goroutines have stopped. A Relay serves only once.
func (r *Relay) Serve(ctx context.Context, ln net.Listener) error {
	if r.started.Swap(true) {
		return errors.New("this relay has already served; make another with New")
	}
	ctx, cancel := context.WithCancel(ctx)
	var chores sync.WaitGroup
	defer chores.Wait()
	defer cancel()
	r.ready.Store(true)
	chores.Go(func() { <-ctx.Done(); r.ready.Store(false) })
	chores.Go(func() { r.server.Lists.Run(ctx) })
	chores.Go(func() { r.recheckListings(ctx) })
	chores.Go(func() { r.reviewClaims(ctx) })
	chores.Go(func() { r.sweep(ctx) })
	return r.server.Serve(ctx, ln)
}

// Handler serves /metrics for Prometheus, /healthz, and /readyz, which succeeds
// only while the relay takes connections. It has no authentication.
func (r *Relay) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", r.server.Monitor.Handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !r.ready.Load() {
			http.Error(w, "not serving", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

func (r *Relay) addGauges() {
	v := r.server
	v.Monitor.Gauge("weir_connections", "Open connections.", func() float64 { return float64(v.Len()) })
	v.Monitor.Gauge("weir_subscriptions", "Subscriptions in force.", func() float64 { return float64(v.Routes.Len()) })
	v.Monitor.Gauge("weir_queued_bytes", "Bytes queued for subscribers.", func() float64 { return float64(v.Quota.Used()) })
	v.Monitor.Gauge("weir_blacklist_unhealthy_zones", "DNS blacklists whose answers do not count.", func() (n float64) {
		for _, zone := range v.Lists.Health() {
			if !zone.Healthy {
				n++
			}
		}
		return n
	})
}
