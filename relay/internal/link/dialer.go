package link

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/overlay"
)

const (
	// The wait before dialling again doubles from the first to the last, with jitter.
	firstRedial, lastRedial = 100 * time.Millisecond, 2 * time.Second
	// stableAfter is how long a link must have lasted for the waits to start over.
	stableAfter = 5 * time.Second
)

// A dialer makes links to one address.
type dialer struct {
	address  string
	purpose  overlay.Purpose
	expected *overlay.Relay // that has signed the address, unless it is the operator's

	mu      sync.Mutex
	relay   *identity.Credential // last found there
	failure *wire.Refusal        // of the latest try, if it made no link
	since   time.Time
	hurry   context.CancelFunc // ends its wait for the next try
}

func (m *Manager) keepDialling(ctx context.Context, d *dialer) {
	backoff := async.Backoff{First: firstRedial, Max: lastRedial}
	for {
		for m.setup.Cluster.Lead() != nil {
			if !async.Sleep(ctx, firstRedial) {
				return
			}
		}
		began, waiting := time.Now(), d.nextWait(ctx)
		l, r := m.dial(ctx, d)
		if ctx.Err() != nil {
			return
		}
		if d.note(r) {
			m.setup.Log.Warn("cannot link to a relay, and will keep trying", "address", d.address, "code", r.Reason, "why", r.Message)
		}
		if r != nil && r.Reason == wire.Invalid {
			// An older relay counts each try as a link, and would refuse quicker ones as flapping.
			if !async.Sleep(ctx, lastRedial) {
				return
			}
			continue
		}
		var retryAfter time.Duration
		if r != nil {
			retryAfter = min(r.Retry(), lastRedial/5) // with the jitter, at most lastRedial
		} else {
			select {
			case <-ctx.Done():
				return
			case <-l.detached:
			}
			if time.Since(began) > stableAfter {
				backoff.Reset()
			}
		}
		if !backoff.Wait(waiting, retryAfter) && ctx.Err() != nil {
			return
		}
	}
}

// nextWait returns the context of the wait after a try, which [Manager.hurryDialers] may end.
func (d *dialer) nextWait(ctx context.Context) context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.hurry != nil {
		d.hurry()
	}
	ctx, d.hurry = context.WithCancel(ctx)
	return ctx
}

// hurryDialers follows a link that another relay has made. That relay may be the one at an address
// where nobody has yet answered, and only a try can tell.
func (m *Manager) hurryDialers() {
	for _, d := range *m.peers.Load() {
		d.mu.Lock()
		if d.relay == nil && d.hurry != nil {
			d.hurry()
		}
		d.mu.Unlock()
	}
}

// found takes the relay that has answered, before this one has shown it a credential.
func (d *dialer) found(relay *identity.Credential) *wire.Refusal {
	if d.expected != nil && d.expected.ID != relay.ID() {
		return wire.Defer(wire.Unavailable, 0, "the relay at %s is not the one that has given that address; check --public at %s", d.address, d.expected.ID)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.relay = relay
	return nil
}

// lastFound returns the zero id until a relay has answered.
func (d *dialer) lastFound() (id identity.ID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.relay != nil {
		id = d.relay.ID()
	}
	return id
}

// note reports whether a try has failed in a new way.
func (d *dialer) note(failure *wire.Refusal) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	news := failure != nil && (d.failure == nil || d.failure.Reason != failure.Reason)
	d.failure = failure
	if news {
		d.since = time.Now()
	}
	return news && failure.Message != errTwice.Message
}

// dial returns the link to the relay at a dialer's address, which may be one that that relay made.
func (m *Manager) dial(ctx context.Context, d *dialer) (*link, *wire.Refusal) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(m.setup.Policy.Load().Connections.HandshakeTimeout))
	defer cancel()
	raw, err := m.connect(ctx, d)
	if err != nil {
		return nil, wire.Failure("cannot reach", d.address, err, false)
	}
	keep := context.AfterFunc(ctx, func() { raw.Close() })
	l, err := m.greet(ctx, d, raw)
	if !keep() {
		err = errors.New("it did not answer in time")
	}
	if err == nil && l.Raw() == raw {
		if r := m.join(l); r != nil {
			err = r
		}
	}
	if err != nil || l.Raw() != raw {
		raw.Close()
	}
	m.answerers.update(m.givenDialers())
	if err != nil {
		return nil, wire.Failure("had no greeting from", d.address, err, false)
	}
	return l, nil
}
