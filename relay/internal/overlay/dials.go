package overlay

import (
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/lru"
)

const (
	// slowDial is how long a dial may take before the next relay is tried too.
	slowDial = 1500 * time.Millisecond
	// maxFailures bounds the relays whose failures are remembered.
	maxFailures = 4096
	// Outsiders can make ids and addresses at will, so theirs are dialled at this pace.
	outsiderRate, outsiderBurst = 1, 16

	// The wait after a failure doubles from the first to the last of each pair.
	firstRetry, lastRetry = 5 * time.Second, 10 * time.Minute
	firstProbe, lastProbe = time.Second, time.Minute
	// A relay with no link waits at most these, and tries several at once.
	aloneRetry, aloneRefused = 2 * time.Second, 10 * time.Second
	aloneDials               = 3
	// probeEvery is how often a relay with links tries one that is out of reach.
	probeEvery = 2 * time.Second
)

// An Outcome is how a dial has ended.
type Outcome int

// The outcomes of a dial.
const (
	Linked  Outcome = iota
	Failed          // for now
	Refused         // by either end, until an operator acts
)

// dials are those under way, and those that have failed.
type dials struct {
	room  Room
	links []Link

	pending   map[identity.ID]dial
	failures  lru.Cache[identity.ID, failure]
	outsiders *rate.Limiter
	nextProbe time.Time
}

type dial struct {
	Want
	began time.Time
}

type failure struct {
	Want
	at      time.Time
	count   int
	refused bool
}

func newDials() dials {
	failures := lru.New[identity.ID, failure](maxFailures, nil)
	return dials{pending: map[identity.ID]dial{}, failures: failures, outsiders: rate.NewLimiter(outsiderRate, outsiderBurst)}
}

func (d *dials) linked(id identity.ID) bool {
	return slices.ContainsFunc(d.links, func(l Link) bool { return l.Peer == id })
}

// Dialled takes the outcome of a dial that a plan has asked for. It reports whether that is a new failure.
func (d *dials) Dialled(now time.Time, w Want, outcome Outcome) (news bool) {
	delete(d.pending, w.ID)
	if outcome == Linked {
		d.failures.Remove(w.ID)
		return false
	}
	before := d.failureOf(w.Relay, w.Purpose)
	d.failures.Add(w.ID, failure{w, now, before.count + 1, outcome == Refused})
	return before.count == 0 || before.refused != (outcome == Refused)
}

// Forget has every relay tried anew, since trust or the policy has changed.
func (d *dials) Forget() { d.failures.Purge() }

// failureOf returns the zero failure if the relay has moved since, or has gone out of reach or come back.
func (d *dials) failureOf(r *Relay, purpose Purpose) failure {
	f, known := d.failures.Peek(r.ID)
	if !known || f.Address != r.Address || !f.refused && (f.Purpose == Rejoin) != (purpose == Rejoin) {
		return failure{}
	}
	return f
}

func (d *dials) retryAt(r *Relay, purpose Purpose) time.Time {
	f := d.failureOf(r, purpose)
	doubled := func(first, last time.Duration) time.Time { return f.at.Add(min(last, first<<min(f.count-1, 16))) }
	switch alone := len(d.links) == 0; {
	case f.count == 0:
		return time.Time{}
	case f.refused && alone:
		return doubled(aloneRefused, lastRetry)
	case f.refused:
		return f.at.Add(lastRetry)
	case alone:
		return doubled(firstProbe, aloneRetry)
	case purpose == Rejoin:
		return doubled(firstProbe, lastProbe)
	default:
		return doubled(firstRetry, lastRetry)
	}
}

func (d *dials) mayDial(now time.Time, r *Relay, purpose Purpose) bool {
	if under, ok := d.pending[r.ID]; ok {
		return now.Sub(under.began) < slowDial
	}
	return r.Address != "" && !now.Before(d.retryAt(r, purpose)) && d.room.fits(now, d.links, Link{Sponsor: r.Sponsor, Purpose: purpose, Dialled: true})
}

// start reports whether a dial may begin.
func (d *dials) start(now time.Time, w Want) bool {
	_, begun := d.pending[w.ID]
	links := slices.Clip(d.links)
	for _, under := range d.pending {
		links = append(links, Link{Sponsor: under.Sponsor, Purpose: under.Purpose, Dialled: true})
	}
	if begun || !d.room.fits(now, links, Link{Sponsor: w.Sponsor, Purpose: w.Purpose, Dialled: true}) {
		return false
	}
	if d.room.outsider(w.Sponsor) && !d.outsiders.AllowN(now, 1) {
		return false
	}
	d.pending[w.ID] = dial{w, now}
	return true
}

// rejoin dials relays that are out of reach: the contacts, and any member if most are.
func (d *dials) rejoin(now time.Time, view *View, contacts []*Relay) (wants []Want) {
	most := 1
	if len(d.links) == 0 {
		most = aloneDials
	} else if now.Before(d.nextProbe) {
		return nil
	}
	d.nextProbe = now.Add(probeEvery)
	for _, under := range d.pending {
		if under.Purpose == Rejoin && now.Sub(under.began) < slowDial {
			most--
		}
	}
	lost := slices.Clone(contacts)
	for _, r := range view.lost {
		if i := slices.IndexFunc(lost[:len(contacts)], func(c *Relay) bool { return c.ID == r.ID }); i >= 0 {
			lost[i] = r // whose address is the later
		} else if len(view.lost) >= len(view.byID) && !d.room.outsider(r.Sponsor) {
			lost = append(lost, r)
		}
	}
	lost = slices.DeleteFunc(lost, func(r *Relay) bool { return view.reach(r.ID) || d.linked(r.ID) || !d.mayDial(now, r, Rejoin) })
	slices.SortStableFunc(lost, func(a, b *Relay) int { return d.failureOf(a, Rejoin).at.Compare(d.failureOf(b, Rejoin).at) })
	for _, r := range lost {
		if w := (Want{Relay: r, Purpose: Rejoin}); len(wants) < most && d.start(now, w) {
			wants = append(wants, w)
		}
	}
	return wants
}
