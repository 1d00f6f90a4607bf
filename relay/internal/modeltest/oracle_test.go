package modeltest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/client"
)

// A published event is one that a publisher was told to send.
type published struct {
	n, k, v   int
	eventType string
	by        *publisher

	sent, acked time.Time // zero if it never was
	ingress     *node     // the last that it was sent to
	// unretained says that it went to a relay which may not have been retaining it, and
	// ackedUnretained that this was its last.
	unretained, ackedUnretained bool
}

func (e *published) String() string {
	return fmt.Sprintf("%d(%s k=%d v=%d)", e.n, e.eventType, e.k, e.v)
}

func (e *published) enters(at *node) {
	e.ingress, e.ackedUnretained = at, !at.w.retention.certain(at, e.eventType)
	e.unretained = e.unretained || e.ackedUnretained
}

// A selection is a filter, and the same in Go.
type selection struct {
	text    string
	narrow  bool // it needs no wide grant, and so is judged by samples of the logs
	matches func(*published) bool
}

var selections = []selection{
	{"", false, func(*published) bool { return true }},
	{"n >= 0", false, func(*published) bool { return true }},
	{"k = 1", true, func(e *published) bool { return e.k == 1 }},
	{"k <> 0 AND v > 2", false, func(e *published) bool { return e.k != 0 && e.v > 2 }},
}

// periods are when something has held, and where.
type periods []period

type period struct {
	where       string
	from, until time.Time // until is zero while it holds
}

func (ps *periods) set(where string, holds bool) {
	i := slices.IndexFunc(*ps, func(p period) bool { return p.where == where && p.until.IsZero() })
	if holds && i < 0 {
		*ps = append(*ps, period{where: where, from: time.Now()})
	} else if !holds && i >= 0 {
		(*ps)[i].until = time.Now()
	}
}

func (ps periods) holds(where string) bool {
	return slices.ContainsFunc(ps, func(p period) bool { return p.where == where && p.until.IsZero() })
}

// ever takes "" for anywhere.
func (ps periods) ever(where string) bool {
	return slices.ContainsFunc(ps, func(p period) bool { return where == "" || p.where == where })
}

func (ps periods) between(from, until time.Time) bool {
	return slices.ContainsFunc(ps, func(p period) bool { return !p.from.After(until) && (p.until.IsZero() || !p.until.Before(from)) })
}

func (ps periods) throughout(where string, from, until time.Time) bool {
	return slices.ContainsFunc(ps, func(p period) bool {
		return p.where == where && p.from.Before(from) && (p.until.IsZero() || p.until.After(until))
	})
}

// A loss is a store that went, or was restored. It lacks what it took after a time.
type loss struct {
	relay     *node
	after, at time.Time
}

// faults are what has been done to the relays, apart from bans and retention.
type faults struct {
	losses []loss
	strict periods
	outage bool // something has been out of reach
}

// A delivery is an event that a reader has taken.
type delivery struct {
	n       int
	relay   string    // "" if the run had been at several
	run, at time.Time // when the run began, and when it took the event
}

func has(deliveries []delivery, e *published) bool {
	return slices.ContainsFunc(deliveries, func(d delivery) bool { return d.n == e.n })
}

// refused reports whether the reader's own relay had a ban or a schema against an event, whenever it can have sent it.
func (w *world) refused(d delivery) bool {
	e, from := w.events[d.n], d.run
	if e.sent.After(from) {
		from = e.sent
	}
	return e.by.bans.throughout(d.relay, from, d.at) || e.v > strictMost && w.faults.strict.throughout(d.relay, from, d.at)
}

type gap struct {
	*client.Gap
	at time.Time
}

// A cause is what a gap says has happened.
type cause int

const (
	outOfReach cause = 1 << iota
	aged
	storeLost
	banned
	misfit
	unstored
)

func (g gap) cause() cause {
	refusal, ok := errors.AsType[*client.Refusal](g.Cause)
	switch {
	case !ok:
		return 0
	case errors.Is(refusal, client.ErrUnavailable) && refusal.Temporary:
		return outOfReach
	case errors.Is(refusal, client.ErrListed):
		return banned
	case errors.Is(refusal, client.ErrSchema):
		return misfit
	case strings.Contains(refusal.Message, "without storing"):
		return unstored
	case strings.Contains(refusal.Message, "lost its store"), strings.Contains(refusal.Message, "that log is lost"):
		return storeLost
	case errors.Is(refusal, client.ErrExpired):
		return aged | storeLost
	}
	return 0
}

