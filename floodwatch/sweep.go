package floodwatch

import (
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/wire"
)

// judgeSweeps scores the events that the sampler picks, and learns from those that are no part of a sweep.
func (d *Detector) judgeSweeps(h *batchCheck) {
	k := h.track
	for i := 0; i < len(h.Events); i++ {
		learn := h.filling
		if !h.filling && k.watched == 0 {
			var skip int
			skip, learn = k.next(len(h.Events) - i)
			i += skip
			if i == len(h.Events) {
				break
			}
		}
		if h.found != nil && h.found[i].Sweep { // by its tags
			continue
		}
		var own step
		if h.model != nil && d.examine(h, h.Events[i], &own) {
			h.note(i, Finding{Mark: d.sweepMark(h), Why: k.why, Sweep: true})
			continue
		}
		if k.becomesVeteran(h.now) {
			d.family(h).addVeteran(h.author)
		}
		// A heartbeat says nothing new, and would crowd out what does.
		if learn && !h.Restrained && (h.filling || !own.again) {
			r := row{h.author, slim(h.Events[i])}
			for _, w := range h.windows {
				d.signal(w.add(h.now, r, own.odd()))
			}
		}
	}
}

// sweepMark holds only a wide sweep.
func (d *Detector) sweepMark(h *batchCheck) wire.Mark {
	if !h.track.wide {
		return wire.MarkSweep
	}
	return wire.MarkSweep | d.heldUnlessVeteran(h)
}

// heldUnlessVeteran holds no sweep of a publisher with a long clean history.
func (d *Detector) heldUnlessVeteran(h *batchCheck) wire.Mark {
	if d.family(h).isVeteran(h.author) {
		return 0
	}
	return h.held()
}

// examine reports whether an event is part of a sweep that has been found. It scores the event unless its topic is steady.
func (d *Detector) examine(h *batchCheck, e event.Event, own *step) bool {
	var s observation
	h.model.observe(&s, e)
	last := d.anchorOf(h, e)
	steady, suspect := last.holds(h.now, h.model, &s, own)
	if steady {
		h.track.watched = max(0, h.track.watched-1)
		return suspect && h.track.convicted && !h.Trusted
	}
	suspect = d.score(h, &s, own)
	last.set(h.now, h.model, &s, suspect)
	return suspect
}

func (d *Detector) score(h *batchCheck, s *observation, own *step) bool {
	k, m := h.track, h.model
	*own = k.add(m, s, k.trust(), false)
	switch {
	case h.Trusted:
		return false
	case own.again:
		return k.suspect
	case own.odd():
		k.startRun()
	}
	part, why := own.found[k.charged].least(), ""
	if own.level >= 1 {
		why, k.charged = "it "+m.explain(&k.trail, own.sign), own.sign
	} else if k.scored < pooledEvents {
		var pooled float64
		why, pooled = k.share(m, s, own, h.author, d.poolsOf(h))
		part = max(part, pooled)
	}
	k.scored = min(k.scored+1, pooledEvents)
	if why == "" {
		k.follow(own, part)
		return k.suspect
	}
	if k.watched == 0 {
		for _, w := range h.windows {
			d.signal(w.forget(h.author))
		}
	}
	k.convict(h.now, own, why)
	return true
}

func (d *Detector) poolsOf(h *batchCheck) []*pool {
	if h.pools != nil {
		return h.pools
	}
	for _, group := range append(slices.Clip(h.Groups), newcomers) {
		key := tallyKey{group, h.key.window, h.key.schema}
		h.pools = append(h.pools, d.pools.obtain(key, maxPools, func() *pool { return &pool{group: group} }))
	}
	return h.pools
}
