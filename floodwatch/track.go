package floodwatch

import (
	"sync"
	"time"

	"github.com/weir-relay/weir/floodwatch/text"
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
	// doubtful is the evidence above which an event goes on with a sweep that has been found.
	doubtful = -1
	// watchedEvents is how long a sweep is followed, unless it is found again.
	watchedEvents = 32
	// A clean history is long at this age and this many scored events.
	veteranAge, veteranEvents = 24 * time.Hour, 200
	// memoLife is how long what has been found harmless in a fast publisher's text stays so.
	memoLife = 10 * time.Second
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

func (t *tally) add(m *model, s *observation, trust float64, pooled bool) (st step) {
	st.move = t.trail.extend(m, s)
	weighed := st.move
	if !pooled { // a pool's trail jumps from one member to the next
		weighed.jumps |= t.trail.roaming() & st.movers & s.present
		weighed.steady &^= weighed.jumps
	}
	st.found = m.weigh(s, &weighed, pooled)
	st.sign, st.level = t.score.add(&st.found, trust)
	return st
}

// odd reports whether the event, by itself, looks like part of a sweep.
func (st *step) odd() bool {
	return max(st.found[frozen].least(), st.found[scattered].least(), st.found[unlinked].least()) > 1.5
}

// wide reports whether the event covers new ground in two attributes, which a trajectory's does not.
func (st *step) wide() bool { return st.rows > 1 || !st.walking() && st.jumps.size() >= 2 }

// A track is all that is known of one publisher under one model. The tally's lock guards it.
type track struct {
	tally
	sampler
	memo      *text.Memo // nil unless it is fast
	memoUntil time.Time
	rotation  rotation

	scored      int       // up to pooledEvents
	memberScore float64   // its own part in what its pools have seen
	since       time.Time // when its clean history began
	clean       int       // scored events since then

	// These are about its latest sweep.
	convicted bool // it has had one
	why       string
	charged   sign
	wide      bool // it has covered ground in two attributes
	watched   int  // events left in which to follow it
	suspect   bool // its latest event was part of it
}

// convict notes that a sweep has been found. Half as much evidence finds it again.
func (k *track) convict(now time.Time, own *step, why string) {
	k.score.ease()
	k.wide = k.wide || own.wide()
	k.convicted, k.why, k.watched, k.suspect = true, why, watchedEvents, true
	k.since, k.clean = now, 0
}

// follow judges an event that does not by itself complete the evidence.
func (k *track) follow(own *step, part float64) {
	k.watched = max(0, k.watched-1)
	// An event that goes back to where the sweep has just been fares as the one before it.
	k.suspect = k.watched > 0 && (part > doubtful || own.known && k.suspect)
	k.wide = k.watched > 0 && (k.wide || k.suspect && own.wide())
}

// becomesVeteran counts a clean event, and reports once that the history is long.
func (k *track) becomesVeteran(now time.Time) bool {
	if k.clean != veteranEvents || now.Sub(k.since) >= veteranAge {
		k.clean++
		return k.clean == veteranEvents+1
	}
	return false
}

// memoAt returns nil for a publisher that is slow enough to have all of its text read anew.
func (k *track) memoAt(now time.Time) *text.Memo {
	if k.rate < scoredRate {
		k.memo = nil
	} else if k.memo == nil || now.After(k.memoUntil) {
		k.memo, k.memoUntil = new(text.Memo), now.Add(memoLife)
	}
	return k.memo
}

// trust doubles the evidence that it takes to convict a publisher with a clean past. It
// has had many more chances to look odd by accident.
func (k *track) trust() float64 {
	if k.convicted {
		return 0
	}
	return max(0, float64(k.scored-pooledEvents/3)) / (pooledEvents - pooledEvents/3)
}

// share adds an event to a young publisher's pools. If it has now done enough of a pool's sweep, why says so.
func (k *track) share(m *model, s *observation, own *step, author uint64, pools []*pool) (why string, part float64) {
	var (
		sweeping *pool
		how      sign
	)
	part = -memberFloor
	for _, p := range pools {
		p.mu.Lock()
		st := p.add(m, s, 0, true)
		p.note(author, &st)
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
	if sweeping == nil || k.memberScore < memberLimit || sweeping.group == newcomers && k.memberScore < 2*memberLimit {
		return "", part
	}
	k.charged = how
	return sweeping.explain(m, how, author), part
}

// partIn is a member's evidence, from an event's steps in a pool and on its own trail.
func (k *track) partIn(pooled, own *step) float64 {
	body, spread := pooled.found[frozen].least(), pooled.found[scattered].others
	switch {
	case k.convicted: // only a plainly honest event clears it
		return max(body, spread+0.95)
	case own.known:
		return doubtful
	case k.scored > 0 && (own.jumps == 0 || own.walking()): // it keeps to a course of its own
		return doubtful
	case own.fixed&pooled.steady != 0 || k.scored >= 3 && own.fixed&pooled.movers != 0: // it is one of a row of numbered devices
		return doubtful
	default: // a member that keeps to its own corner has no part, however odd the corner
		return min(max(body, min(spread, own.found[scattered].own+2.5)), mostEvidence)
	}
}

// A pool is the evidence against the young publishers of one group, as if they were one.
type pool struct {
	tally
	group string
	// sweepers are the authors of its latest events that looked like a sweep, the latest first.
	sweepers [8]uint64
}

// note needs the pool's lock.
func (p *pool) note(author uint64, st *step) {
	if st.odd() {
		copy(p.sweepers[1:], p.sweepers[:])
		p.sweepers[0] = author
	}
}

// explain names the group only if others have had a real part in its sweep.
func (p *pool) explain(m *model, how sign, author uint64) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	others := 0
	for _, sweeper := range p.sweepers {
		others += bit(sweeper != 0 && sweeper != author)
	}
	why := "it " + m.explain(&p.trail, how)
	if 2*others >= len(p.sweepers) {
		return "with others of " + p.group + ", " + why
	}
	return why
}
