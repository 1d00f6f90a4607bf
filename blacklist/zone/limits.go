package zone

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/policies"
)

// maxNetworks bounds the limiter's table. It forgets the longest silent, so a
// network under a flood of reflected answers stays in it.
const maxNetworks = 1 << 16

// A limiter keeps forged UDP queries from flooding their supposed sender.
type limiter struct {
	log     *slog.Logger
	warning rate.Sometimes

	mu       sync.Mutex
	networks lru.Cache[netip.Prefix, *network]
}

type network struct {
	answers *rate.Limiter
	denied  int
}

func newLimiter(log *slog.Logger) *limiter {
	return &limiter{log: log, warning: rate.Sometimes{Interval: time.Minute}, networks: lru.New[netip.Prefix, *network](maxNetworks, nil)}
}

// admit reports whether to answer a query, and if not, whether to send an
// empty, truncated reply, on which a real sender asks again by TCP.
func (l *limiter) admit(now time.Time, policy *policies.Policy, from netip.Addr) (answer, slip bool) {
	limit, burst, every := rate.Limit(policy.DNS.Rate), policy.DNS.Burst, policy.DNS.Slip
	if limit == 0 || policy.RateLimit.Exempts(from) {
		return true, false
	}
	prefix := policy.RateLimit.Network(from)
	l.mu.Lock()
	defer l.mu.Unlock()
	n, ok := l.networks.Get(prefix)
	if !ok || n.answers.Limit() != limit || n.answers.Burst() != burst {
		n = &network{answers: rate.NewLimiter(limit, burst)}
		l.networks.Add(prefix, n)
	}
	if n.answers.AllowN(now, 1) {
		return true, false
	}
	l.warning.Do(func() {
		l.log.Warn("DNS answers are being limited; if the queries are real, raise dns.rate or add to ratelimit.exempt", "network", prefix)
	})
	n.denied++
	return false, every > 0 && n.denied%every == 0
}

// A listener closes at once the connections beyond the policy's bounds, and
// all of them when ctx ends.
type listener struct {
	net.Listener
	ctx    context.Context
	policy *atomic.Pointer[policies.Policy]

	mu       sync.Mutex
	total    int
	networks map[netip.Prefix]int
}

func newListener(ctx context.Context, inner net.Listener, policy *atomic.Pointer[policies.Policy]) *listener {
	return &listener{Listener: inner, ctx: ctx, policy: policy, networks: map[netip.Prefix]int{}}
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		c, err := l.Listener.Accept()
		if err != nil {
			// The library tries again with no pause when descriptors run out.
			time.Sleep(10 * time.Millisecond)
			return nil, err
		}
		prefix, ok := l.enter(addrOf(c.RemoteAddr()))
		if !ok {
			c.Close()
			continue
		}
		stop := context.AfterFunc(l.ctx, func() { c.Close() })
		return &conn{c, sync.OnceFunc(func() {
			stop()
			l.leave(prefix)
		})}, nil
	}
}

func (l *listener) enter(from netip.Addr) (netip.Prefix, bool) {
	policy := l.policy.Load()
	prefix := policy.RateLimit.Network(from)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.total >= policy.DNS.Connections || l.networks[prefix] >= policy.DNS.PerPrefix && !policy.RateLimit.Exempts(from) {
		return prefix, false
	}
	l.total++
	l.networks[prefix]++
	return prefix, true
}

func (l *listener) leave(prefix netip.Prefix) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total--
	l.networks[prefix]--
	if l.networks[prefix] == 0 {
		delete(l.networks, prefix)
	}
}

// A conn gives each write a deadline, which the library does not, and closes
// when one fails, since half a message has left the stream unreadable.
type conn struct {
	net.Conn
	release func()
}

func (c *conn) Write(b []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(tcpTimeout)) // Write reports a closed connection
	n, err := c.Conn.Write(b)
	if err != nil {
		c.Close()
	}
	return n, err
}

func (c *conn) Close() error {
	c.release()
	return c.Conn.Close()
}
