package relay

import (
	"context"
	"time"

	"github.com/weir-relay/weir/internal/chore"
)

const (
	sweepEvery  = 10 * time.Second
	reviewEvery = time.Second
	// reviewRest is how long a review rests for each unit of time that it works,
	// so that many standing filters cannot take the processor from packets.
	reviewRest = 9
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

// reviewClaims judges standing subscriptions and advertisements anew whenever the
// traffic or the policy has changed.
func (r *Relay) reviewClaims(ctx context.Context) {
	gate := r.gate
	for chore.Sleep(ctx, reviewEvery) {
		select {
		case <-ctx.Done():
			return
		case <-gate.ReviewDue():
		}
		began := time.Now()
		gate.Review(func() bool {
			defer func() { began = time.Now() }()
			return chore.Sleep(ctx, reviewRest*time.Since(began))
		})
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
