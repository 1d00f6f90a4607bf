package admission

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

const (
	// ReviewEvery is the least time between two reviews of all claims.
	ReviewEvery = time.Second
	// reviewRest is how long a review rests for each unit of time that it works,
	// so that many standing filters cannot take the processor from packets.
	reviewRest = 9
	// maxRetried is how many of one identity's claims are found too broad one by one, each at the
	// cost of a whole measurement. Its later ones are then cut with them.
	maxRetried = 16
)

// RunReviews judges standing claims anew whenever the traffic or the policy has changed, until ctx ends.
// Those that have yet to pass have reviews of their own, since each delay lets more of a feed out.
func (g *Gate) RunReviews(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { g.runReviews(ctx, g.firstReviewDue, 0, true) })
	g.runReviews(ctx, g.reviewDue, ReviewEvery, false)
}

func (g *Gate) runReviews(ctx context.Context, due <-chan struct{}, pause time.Duration, onlyUnjudged bool) {
	for async.Sleep(ctx, pause) {
		select {
		case <-ctx.Done():
			return
		case <-due:
		}
		began := time.Now()
		rest := func() bool {
			goOn := async.Sleep(ctx, reviewRest*time.Since(began))
			began = time.Now()
			return goOn
		}
		g.reviewAll(onlyUnjudged, rest)
		rest()
	}
}

// Review makes one review without a rest, if one is due, and reports whether it was.
func (g *Gate) Review() bool {
	select {
	case <-g.reviewDue:
		g.reviewAll(false, func() bool { return true })
		return true
	default:
		return false
	}
}

// reviewAll calls rest after each type of each identity, and stops if that returns false.
func (g *Gate) reviewAll(onlyUnjudged bool, rest func() bool) {
	reviewSet := func(mu *sync.Mutex, s *claimSet) bool {
		mu.Lock()
		names := s.judged.Types()
		if onlyUnjudged {
			names = slices.DeleteFunc(names, func(name string) bool { return !s.hasUnjudged(g, name) })
		}
		mu.Unlock()
		for _, name := range names {
			mu.Lock()
			s.review(g, name)
			mu.Unlock()
			if !rest() {
				return false
			}
		}
		return true
	}
	for _, account := range g.accounts.Identities() {
		for _, kind := range []pla.Kind{pla.KindSubscription, pla.KindAdvertisement} {
			if id := account.State; !reviewSet(&id.claimsMu, id.claimsOf(kind)) {
				return
			}
		}
	}
	for _, found := range g.origins.byKey.Range {
		if o := found.(*origin); !reviewSet(&o.mu, &o.ads) {
			return
		}
	}
}

func (s *claimSet) hasUnjudged(g *Gate, eventType string) bool {
	for c := range s.judged.Keys(eventType) {
		if c.unjudged(g) {
			return true
		}
	}
	return false
}

func (c *Claim) unjudged(g *Gate) bool {
	return !c.exempt && !c.passed && !g.claimOn(c.Kind, c.Type).Free(c.Type)
}

// review judges the claims on one type.
func (s *claimSet) review(g *Gate, name string) {
	if len(s.reads) > 0 {
		s.dropReads(g.setup.Reads.Ended(s.reader)) // some may have run out
	}
	claims := slices.Collect(s.judged.Keys(name))
	if len(claims) == 0 {
		return
	}
	b := s.check(g, claims[0], true, func(where string) bool {
		return !slices.ContainsFunc(claims, func(c *Claim) bool { return !s.hasPassed(c, where) })
	})
	for _, c := range claims {
		s.noteStandingPass(g, c, b)
	}
	switch {
	case b.Refusal == nil:
		delete(s.reported, name)
	case b.Mode == policies.Enforce:
		if g.cutsStanding(b.Type) {
			for _, c := range slices.DeleteFunc(claims, (*Claim).ended) {
				s.cut(g, c, b.Refusal)
			}
		}
		s.retry(g, b.Type)
	case !s.reported[name]:
		if i := slices.IndexFunc(claims, func(c *Claim) bool { return !c.ended() }); i >= 0 {
			if s.reported == nil {
				s.reported = map[string]bool{}
			}
			s.reported[name] = true
			claims[i].report(policies.Observe, b.Refusal)
		}
	}
}

// In an incident a fair filter can match nearly everything, so cutting it is a choice.
func (g *Gate) cutsStanding(eventType string) bool {
	return g.Policy().For(eventType).BlackHole.Standing == policies.Cut
}

func (s *claimSet) noteStandingPass(g *Gate, c *Claim, b floodwatch.Breadth) {
	before := c.passed
	s.notePass(c, b)
	if !c.passed || before {
		return
	}
	c.EndProbation()
	if c.read != (Read{}) {
		g.setup.Reads.Pass(c.read)
	}
}

// retry judges a family's claims that have not passed on a type as if they came now, in the order
// in which they did. So a fair filter is not cut for a broad one beside it.
func (s *claimSet) retry(g *Gate, where string) {
	var doubtful []*Claim
	for _, name := range s.judged.Types() {
		for c := range s.judged.Keys(name) {
			if sameFamily(name, where) && !s.hasPassed(c, where) {
				doubtful = append(doubtful, c)
			}
		}
	}
	slices.SortFunc(doubtful, func(a, b *Claim) int { return cmp.Compare(a.serial, b.serial) })
	for _, c := range doubtful {
		s.judged.Remove(c.Type, c)
	}
	var (
		b   floodwatch.Breadth
		cut int
	)
	for _, c := range doubtful {
		s.judged.Add(c.Type, c, c.localFilter())
		if cut < maxRetried {
			b = s.check(g, c, true, func(where string) bool { return s.hasPassed(c, where) })
		}
		s.noteStandingPass(g, c, b)
		if b.Mode == policies.Enforce {
			s.cut(g, c, b.Refusal)
			cut++
		}
	}
}

// cut ends a claim, maybe from another goroutine than its connection's.
func (s *claimSet) cut(g *Gate, c *Claim, why *wire.Refusal) {
	c.cut.Store(true)
	switch {
	case c.ended():
		s.leave(c)
	case c.remote != nil:
		s.remove(c)
		c.report(policies.Enforce, why)
	default:
		c.peer.cut(c, why)
	}
	if c.read != (Read{}) && !c.passed {
		g.setup.Reads.Forget(c.read)
	}
}

func (p *Peer) cut(c *Claim, why *wire.Refusal) {
	p.publishing.Lock()
	defer p.publishing.Unlock()
	p.release(c)
	if c.Kind == pla.KindAdvertisement {
		p.claims.ads.cutType, p.claims.ads.cutFor = c.Type, why
	}
	c.report(policies.Enforce, why)
	p.out.Result(wire.Result{Subject: c.Subject, Seq: c.seq, Refusal: why})
}

func (c *Claim) report(mode policies.Mode, r *wire.Refusal) {
	if c.remote != nil {
		c.remote.judge(mode, r)
	} else {
		c.peer.report(mode, r, c.Type, 0)
	}
}
