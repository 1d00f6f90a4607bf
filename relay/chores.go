package relay

import (
	"context"
	"time"

	"github.com/weir-relay/weir/internal/chore"
)

const (
	sweepEvery = 10 * time.Second
	// idleEvery is how often the sweep runs while nobody is connected.
	idleEvery = time.Hour
)

func (r *Relay) recheckListings(ctx context.Context) {
	for {
		var due <-chan time.Time
		r.links.Recheck()
		r.clients.CheckListings(ctx)
		if rules := &r.gate.Policy().Blacklist; len(rules.Zones)+len(rules.Deny)+r.desk.Listings() > 0 {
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

func (r *Relay) sweep(ctx context.Context) {
	arrival := r.clients.Watch()
	for ok := true; ok; ok = chore.Sleep(ctx, sweepEvery) {
		r.gate.Prune(time.Now())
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
