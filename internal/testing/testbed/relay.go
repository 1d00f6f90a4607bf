package testbed

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/logqueue"
	"github.com/weir-relay/weir/internal/testing/embedded"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
)

// Timeout is how long a test waits for something that should come.
const Timeout = time.Minute

// A Bed is an organisation with a running relay, which stops with the test.
type Bed struct {
	*Organisation
	Network  Network
	Identity *identity.Identity // the relay's

	Home string // of a relay started by StartAtHome

	t     testing.TB
	open  func(relay.Config) (*relay.Relay, error)
	relay *relay.Relay
	stop  func()
	log   LogBuffer
	lines *logqueue.Queue // which writes to log
}

// Start runs a relay under a policy, given as TOML.
func Start(t testing.TB, network Network, policy string) *Bed {
	t.Helper()
	s := NewOrganisation(t)
	return s.Start(s.Issue("relay", Role(identity.RoleRelay)), network, policy, relay.New)
}

// Start runs one of an organisation's relays. open is [relay.New] or a stand-in for it.
func (s *Organisation) Start(id *identity.Identity, network Network, policy string, open func(relay.Config) (*relay.Relay, error)) *Bed {
	s.t.Helper()
	b := &Bed{Organisation: s, Network: network, Identity: id, t: s.t, open: open}
	b.Run(policy)
	s.t.Cleanup(b.Stop)
	return b
}

// Run starts the relay again after Stop, with no memory.
func (b *Bed) Run(policy string) {
	b.t.Helper()
	b.lines = logqueue.For(slog.New(slog.NewTextHandler(&b.log, nil)))
	cfg := relay.Config{Home: b.Home, Policy: b.parse(policy), Logger: b.lines.Logger()}
	if b.Home == "" {
		cfg.Identity = b.Identity
	}
	r, err := b.open(cfg)
	Check(b.t, err)
	b.relay, b.stop = r, embedded.Serve(r, b.Network.Listen(b.t), func(err error) { b.t.Errorf("Serve: %v", err) })
}

// Stop drains the relay and waits for it.
func (b *Bed) Stop() { b.stop() }

// Reload puts another policy in force.
func (b *Bed) Reload(policy string) {
	b.t.Helper()
	Check(b.t, b.relay.SetPolicy(b.parse(policy)))
}

func (b *Bed) parse(policy string) *policies.Policy {
	b.t.Helper()
	p, err := policies.Parse("test", []byte(policy))
	Check(b.t, err)
	return p
}

// Metrics returns what the relay serves to Prometheus.
func (b *Bed) Metrics() string {
	response := httptest.NewRecorder()
	b.relay.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return response.Body.String()
}

// Metric returns the value of one series, or 0 if there is none.
func (b *Bed) Metric(series string) int {
	b.t.Helper()
	_, rest, found := strings.Cut(b.Metrics(), "\n"+series+" ")
	if !found {
		return 0
	}
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	Check(b.t, err)
	return int(value)
}

// Refusals returns how many refusals the relay has counted.
func (b *Bed) Refusals(mode policies.Mode, reason string) int {
	b.t.Helper()
	return b.Metric(`weir_refusals_total{mode="` + string(mode) + `",reason="` + reason + `"}`)
}

// Log returns what the relay has logged.
func (b *Bed) Log() string {
	b.lines.Flush()
	return b.log.String()
}

// A LogBuffer can be read while it is written.
type LogBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *LogBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *LogBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Config returns what a client needs to reach the relay from the given address.
func (b *Bed) Config(id *identity.Identity, from string) client.Config {
	return ConfigFor(b.Network, id, from)
}

// ConfigFor is [Bed.Config] for any listener on a network.
func ConfigFor(network Network, id *identity.Identity, from string) client.Config {
	return client.Config{Identity: id, Relay: "relay.test:7460", Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return network.Dial(ctx, from)
	}}
}

// Dial connects the SDK, and closes it with the test.
func (b *Bed) Dial(id *identity.Identity) *client.Client {
	b.t.Helper()
	return Dial(b.t, b.Config(id, ""))
}

// Dial is [Bed.Dial] with any configuration.
func Dial(t testing.TB, cfg client.Config) *client.Client {
	t.Helper()
	c, err := client.Dial(Context(t), cfg)
	Check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// Watch subscribes to all of a type, as a new identity with a wide grant.
func (b *Bed) Watch(eventType string) *client.Subscription {
	b.t.Helper()
	sub, err := b.Dial(b.Issue("watcher", Subscribe("*"), Wide)).Subscribe(Context(b.t), eventType, "")
	Check(b.t, err)
	return sub
}

// Context ends after [Timeout].
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	t.Cleanup(cancel)
	return ctx
}

// Expect fails unless the next events of sub are the given JSON texts.
func Expect(t testing.TB, sub *client.Subscription, want ...string) {
	t.Helper()
	ctx := Context(t)
	for _, text := range want {
		if m, err := sub.Next(ctx); err != nil || m.Event.String() != text {
			t.Fatalf("got %v (error %v), want %s", m.Event, err, text)
		}
	}
}

// ExpectCount fails unless the next events of sub have "n" from first up to end.
func ExpectCount(t testing.TB, sub *client.Subscription, first, end int) {
	t.Helper()
	ctx := Context(t)
	for n := first; n < end; n++ {
		if m, err := sub.Next(ctx); err != nil || m.Event.Get("n").Int() != int64(n) {
			t.Fatalf("got %.80v (error %v), want n = %d", m.Event, err, n)
		}
	}
}
