package floodwatch

import (
	"math"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

// A gateway's events jump about, since it speaks for many devices. But each of its MQTT topics keeps
// near its own values, and an event that does so reaches nobody new.

const (
	maxAnchors = 1 << 15
	// anchorDoubt is how long a topic stays suspect, so that a sweep gains nothing by being sent twice.
	anchorDoubt = 10 * time.Minute
)

// An anchor is the latest scored event of one publisher on one topic.
type anchor struct {
	mu           sync.Mutex
	used         int // its publisher's count of events, at the latest on the topic
	layout       uint64
	address      address
	suspectUntil time.Time
}

type anchorKey struct {
	author, topic uint64
}

// A rotation measures how many topics a publisher takes in turn.
type rotation struct {
	events int
	gap    float64 // a running mean of the events from one on a topic to the next on it
}

// anchorOf returns nil for an event with no topic, and for a publisher with so few that its trail
// can follow them. Otherwise two topics would hide a grid.
func (d *Detector) anchorOf(h *batchCheck, e event.Event) *anchor {
	name, r := e.Get(layout.Topic).Text(), &h.track.rotation
	if name == "" {
		return nil
	}
	a := d.anchors.obtain(anchorKey{h.author, xxhash.Sum64String(name)}, maxAnchors, func() *anchor { return new(anchor) })
	a.mu.Lock()
	defer a.mu.Unlock()
	r.events++
	r.gap += (float64(max(1, min(r.events-a.used, 4*trailLength))) - r.gap) / 8
	a.used = r.events
	if r.gap < trailLength {
		return nil
	}
	return a
}

// holds reports whether an observation is near the anchor on every axis, and if so whether that is suspect.
func (a *anchor) holds(now time.Time, m *model, s *observation, own *step) (near, suspect bool) {
	if a == nil {
		return false, false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	near = a.layout == m.layout
	for i, on := range m.ruler(s).on {
		near = near && (!s.present.has(i) || math.Abs(a.address[i]-on.at) < on.near)
	}
	own.again = near && a.address == s.address
	return near, near && now.Before(a.suspectUntil)
}

func (a *anchor) set(now time.Time, m *model, s *observation, suspect bool) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.layout, a.address, a.suspectUntil = m.layout, s.address, time.Time{}
	if suspect {
		a.suspectUntil = now.Add(anchorDoubt)
	}
}
