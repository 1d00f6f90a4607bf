package relay

import (
	"context"
	"time"
)

const (
	sweepEvery  = 10 * time.Second
	reviewEvery = time.Second
	// reviewRest is how long a review rests for each unit of time that it works,
	// so that many standing filters cannot take the processor from packets.
	reviewRest = 9
	// expiryWarning is how long before its credential ends a relay starts to warn.
	expiryWarning = 30 * 24 * time.Hour
)

func (r *Relay) recheckListings(ctx context.Context) {
	for {
		rules := &r.server.Gate.Policy().Blacklist
		select {
		case <-ctx.Done():
			return
		case <-r.reloaded:
		case <-time.After(time.Duration(rules.Recheck)):
		}
		if rules = &r.server.Gate.Policy().Blacklist; len(rules.Zones)+len(rules.Deny) > 0 {
			r.server.Recheck(ctx)
		}
	}
}

// reviewClaims judges standing subscriptions and advertisements anew whenever the
// traffic or the policy has changed.
func (r *Relay) reviewClaims(ctx context.Context) {
	gate := r.server.Gate
	policy, traffic := gate.Policy(), gate.TrafficVersion()
	for sleep(ctx, reviewEvery) {
		if policy == gate.Policy() && traffic == gate.TrafficVersion() {
			continue
		}
		policy, traffic = gate.Policy(), gate.TrafficVersion()
		began := time.Now()
		gate.Review(func() bool {
			defer func() { began = time.Now() }()
			return sleep(ctx, reviewRest*time.Since(began))
		})
	}
}

func (r *Relay) sweep(ctx context.Context) {
	var warned time.Time
	for ok := true; ok; ok = sleep(ctx, sweepEvery) {
		now, expires := time.Now(), r.server.Credential.Expires()
		r.server.Gate.Sweep(now)
		if expires.Sub(now) < expiryWarning && now.Sub(warned) >= 24*time.Hour {
			warned = now
			r.server.Monitor.Log.Warn("clients will refuse this relay once its credential expires; issue it a new one", "expires", expires)
		}
	}
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
