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
		r.server.Recheck(ctx)
		if rules := &r.server.Gate.Policy().Blacklist; len(rules.Zones)+len(rules.Deny)+r.desk.Listings() > 0 {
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
	gate := r.server.Gate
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
	for ok := true; ok; ok = chore.Sleep(ctx, sweepEvery) {
		r.server.Gate.Prune(time.Now())
		r.server.Authority.Maintain(time.Now())
		if !r.server.Links.Busy() {
			r.server.WaitForClients(ctx, idleEvery)
		}
	}
}
