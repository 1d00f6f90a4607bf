// Package relaytest runs a real relay for a test, on loopback and in a temporary folder:
//
//	r := relaytest.Start(t, relaytest.Retain("quake"))
//	sensor, desk := r.Client("sensor"), r.Client("desk")
//
// It reads and changes nothing of the user's, so tests can run in parallel, each with its own relay.
package relaytest

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/testing/embedded"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
)

// timeout bounds each exchange with the relay.
const timeout = time.Minute

// A Relay has an organisation of its own. Its methods are safe for concurrent use. What fails in
// them fails the test, or panics if there is none.
type Relay struct {
	t       testing.TB // may be nil
	dir     string
	home    *home.Home
	lock    home.Lock
	policy  *policies.Policy
	address string

	mu      sync.Mutex
	stop    func() // nil unless it runs
	parties map[string]client.Config
	clients []*client.Client
}

// Start runs a relay, which ends with the test, as do its clients and files.
func Start(t testing.TB, options ...Option) *Relay {
	t.Helper()
	r := &Relay{t: t}
	t.Cleanup(r.Close)
	r.check(r.start(options))
	return r
}

// New is [Start] for an example or TestMain. Call [Relay.Close] at the end.
func New(options ...Option) *Relay {
	r := new(Relay)
	if err := r.start(options); err != nil {
		r.Close()
		r.check(err)
	}
	return r
}

func (r *Relay) start(options []Option) (err error) {
	r.policy, err = policyOf(options)
	if err != nil {
		return err
	}
	r.dir, err = os.MkdirTemp("", "relaytest")
	if err != nil {
		return err
	}
	r.lock.AgeIdentity, err = embedded.NewAgeIdentity(r.dir)
	if err != nil {
		return err
	}
	// An issuer gives no credential that starts before its own.
	r.home, err = home.Init(filepath.Join(r.dir, "relay"), home.InitOptions{Lock: r.lock, Now: time.Now().Add(-48 * time.Hour)})
	if err != nil {
		return err
	}
	r.parties = map[string]client.Config{}
	r.address, err = r.serve("127.0.0.1:0")
	return err
}

// serve returns the address that it has got.
func (r *Relay) serve(address string) (string, error) {
	ln, err := net.Listen("tcp", address)
	if err != nil {
		return "", err
	}
	server, err := relay.New(relay.Config{Opened: r.home, Policy: r.policy})
	if err != nil {
		ln.Close()
		return "", err
	}
	r.stop = embedded.Serve(server, ln, func(err error) {
		if r.t == nil {
			r.check(err)
		}
		r.t.Errorf("relaytest: %v", err) // Fatal is for the test's own goroutine
	})
	return ln.Addr().String(), nil
}

// Address returns the relay's host and port.
func (r *Relay) Address() string { return r.address }

// Stop begins an outage, which [Relay.Restart] ends.
func (r *Relay) Stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.halt()
}

func (r *Relay) halt() {
	if r.stop != nil {
		r.stop()
		r.stop = nil
	}
}

// Restart stops the relay if it runs, and starts it with all that it has stored. Clients reconnect by themselves.
func (r *Relay) Restart() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.halt()
	_, err := r.serve(r.address)
	r.check(err)
}

// Close ends the relay and the clients that it has handed out, and removes its files.
func (r *Relay) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.clients {
		_ = c.Close() // the test may have had events refused on purpose
	}
	r.clients = nil
	r.halt()
	r.check(os.RemoveAll(r.dir))
}

func (r *Relay) check(err error) {
	if err == nil {
		return
	}
	if r.t == nil {
		panic(fmt.Errorf("relaytest: %w", err))
	}
	r.t.Helper()
	r.t.Fatalf("relaytest: %v", err)
}

// Client returns a new connection of the identity that [Relay.Config] gives.
func (r *Relay) Client(name string, grants ...Grant) *client.Client {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	c, err := client.Dial(ctx, r.Config(name, grants...))
	r.check(err)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clients = append(r.clients, c)
	return c
}

// Config returns what [client.Dial] needs, for code that connects by itself. The first use of a name
// makes an identity with no rate limit, and a home for its durable subscriptions. With no grants,
// it may publish and read everything.
func (r *Relay) Config(name string, grants ...Grant) client.Config {
	r.mu.Lock()
	defer r.mu.Unlock()
	cfg, known := r.parties[name]
	if known && len(grants) > 0 {
		r.check(fmt.Errorf("%q has its grants already; give them only at the first use of a name", name))
	}
	if !known {
		cfg = client.Config{Relay: r.address, Home: filepath.Join(r.dir, fmt.Sprint("client-", len(r.parties)))}
		var err error
		cfg.Identity, err = r.issue(name, grants)
		r.check(err)
		r.check(home.Create(cfg.Home, cfg.Identity, r.lock, home.Settings{Relay: r.address}))
		r.parties[name] = cfg
	}
	return cfg
}

func (r *Relay) issue(name string, grants []Grant) (*identity.Identity, error) {
	terms := termsOf(name, grants)
	given, err := terms.Claims(time.Now())
	if err != nil {
		return nil, err
	}
	issuer, err := r.home.Issuer()
	if err != nil {
		return nil, err
	}
	claims := embedded.Claims(name)
	claims.Publish, claims.Subscribe = given.Publish, given.Subscribe
	return embedded.Issue(issuer, claims)
}
