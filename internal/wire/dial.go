package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/async"
)

// headStart is how long an address has to itself before the next is tried too.
const headStart = 3 * time.Second

// ErrNoAnswer is the failure of a relay that takes a connection and then says nothing.
var ErrNoAnswer = errors.New("it did not answer in time")

// A Dialer opens connections to relays.
type Dialer struct {
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	TLS  *tls.Config
}

// An Attempt is how dialling one of several addresses ended.
type Attempt struct {
	Index   int
	Conn    *Conn // past its TLS handshake, unless there is an error
	Reached bool  // something took the connection
	Err     error
}

// First returns the first attempt that completes a TLS handshake, which shows that a relay runs:
// the system takes connections also for one that is frozen. Addresses are tried in order, and those
// that fail are tried again while any other is under way. If all fail, it returns the first that was reached.
func (d Dialer) First(ctx context.Context, addresses []string) Attempt {
	ctx, cancel := context.WithCancel(ctx)
	ended, underWay := make(chan Attempt), map[int]bool{}
	defer func() {
		cancel()
		for range len(underWay) {
			if a := <-ended; a.Err == nil {
				a.Conn.NetConn().Close()
			}
		}
	}()
	failed, turn := make([]Attempt, len(addresses)), 0
	tryNext := func() {
		if i := turn % len(addresses); !underWay[i] {
			underWay[i] = true
			go func() { ended <- d.attempt(ctx, i, addresses[i]) }()
		}
		turn++
	}
	for tryNext(); len(underWay) > 0; {
		select {
		case <-time.After(headStart):
			tryNext()
		case a := <-ended:
			delete(underWay, a.Index)
			if a.Err == nil {
				return a
			}
			failed[a.Index] = a
			if turn < len(addresses) {
				tryNext()
			}
		}
	}
	return failed[max(0, slices.IndexFunc(failed, func(a Attempt) bool { return a.Reached }))]
}

func (d Dialer) attempt(ctx context.Context, index int, address string) Attempt {
	raw, err := d.Dial(ctx, "tcp", address)
	if err != nil && ctx.Err() != nil {
		err = ErrNoAnswer
	}
	if err != nil {
		return Attempt{Index: index, Err: err}
	}
	heard := make(chan struct{}, 1)
	conn := NewConn(hearing{raw, heard}, d.TLS, tls.Client)
	conn.heard = heard
	if err = conn.HandshakeContext(ctx); err != nil {
		raw.Close()
		if ctx.Err() != nil {
			err = ErrNoAnswer
		}
	}
	return Attempt{Index: index, Conn: conn, Reached: true, Err: err}
}

type hearing struct {
	net.Conn
	heard chan<- struct{}
}

func (c hearing) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if n > 0 {
		async.Wake(c.heard)
	}
	return n, err
}
