package overlay

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
)

const (
	// Round is how often to call [Planner.Plan].
	Round = 250 * time.Millisecond
	// A link is dialled once it has been wanted for settle, so that link state on its way has
	// come. The higher id waits twice as long, so that the two ends seldom dial at once.
	settle = 400 * time.Millisecond
	// chordSearch is the pause after a search for a chord has found none.
	chordSearch = 5 * time.Second
	// patience is how long a link outlasts the last time that the rule asked for it.
	patience = 30 * time.Second
	// drain is how long a spare link must have been of no use before it ends. It is above
	// the time for which relays take events from where a former tree led.
	drain = 2500 * time.Millisecond
)

// A Plan is what a relay is to do with its links.
type Plan struct {
	// Dial has links to make. Give the outcome of each to [Planner.Dialled].
	Dial []Want
	// Wanted says why the rule asks for each link that it does.
	Wanted map[identity.ID]string
	// Spare are the links that trees should avoid, and Close those of them to end.
	Spare, Close []identity.ID
}

// A Planner applies the rule to one relay over time. It is not safe for concurrent use.
type Planner struct {
	dials
	since      map[identity.ID]time.Time // that each missing link has been wanted
	chord      *Relay                    // that is to be dialled
	nextSearch time.Time
	held       map[identity.ID]*heldLink
}

// A heldLink is one that this relay has dialled of its own accord, and so may end.
type heldLink struct {
	began          time.Time
	wanted, useful time.Time // when it last was
	spare          bool
}

// NewPlanner returns the Planner of a relay with no links.
func NewPlanner() *Planner {
	return &Planner{dials: newDials(), since: map[identity.ID]time.Time{}, held: map[identity.ID]*heldLink{}}
}

// Plan takes a relay's links, and the contacts that it remembers from earlier ones.
func (p *Planner) Plan(now time.Time, self identity.ID, room Room, view *View, links []Link, contacts []*Relay) Plan {
	p.room, p.links = room, links
	c := &choice{View: view, self: view.byID[self], linked: p.linked}
	c.mayDial = func(r *Relay, purpose Purpose) bool { return p.mayDial(now, r, purpose) }
	if c.self != nil {
		c.connect()
		p.addChords(now, c)
	}
	plan, since := Plan{Wanted: map[identity.ID]string{}}, map[identity.ID]time.Time{}
	for _, w := range c.wants {
		plan.Wanted[w.ID] = strings.TrimSpace(string(w.Purpose) + " " + w.Type)
		if p.linked(w.ID) {
			continue
		}
		began, known := p.since[w.ID]
		if !known {
			began = now
		}
		since[w.ID] = began
		wait := settle
		if w.Dials && w.Purpose != Chord && compare(self, w.ID) > 0 {
			wait *= 2
		}
		if now.Sub(began) >= wait && p.start(now, w) {
			plan.Dial = append(plan.Dial, w)
		}
	}
	p.since = since
	plan.Dial = append(plan.Dial, p.rejoin(now, view, contacts)...)
	p.release(now, self, view, &plan)
	return plan
}

// addChords keeps a chord for as long as it lasts, and looks for another once the rings are linked.
func (p *Planner) addChords(now time.Time, c *choice) {
	chords := 0
	for _, l := range p.links {
		if l.Dialled && l.Purpose == Chord && c.want(c.byID[l.Peer], Chord, "") {
			chords++
		}
	}
	if p.chord != nil && (p.linked(p.chord.ID) || c.byID[p.chord.ID] == nil || !c.mayDial(p.chord, Chord)) {
		p.chord = nil
	}
	missing := slices.ContainsFunc(c.wants, func(w Want) bool { return !p.linked(w.ID) })
	if p.chord == nil && chords < maxChords && !missing && !now.Before(p.nextSearch) && p.announced(c.self) {
		p.chord = c.bestChord(len(c.wants), p.room.chordLimit())
		if p.chord == nil {
			p.nextSearch = now.Add(chordSearch)
		}
	}
	c.want(p.chord, Chord, "")
}

// announced reports whether the view has caught up with this relay's links.
func (p *Planner) announced(self *Relay) bool { return len(self.Links) == len(p.links) }

// release lets go of the links that the rule no longer asks for, but only once those that it
// asks for are made, and never while events may cross one or a family has no other way.
func (p *Planner) release(now time.Time, self identity.ID, view *View, plan *Plan) {
	maps.DeleteFunc(p.held, func(id identity.ID, _ *heldLink) bool { return !p.linked(id) })
	busy := len(p.since) > 0
	for _, l := range p.links {
		if !l.Dialled || l.Purpose == Peer {
			continue
		}
		h := p.held[l.Peer]
		if h == nil || !h.began.Equal(l.Began) {
			h = &heldLink{began: l.Began, wanted: now, useful: now, spare: l.Purpose.Temporary()}
			p.held[l.Peer] = h
		}
		switch _, wanted := plan.Wanted[l.Peer]; {
		case wanted:
			h.wanted, h.spare = now, false
		case !h.spare && !busy && !l.InUse && now.Sub(h.wanted) >= patience:
			h.spare, h.useful = true, now
		}
		if !h.spare {
			continue
		}
		plan.Spare = append(plan.Spare, l.Peer)
		switch due := !busy && now.Sub(h.useful) >= drain; {
		case l.InUse || due && view.graph.Needs(self, l.Peer):
			h.useful = now
		case due:
			plan.Close = append(plan.Close, l.Peer)
		}
	}
}
