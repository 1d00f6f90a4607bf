package overlay

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// A Purpose is why a relay has dialled another.
type Purpose string

// The purposes of links.
const (
	Peer   Purpose = "peer"   // its operator has asked for the link
	Join   Purpose = "join"   // to find the mesh, at an address from its operator
	Rejoin Purpose = "rejoin" // to reach a member that is out of reach
	Ring   Purpose = "ring"
	Bridge Purpose = "bridge" // between two rings
	Chord  Purpose = "chord"  // to shorten paths
)

// Temporary reports whether a link is made only to learn of better ones.
func (p Purpose) Temporary() bool { return p == Join || p == Rejoin }

const (
	maxChords = 3
	// fewLinks is the number below which a relay takes a chord that shortens nothing, so that it survives failures.
	fewLinks = 4
	// largeRing is the size from which a ring can afford a second bridge to each other ring.
	largeRing = 4
)

// A Want is a link that the rule asks for.
type Want struct {
	*Relay
	Purpose Purpose
	Type    string // of its ring, if that has one
}

// A choice is one application of the rule.
type choice struct {
	*View
	self   *Relay
	linked func(identity.ID) bool
	// mayDial is asked only of relays that are neither linked nor wanted.
	mayDial func(*Relay, Purpose) bool
	wants   []Want
}

func (c *choice) wanted(id identity.ID) bool {
	return slices.ContainsFunc(c.wants, func(w Want) bool { return w.ID == id })
}

func (c *choice) has(r *Relay) bool { return c.linked(r.ID) || c.wanted(r.ID) }

func (c *choice) usableAs(purpose Purpose) func(*Relay) bool {
	return func(r *Relay) bool { return r.ID != c.self.ID && (c.has(r) || c.mayDial(r, purpose)) }
}

// want reports false if r is nil.
func (c *choice) want(r *Relay, purpose Purpose, eventType string) bool {
	if r != nil && !c.wanted(r.ID) {
		c.wants = append(c.wants, Want{r, purpose, eventType})
	}
	return r != nil
}

// connect chooses the links that connect each type. The most needed come first, in case there is no room for all.
func (c *choice) connect() {
	rings := c.self.rings()
	alone := map[ring]bool{}
	for _, step := range []int{+1, -1} {
		for _, key := range append(slices.Clip(rings), c.self.controlRing()) {
			alone[key] = !c.want(c.nearest(key, c.self.ID, step, c.usableAs(Ring)), Ring, key.eventType)
		}
	}
	for _, sponsor := range c.sponsors {
		for _, key := range rings {
			// The relays of a stranger's ring may all be one party's, so each has its own link to a named one.
			always := alone[key] || sponsor == c.self.Sponsor && key.kind == filtered || sponsor == "" && c.self.Sponsor != ""
			c.bridgeUp(key, sponsor, always)
		}
	}
	for _, key := range rings {
		for _, other := range c.beneath(key) {
			if c.bridges(key, other) {
				candidates := c.bridgersOf(other, key)
				c.want(cmp.Or(first(candidates, c.has), first(candidates, c.usableAs(Bridge))), Bridge, other.eventType)
			}
		}
	}
}

func (c *choice) bridgeUp(key ring, sponsor string, always bool) {
	for _, other := range c.above(key, sponsor) {
		if !always && !c.bridges(key, other) {
			return
		}
		to := cmp.Or(c.nearest(other, c.self.ID, +1, c.has), c.nearest(other, c.self.ID, +1, c.usableAs(Bridge)))
		if c.want(to, Bridge, key.eventType) {
			return
		}
	}
}

func first(relays []*Relay, suits func(*Relay) bool) *Relay {
	if i := slices.IndexFunc(relays, suits); i >= 0 {
		return relays[i]
	}
	return nil
}

// bridges reports whether it falls to this relay to link its ring to another.
func (c *choice) bridges(key, other ring) bool {
	needed := 1
	if min(len(c.members[key]), len(c.members[other])) >= largeRing {
		needed = 2
	}
	for _, r := range c.bridgersOf(key, other) {
		if r == c.self || needed == 0 {
			break
		}
		if r.Dials {
			needed--
		}
	}
	return needed > 0
}

// bridgersOf orders a ring's relays by how well they serve as its bridge to another. First come those that are
// one already, so that little changes, and then those with most types, whose link serves most rings.
func (v *View) bridgersOf(key, other ring) []*Relay {
	if known := v.bridgers[[2]ring{key, other}]; known != nil {
		return known
	}
	across := map[identity.ID]bool{}
	for _, r := range v.members[other] {
		for _, l := range r.Links {
			across[l.Peer] = true
		}
	}
	salt := other.sponsor
	if other.eventType != key.eventType && event.Includes(key.eventType, other.eventType) {
		salt += " " + other.eventType // so that the relays of a broad ring share the narrow ones
	}
	point := sha256.Sum256([]byte(salt))
	merit := func(r *Relay) int {
		if across[r.ID] {
			return len(r.Grants) + topology.MaxFamilies
		}
		return len(r.Grants)
	}
	sorted := slices.SortedFunc(slices.Values(v.members[key]), func(a, b *Relay) int {
		return cmp.Or(merit(b)-merit(a), cmp.Compare(distance(a.ID, point), distance(b.ID, point)))
	})
	v.bridgers[[2]ring{key, other}] = sorted
	return sorted
}

func distance(a, b identity.ID) uint64 {
	return binary.BigEndian.Uint64(a[8:]) ^ binary.BigEndian.Uint64(b[8:])
}

// bestChord returns the relay on its rings that brings this one closest to the roots of its families' trees, or nil.
// Events follow those trees, so a chord to any other relay would seldom be used.
func (c *choice) bestChord(links, mostLinks int) (best *Relay) {
	gains, rings := map[*Relay]int{}, c.self.rings()
	for _, key := range rings[:min(len(rings), manyTypes)] {
		family := event.Family(key.eventType)
		own, _ := c.depth(family, c.self.ID, c.self.ID)
		for _, r := range c.members[key] {
			if hops, on := c.depth(family, c.self.ID, r.ID); on && (hops+1 < own || links < fewLinks) {
				gains[r] += max(0, own-hops-1)
			}
		}
	}
	for r, gain := range gains {
		if len(r.Links) >= mostLinks || c.has(r) || !c.usableAs(Chord)(r) {
			continue
		}
		if best == nil || cmp.Or(gain-gains[best], cmp.Compare(distance(best.ID, c.self.ID), distance(r.ID, c.self.ID)), compare(best.ID, r.ID)) > 0 {
			best = r
		}
	}
	return best
}
