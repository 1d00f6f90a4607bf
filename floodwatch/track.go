package floodwatch

import (
	"sync"
)

const (
	// pooledEvents is how many events of a publisher count in its pools.
	pooledEvents = 64
	// memberLimit is the evidence that convicts a member of a pool in which a sweep is
	// under way: two telling events. Honest ones bring a member down to -memberFloor.
	memberLimit = 4.5
	memberFloor = 6
	// newcomers is the pool of all of a type's young publishers. They have nothing else in
	// common, so it takes twice the evidence.
	newcomers = "the type's new publishers"
	// doubtful is the evidence above which an event does not clear a publisher that has a verdict.
	doubtful = -1
)

// A tally is the evidence against one publisher or one pool, under one model.
type tally struct {
	mu    sync.Mutex
	trail trail
	score score
}

// A step is what one event did to a tally.
type step struct {
	move
	found [signs]evidence
	sign  sign    // nearest to its limit, of those that rose
	level float64 // how near; 1 is at it
}

func (t *tally) add(m *model, s *observation, trust float64) (st step) {
	st.move = t.trail.extend(m, s)
	st.found = m.weigh(s, &st.move)
	st.sign, st.level = t.score.add(&st.found, trust)
	return st
}

// odd reports whether the event, by itself, looks like part of a sweep.
func (st *step) odd() bool {
	return max(st.found[frozen].least(), st.found[scattered].least(), st.found[unlinked].least()) > 1.5
}

// A track is all that is known of one publisher under one model. The tally's lock guards it.
type track struct {
	tally
	sampler
	repeats     repeatedText
	scored      int     // up to pooledEvents
	memberScore float64 // its own part in what its pools have seen
	charged     sign    // in its last verdict
	convicted   bool    // it has had one
	serving     bool    // that verdict is in force
	holding     bool    // its latest event was held back
}

// trust doubles the evidence that it takes to convict a publisher with a clean past. It
// has had many more chances to look odd by accident.
func (k *track) trust() float64 {
	return max(0, float64(k.scored-pooledEvents/3)) / (pooledEvents - pooledEvents/3)
}

// share adds an event to a young publisher's pools. It returns the pool, if any, whose
// sweep the publisher has now done enough of, and how that sweep shows.
func (k *track) share(m *model, s *observation, own *step, pools []*pool) (sweeping *pool, how sign, part float64) {
	part = -memberFloor
	for _, p := range pools {
		p.mu.Lock()
		st := p.add(m, s, 0)
		sign, underWay := p.score.underWay()
		p.mu.Unlock()
		here := k.partIn(&st, own)
		part = max(part, here)
		if underWay && here > doubtful && sweeping == nil {
			sweeping, how = p, sign
		}
	}
	// The members of a sweep are found within a few events. One that has come further is
	// likelier to be unusual, and mild evidence against it must not add up.
	grace := 0.0
	if !k.convicted {
		grace = float64(min(max(k.scored-4, 0), 8)) / 4
	}
	k.memberScore = max(-memberFloor, min(k.memberScore+part-grace, 2*memberLimit))
	if k.memberScore < memberLimit || sweeping != nil && sweeping.group == newcomers && k.memberScore < 2*memberLimit {
		return nil, how, part
	}
	return sweeping, how, part
}

// partIn is a member's evidence, from an event's steps in a pool and on its own trail.
func (k *track) partIn(pooled, own *step) float64 {
	body, spread := pooled.found[frozen].least(), pooled.found[scattered].others
	switch {
	case k.convicted: // only a plainly honest event clears it
		return max(body, spread+0.95)
	case own.known:
		return doubtful
	default: // a member that keeps to its own corner has no part, however odd the corner
		return max(body, min(spread, own.found[scattered].own+2.5))
	}
}

// A pool is the evidence against the young publishers of one group, as if they were one.
type pool struct {
	tally
	group string
}
