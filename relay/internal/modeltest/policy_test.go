package modeltest

import (
	"fmt"
	"maps"
	"strings"
	"time"
)

const (
	family = "q"

	long, short, ended = "1h", "10s", "0"
	shortAge           = 10 * time.Second

	// A strict policy refuses events whose "v" is above strictMost.
	strictMost = 5
	// spreading is ample for a change to cross the mesh.
	spreading = 3 * time.Second
)

var types = []string{family, family + ".a", family + ".b"}

// A policy is what one relay's file says.
type policy struct {
	retain map[string]string // by type
	strict bool
	more   string // in TOML, before the tables
}

func (p policy) with(eventType, retain string) policy {
	changed := map[string]string{}
	maps.Copy(changed, p.retain)
	changed[eventType] = retain
	p.retain = changed
	return p
}

func (p policy) keeps(eventType string) bool {
	return p.retain[eventType] != "" && p.retain[eventType] != ended
}

func (p policy) toml() string {
	var text strings.Builder
	text.WriteString(p.more)
	for _, name := range types {
		retain, strict := p.retain[name], p.strict && name == family
		if retain != "" || strict {
			fmt.Fprintf(&text, "[[type]]\nname = %q\n", name)
		}
		if retain != "" {
			fmt.Fprintf(&text, "retain = %q\n", retain)
		}
		if strict {
			fmt.Fprintf(&text, "attributes.v = {type = \"int\", max = %d}\n", strictMost)
		}
	}
	return text.String()
}

// retention is what the organisation has been told to keep. Where an outcome depends on a race
// it claims nothing, so that a relay is held only to what it must know.
type retention struct {
	known     map[*node]map[string]bool // the tables with a retain that each relay has heard of
	mayBeOff  map[string]bool           // since a "0", no retain for the type has prevailed everywhere
	shortened map[string]time.Time      // when each type was first given the short retain
	stated    bool                      // some policy has retained something
	changed   time.Time
}

func newRetention() *retention {
	return &retention{known: map[*node]map[string]bool{}, mayBeOff: map[string]bool{}, shortened: map[string]time.Time{}}
}

// state notes that a relay has put its policy in force.
func (r *retention) state(n *node) {
	r.changed = time.Now()
	for name, retain := range n.policy.retain {
		if n.policy.keeps(name) {
			r.known[n][name], r.stated = true, true
		}
		if retain == ended {
			r.mayBeOff[name] = true
		}
		if retain == short && r.shortened[name].IsZero() {
			r.shortened[name] = time.Now()
		}
	}
}

func (r *retention) forget(n *node) { r.known[n] = map[string]bool{} }

// spread is for when all the relays have been linked for a while.
func (r *retention) spread(nodes []*node) {
	if time.Since(r.changed) < spreading {
		return
	}
	for _, name := range types {
		var known, kept, off bool
		for _, n := range nodes {
			known = known || r.known[n][name]
			kept = kept || n.policy.keeps(name)
			off = off || n.policy.retain[name] == ended
		}
		for _, n := range nodes {
			r.known[n][name] = known
		}
		if kept && !off {
			r.mayBeOff[name] = false
		}
	}
}

// certain reports whether a relay must be retaining a type.
func (r *retention) certain(n *node, eventType string) bool {
	return !r.mayBeOff[family] && !r.mayBeOff[eventType] && (r.known[n][family] || r.known[n][eventType])
}

// mayHaveAged reports whether an event can have been removed for its age by some time.
func (r *retention) mayHaveAged(e *published, by time.Time) bool {
	shortened := func(name string) bool { return !r.shortened[name].IsZero() && !r.shortened[name].After(by) }
	return by.Sub(e.sent) >= shortAge && (shortened(family) || shortened(e.eventType))
}
