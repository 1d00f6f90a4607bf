package conn

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

// parallelLookups bounds the clients whose listings are looked up at once.
const parallelLookups = 64

// A Client is a connection of a publisher, a subscriber or an admin, by any protocol.
type Client interface {
	End(cause error)
	// CheckTrust and CheckListing end the connection if its client may no longer have it.
	CheckTrust()
	CheckListing(ctx context.Context)
}

// Clients are a relay's open connections, other than its links. They are safe for concurrent
// use, and the zero value is empty.
type Clients struct {
	arrivals async.Signal

	mu  sync.Mutex
	set map[Client]struct{}
}

// Add takes in a connection that has just been accepted.
func (cs *Clients) Add(c Client) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.set == nil {
		cs.set = map[Client]struct{}{}
	}
	cs.set[c] = struct{}{}
	cs.arrivals.Notify()
}

// Remove forgets one.
func (cs *Clients) Remove(c Client) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.set, c)
}

// Len returns the number of connections.
func (cs *Clients) Len() int {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return len(cs.set)
}

// Watch returns a channel that has a value after a connection has been added.
func (cs *Clients) Watch() <-chan struct{} { return cs.arrivals.Watch() }

func (cs *Clients) all() []Client {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return slices.Collect(maps.Keys(cs.set))
}

// End ends every connection.
func (cs *Clients) End(why *wire.Refusal) {
	for _, c := range cs.all() {
		c.End(why)
	}
}

// CheckTrust brings every connection in line with what the authority now trusts.
func (cs *Clients) CheckTrust() {
	for _, c := range cs.all() {
		c.CheckTrust()
	}
}

// CheckListings ends the connections that have been listed since they began.
func (cs *Clients) CheckListings(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(parallelLookups)
	for _, c := range cs.all() {
		group.Go(func() error { c.CheckListing(ctx); return nil })
	}
	_ = group.Wait()
}
