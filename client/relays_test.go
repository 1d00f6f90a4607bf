package client_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

// commandTimeout is the default of pub and sub.
const commandTimeout = 30 * time.Second

// A route is an address of a relay. What comes over it can be kept back.
type route struct {
	dials  atomic.Int32
	frozen atomic.Bool  // for all connections
	stuck  atomic.Int32 // for the connection with this number
}

type routeConn struct {
	net.Conn
	route  *route
	number int32
	closed atomic.Bool
}

func (c *routeConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	for (c.route.frozen.Load() || c.route.stuck.Load() == c.number) && !c.closed.Load() {
		time.Sleep(100 * time.Millisecond)
	}
	if c.closed.Load() {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *routeConn) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}

type twoRoutes struct {
	*tb.Bed
	first, second route
	id            *identity.Identity

	mu      sync.Mutex
	outages []string
}

func withTwoRoutes(t *testing.T, policy string, test func(*testing.T, *twoRoutes)) {
	synctest.Test(t, func(t *testing.T) {
		r := &twoRoutes{Bed: tb.Start(t, tb.Memory(), policy)}
		r.id = r.Issue("both", tb.Publish("quake"), tb.Subscribe("quake"))
		test(t, r)
	})
}

func (r *twoRoutes) config(relays string) client.Config {
	return client.Config{
		Identity: r.id, Relay: relays,
		Dial: func(ctx context.Context, _, address string) (net.Conn, error) {
			to := map[string]*route{"first:1": &r.first, "second:1": &r.second}[address]
			conn, err := r.Network.Dial(ctx, "")
			return &routeConn{Conn: conn, route: to, number: to.dials.Add(1)}, err
		},
		Notify: func(err error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if errors.Is(err, client.ErrUnavailable) {
				r.outages = append(r.outages, err.Error())
			}
		},
	}
}

func (r *twoRoutes) lost() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.outages, "\n")
}

func publishWithin(t *testing.T, c *client.Client, d time.Duration) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	tb.Check(t, c.Publish(ctx, "quake", tb.Count(0, 1)[0]))
}

func TestAFrozenRelayIsLeftWellWithinTheTimeout(t *testing.T) {
	withTwoRoutes(t, "", func(t *testing.T, r *twoRoutes) {
		cfg := r.config("first:1,second:1")
		c := tb.Dial(t, cfg)
		publishWithin(t, c, time.Second)
		r.first.frozen.Store(true)
		publishWithin(t, c, commandTimeout/2)
		if !strings.Contains(r.lost(), "first:1: it has stopped answering") {
			t.Errorf("the client told of %q", r.lost())
		}

		ctx, cancel := context.WithTimeout(t.Context(), 7*time.Second)
		defer cancel()
		late, err := client.Dial(ctx, cfg)
		tb.Check(t, err)
		tb.Check(t, late.Close())
		admin, err := adminclient.Dial(adminclient.WithDialer(ctx, cfg.Dial), cfg.Relay, nil, r.id)
		tb.Check(t, err)
		admin.Close()
	})
}

func TestARelayThatIsSlowOrStrictIsKept(t *testing.T) {
	withTwoRoutes(t, "[ratelimit.identity]\nevents = 0.02\nburst = 1", func(t *testing.T, r *twoRoutes) {
		c := tb.Dial(t, r.config("first:1,second:1"))
		for range 3 {
			publishWithin(t, c, time.Minute)
		}
		r.first.stuck.Store(1)
		time.Sleep(14 * time.Second)
		r.first.stuck.Store(0)
		tb.Check(t, c.Ping(t.Context()))
		if r.second.dials.Load() > 0 || r.lost() != "" {
			t.Errorf("the second relay was dialled %d times, after %q", r.second.dials.Load(), r.lost())
		}
	})
}

func TestADeadConnectionToTheOnlyRelayIsReplacedWithinTheTimeout(t *testing.T) {
	withTwoRoutes(t, "", func(t *testing.T, r *twoRoutes) {
		c := tb.Dial(t, r.config("first:1"))
		r.first.stuck.Store(1)
		publishWithin(t, c, commandTimeout-time.Second)
		r.first.frozen.Store(true)
		if err := c.Ping(t.Context()); !errors.Is(err, client.ErrUnavailable) {
			t.Errorf("a frozen relay's ping gave %v", err)
		}
	})
}

func TestCloseSendsWhatIsQueuedOrSaysThatItDidNot(t *testing.T) {
	send := func(t *testing.T, c *client.Client, eventType string) (last client.Receipt) {
		for _, e := range tb.Count(0, 10) {
			var err error
			last, err = c.Send(t.Context(), eventType, e)
			tb.Check(t, err)
		}
		return last
	}
	withTwoRoutes(t, "", func(t *testing.T, r *twoRoutes) {
		sub, c := r.Watch("quake"), r.Dial(r.id)
		send(t, c, "flight")
		if c.Flush(t.Context()) == nil || c.Publish(t.Context(), "flight", tb.Count(0, 1)[0]) == nil {
			t.Fatal("a type without a grant was taken")
		}
		send(t, c, "quake")
		tb.Check(t, c.Close()) // the failures are known
		tb.ExpectCount(t, sub, 0, 10)

		c = r.Dial(r.id)
		last := send(t, c, "flight")
		_, _ = last.Wait(t.Context()), last.Wait(t.Context())
		if err := c.Close(); !errors.Is(err, client.ErrNotGranted) || !strings.Contains(err.Error(), " 9 ") {
			t.Errorf("after refusals that nobody has seen: %v", err)
		}

		c = r.Dial(r.id)
		r.Stop()
		send(t, c, "quake")
		if err := c.Close(); !errors.Is(err, client.ErrClosed) || !errors.Is(err, client.ErrUnavailable) || !strings.Contains(err.Error(), " 10 ") {
			t.Errorf("in an outage: %v", err)
		}
	})
}
