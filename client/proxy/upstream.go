package proxy

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/eventfile"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// redialEvery is how often an identity that was refused for good asks again: a ban can end.
	redialEvery = 5 * time.Second
	// fallbackTimeout bounds the attempts that have something to fall back on.
	fallbackTimeout = 2 * time.Second
	// liveCacheTime spares the relay a refusal for each stream of a type that it does not retain.
	liveCacheTime = time.Minute
)

// An upstream is the one connection to the relay, and what is known to be in its way.
type upstream struct {
	cfg     client.Config
	timeout time.Duration
	hosted  bool // its host replaces it once it has been refused, so client never changes
	schemas eventfile.Relay
	live    lru.Shared[string, time.Time] // when each type was found not to be retained

	ads         Advertisements
	advertised  sync.Map      // from a type to the *client.Client that holds its advertisement; the relay bounds them
	advertising chan struct{} // is full while one is being made

	mu      sync.Mutex
	client  *client.Client
	dialled time.Time
	lost    error            // what a client that was replaced did not deliver
	stalls  map[string]stall // by type; bounded by the events that a client lets wait
}

// A stall is an event that is still queued after its request gave up on it.
type stall struct {
	receipt client.Receipt
	cause   failure
}

// connected returns the client, or why it has no connection. Refusing at once leaves a
// caller in no doubt, where an event that was queued might go out after its request failed.
func (u *upstream) connected(ctx context.Context) (*client.Client, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if r, ok := errors.AsType[*client.Refusal](u.client.Err()); ok && !r.Temporary && !u.hosted && time.Since(u.dialled) >= redialEvery {
		ctx, cancel := async.Timeout(ctx, fallbackTimeout)
		defer cancel()
		if fresh, err := client.Dial(ctx, u.cfg); err == nil {
			u.lost = cmp.Or(u.client.Close(), u.lost)
			u.client = fresh
		}
		u.dialled = time.Now()
	}
	return u.client, u.client.Err()
}

// columns asks the relay about a table's columns.
func (u *upstream) columns(ctx context.Context, eventType string, names []string) ([]schema.Column, error) {
	ctx, cancel := async.Timeout(ctx, u.timeout)
	defer cancel()
	c, err := u.connected(ctx)
	if err != nil {
		return nil, err
	}
	columns, err := u.schemas.Columns(ctx, c, eventType, names)
	if err != nil {
		return nil, failf(http.StatusServiceUnavailable, wire.Unavailable, "the relay did not give the type's schema (%v); try again later", err)
	}
	return columns, nil
}

// stalled notes that events of a type are held up, until the one with this receipt is through.
func (u *upstream) stalled(eventType string, last client.Receipt, cause failure) {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.stalls, func(_ string, s stall) bool { return s.receipt.Done() })
	u.stalls[eventType] = stall{last, cause}
}

// stallCause returns why no more events of a type should be queued now, if there is a reason.
func (u *upstream) stallCause(eventType string) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if s, ok := u.stalls[eventType]; ok && !s.receipt.Done() {
		return &s.cause
	}
	return nil
}

func (u *upstream) anyStalled() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.stalls, func(_ string, s stall) bool { return s.receipt.Done() })
	return len(u.stalls) > 0
}

// subscribe reads a type's log if it has one, and else its live events.
func (u *upstream) subscribe(ctx context.Context, eventType, filterText string, from client.From) (*client.Subscription, error) {
	c, err := u.connected(ctx)
	if err != nil {
		return nil, err
	}
	if from.Current {
		ctx, cancel := async.Timeout(ctx, u.timeout)
		defer cancel()
		return c.Follow(ctx, eventType, filterText, from)
	}
	wantsPast := from.Since != 0 || from.Position != ""
	if found, _ := u.live.Get(eventType); wantsPast || time.Since(found) > liveCacheTime {
		timeout := u.timeout
		if !wantsPast {
			timeout = min(timeout, fallbackTimeout) // a relay that is cut off from its mesh cannot say what is retained
		}
		following, cancel := async.Timeout(ctx, timeout)
		defer cancel()
		sub, err := c.Follow(following, eventType, filterText, from)
		switch {
		case errors.Is(err, client.ErrNotGranted) && (from.Since == 0 || from.Position != ""):
			u.live.Add(eventType, time.Now())
		case errors.Is(err, client.ErrUnavailable) && !wantsPast:
		default:
			return sub, err
		}
	}
	ctx, cancel := async.Timeout(ctx, u.timeout)
	defer cancel()
	sub, err := c.SubscribeWith(ctx, eventType, filterText, client.SubscribeOptions{Spam: from.Spam})
	if err != nil {
		u.live.Remove(eventType) // it may have been the grant that was refused
	}
	return sub, err
}
