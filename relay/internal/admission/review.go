package admission

import (
	"context"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

const (
	// ReviewEvery is the least time between two reviews.
	ReviewEvery = time.Second
	// reviewRest is how long a review rests for each unit of time that it works,
	// so that many standing filters cannot take the processor from packets.
	reviewRest = 9
)

// RunReviews judges standing claims anew whenever the traffic or the policy has changed, until ctx ends.
func (g *Gate) RunReviews(ctx context.Context) {
	for async.Sleep(ctx, ReviewEvery) {
		select {
		case <-ctx.Done():
			return
		case <-g.reviewDue:
		}
		began := time.Now()
		for range g.reviewSteps {
			if !async.Sleep(ctx, reviewRest*time.Since(began)) {
				return
			}
			began = time.Now()
		}
	}
}

// Review makes one review without a rest, if one is due, and reports whether it was.
func (g *Gate) Review() bool {
	select {
	case <-g.reviewDue:
		g.reviewSteps(func() bool { return true })
		return true
	default:
		return false
	}
}

// reviewSteps yields after each type of each identity.
func (g *Gate) reviewSteps(yield func() bool) {
	for _, account := range g.accounts.Identities() {
		id := account.State
		for _, kind := range []pla.Kind{pla.KindSubscription, pla.KindAdvertisement} {
			id.claimsMu.Lock()
			names := id.claimsOf(kind).judged.Types()
			id.claimsMu.Unlock()
			for _, name := range names {
				g.reviewType(id, kind, name)
				if !yield() {
					return
				}
			}
		}
	}
}

func (g *Gate) reviewType(id *identityState, kind pla.Kind, name string) {
	id.claimsMu.Lock()
	defer id.claimsMu.Unlock()
	set := id.claimsOf(kind)
	mode, r := set.checkBlackHole(g, kind, name)
	if r == nil {
		delete(set.reported, name)
		return
	}
	// In an incident a fair filter can match nearly everything, so cutting is a choice.
	cut := mode == policies.Enforce && g.Policy().For(name).BlackHole.Standing == policies.Cut
	for c := range set.judged.Keys(name) {
		if cut {
			c.peer.cut(c, r)
		} else if !set.reported[name] {
			if set.reported == nil {
				set.reported = map[string]bool{}
			}
			set.reported[name] = true
			c.peer.report(policies.Observe, r, name, 0)
		}
	}
}

// cut ends a claim from another goroutine than the connection's.
func (p *Peer) cut(c *Claim, why *wire.Refusal) {
	p.publishing.Lock()
	defer p.publishing.Unlock()
	p.release(c)
	p.out.Result(wire.Result{Subject: c.Subject, Seq: c.seq, Refusal: p.judge(policies.Enforce, why, c.Type, 0)})
}
