package admission

import (
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/policies"
)

// A claim has passed once traffic has shown it to be fair. If it grows broad after that, as in an
// incident, it is spared. One that has never passed is cut.

const (
	// graceTime is how long a claim that has passed can be made again without being judged as new.
	graceTime = 15 * time.Minute
	maxLapsed = 4096
	// maxPassedBelow bounds the types on which one identity's claims have passed one by one.
	maxPassedBelow = 1024
	// maxCoverWork bounds the search for a filter that covers a new one.
	maxCoverWork = 1 << 16
)

// A lapse is a claim that had passed when it ended.
type lapse struct {
	eventType string
	until     time.Time // zero until the next pruning
}

var lapseSeed = maphash.MakeSeed()

func (c *Claim) lapseKey() uint64 { return maphash.Comparable(lapseSeed, [2]string{c.Type, c.text}) }

func (s *claimSet) noteLapse(c *Claim) {
	if !c.passed || c.Options.Stored || len(s.lapsed) >= maxLapsed {
		return
	}
	if s.lapsed == nil {
		s.lapsed = map[uint64]lapse{}
	}
	s.lapsed[c.lapseKey()] = lapse{eventType: c.Type}
}

func (s *claimSet) hasLapsed(c *Claim) bool {
	_, found := s.lapsed[c.lapseKey()]
	return found
}

// endGrace is for a new claim. Those that have lapsed did not pass together with it.
func (s *claimSet) endGrace(c *Claim) {
	maps.DeleteFunc(s.lapsed, func(_ uint64, l lapse) bool { return sameFamily(l.eventType, c.Type) })
}

func sameFamily(a, b string) bool { return event.Related(event.Family(a), event.Family(b)) }

// pruneLapses reports whether any are left. It does not wait for an identity that is being judged.
func (id *identityState) pruneLapses(now time.Time) (left bool) {
	if !id.claimsMu.TryLock() {
		return true
	}
	defer id.claimsMu.Unlock()
	for i := range id.claims {
		lapsed := id.claims[i].lapsed
		for key, l := range lapsed {
			if l.until.IsZero() {
				lapsed[key] = lapse{l.eventType, now.Add(graceTime)}
			} else if now.After(l.until) {
				delete(lapsed, key)
			}
		}
		left = left || len(lapsed) > 0
	}
	return left
}

// isCovered reports whether a claim adds nothing to one in the set that has passed: the same filter on
// a connection that is not yet known to be dead, or a wider one with which the log was read before.
func (s *claimSet) isCovered(c *Claim) bool {
	work := maxCoverWork
	for other := range s.judged.Keys(c.Type) {
		if other.passed && (other.text == c.text || other.Filter.CoversWithin(c.Filter, &work)) {
			return true
		}
	}
	return false
}

// notePass takes in what a check of the set, with c in it, has found fair.
func (s *claimSet) notePass(c *Claim, b floodwatch.Breadth) {
	if slices.Contains(b.Fair, c.Type) {
		c.passed = true
		return
	}
	for _, name := range b.Fair {
		if s.passedBelow == nil {
			s.passedBelow = map[string]uint64{}
		}
		if event.Includes(c.Type, name) && (len(s.passedBelow) < maxPassedBelow || s.passedBelow[name] > 0) {
			s.passedBelow[name] = max(s.passedBelow[name], c.serial)
		}
	}
}

// hasPassed reports whether a claim has passed on a type, or came when the policy let it have all of that.
func (s *claimSet) hasPassed(c *Claim, eventType string) bool {
	if c.passed {
		return true
	}
	for name := range event.Lineage(eventType) {
		if s.passedBelow[name] >= c.serial {
			return true
		}
	}
	then := floodwatch.Claim{Kind: c.Kind, Policy: c.policy}
	return then.Free(eventType) || c.policy.For(eventType).BlackHole.Mode != policies.Enforce
}