// namesOtherThan reports whether a gap is about some other relay.
func (g gap) namesOtherThan(n *node) bool {
	text := g.Error()
	return strings.Contains(text, `the relay "`) && !strings.Contains(text, fmt.Sprintf("the relay %q", n.credentialName))
}

// befell returns what can have happened to an event by some time.
func (w *world) befell(e *published, by time.Time) (c cause) {
	if e.sent.IsZero() || e.sent.After(by) {
		return 0
	}
	if w.retention.mayHaveAged(e, by) {
		c |= aged
	}
	if slices.ContainsFunc(w.faults.losses, func(l loss) bool {
		return l.relay == e.ingress && l.after.Before(e.acked) && e.acked.Before(l.at) && !l.at.After(by)
	}) {
		c |= storeLost
	}
	if e.by.bans.between(e.sent, by) {
		c |= banned
	}
	if e.v > strictMost && w.faults.strict.between(e.sent, by) {
		c |= misfit
	}
	if e.ackedUnretained {
		c |= unstored
	}
	return c
}

// founded reports whether what a gap says has happened at all.
func (w *world) founded(g gap) bool {
	var c cause
	if w.faults.outage {
		c |= outOfReach
	}
	if slices.ContainsFunc(w.faults.losses, func(l loss) bool { return !l.at.After(g.at) }) {
		c |= storeLost
	}
	for _, e := range w.events {
		c |= w.befell(e, g.at)
		if e.unretained && !e.sent.After(g.at) {
			c |= unstored
		}
	}
	return c&g.cause() != 0
}

func (r *reader) wants(e *published) bool {
	return (r.eventType == family || r.eventType == e.eventType) && r.selection.matches(e)
}

// isOwed reports whether the reader must get an event or a gap.
func (r *reader) isOwed(e *published) bool {
	switch {
	case e.acked.IsZero() || !r.wants(e):
		return false
	case e.sent.Before(r.began):
		return r.since > 0 && !e.ackedUnretained
	}
	return !e.ackedUnretained || !r.excluded[e.eventType]
}

// wrongs returns what the reader has got and should not have.
func (r *reader) wrongs() (wrongs []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, d := range r.deliveries {
		switch e := r.w.events[d.n]; {
		case r.w.refused(d):
			wrongs = append(wrongs, fmt.Sprintf("%s got %v from %s, which refuses it", r.name, e, d.relay))
		case has(r.deliveries[:i], e):
			wrongs = append(wrongs, fmt.Sprintf("%s got %v twice", r.name, e))
		case !r.wants(e) || r.since == 0 && !e.acked.IsZero() && e.acked.Before(r.began):
			wrongs = append(wrongs, fmt.Sprintf("%s got %v, which it had not asked for", r.name, e))
		}
	}
	for _, g := range r.gaps {
		if !r.w.founded(g) {
			wrongs = append(wrongs, fmt.Sprintf("%s was told of what had not happened: %v", r.name, g.Gap))
		}
	}
	return wrongs
}

// holes returns the events that the reader is owed, and has had neither itself nor a gap for.
func (r *reader) holes() (holes []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	excused := make([]int, len(r.gaps)) // a gap with a count excuses no more than that
	for _, e := range r.w.events {
		if !r.isOwed(e) || has(r.deliveries, e) {
			continue
		}
		best := -1
		for i, g := range r.gaps {
			fits := g.cause()&r.w.befell(e, g.at) != 0 && !g.namesOtherThan(e.ingress)
			if fits && (g.Events == 0 || best < 0 && excused[i] < g.Events) {
				best = i
			}
		}
		if best < 0 {
			holes = append(holes, fmt.Sprintf("%s has neither %v, which %s acknowledged, nor a gap that fits", r.name, e, e.ingress.name))
		} else {
			excused[best]++
		}
	}
	return holes
}
