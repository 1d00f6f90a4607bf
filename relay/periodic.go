package relay

import (
	"context"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/async"
)

const (
	pruneEvery = 10 * time.Second
	// idleEvery is how often pruning runs while nobody is connected.
	idleEvery = time.Hour
)

// listsChanged cuts the connections that the relay's own lists now refuse, however slow the outside zones are.
func (r *Relay) listsChanged() {
	r.clients.CheckListings(lists.WithoutWaiting(context.Background()))
	async.Wake(r.recheck)
}

// recheckListings looks up every connection again, at the policy's interval and when the lists change.
func (r *Relay) recheckListings(ctx context.Context) {
	for {
		var due <-chan time.Time
		r.links.Recheck()
		r.clients.CheckListings(ctx)
		if rules := &r.gate.Policy().Blacklist; len(rules.Zones)+len(rules.Deny)+r.lists.Listings() > 0 {
			due = time.After(time.Duration(rules.Recheck))
		}
		select {
		case <-ctx.Done():
			return
		case <-r.recheck:
		case <-due:
		}
	}
}

// prune forgets clients that have left, and lets the authority do what time has made due.
func (r *Relay) prune(ctx context.Context) {
	arrival := r.clients.Watch()
	for ok := true; ok; ok = async.Sleep(ctx, pruneEvery) {
		r.gate.Prune(time.Now())
		r.replies.Prune(time.Now())
		r.authority.Maintain(time.Now())
		if r.links.Busy() || r.clients.Len() > 0 {
			continue
		}
		select {
		case <-ctx.Done():
		case <-arrival:
		case <-time.After(idleEvery):
		}
	}
}
