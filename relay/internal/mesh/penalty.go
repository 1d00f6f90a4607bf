package mesh

import (
	"maps"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	// alarmCost is added to a link's cost for each alarm, and is more than any sane detour.
	alarmCost = 100
	maxAlarms = topology.MaxCost/alarmCost - 1
	// alarmLife is how long the cost stays raised, for each alarm.
	alarmLife = 10 * time.Minute
)

// penalty is the alarms that audits have raised about a link.
type penalty struct {
	alarms int
	until  time.Time
}

func (s *penalty) cost() int { return 1 + s.alarms*alarmCost }

// raise and fade report whether the cost has changed.
func (s *penalty) raise(now time.Time) bool {
	before := s.alarms
	s.alarms = min(s.alarms+1, maxAlarms)
	s.until = now.Add(time.Duration(s.alarms) * alarmLife)
	return s.alarms != before
}

func (s *penalty) expire(now time.Time) bool {
	faded := s.alarms > 0 && !now.Before(s.until)
	if faded {
		*s = penalty{}
	}
	return faded
}

func (a *auditor) keepPenalty(now time.Time, id identity.ID, s penalty) {
	maps.DeleteFunc(a.formerLinks, func(_ identity.ID, s penalty) bool { return s.expire(now) })
	if s.alarms == 0 {
		return
	}
	if a.formerLinks == nil {
		a.formerLinks = map[identity.ID]penalty{}
	}
	a.formerLinks[id] = s
}
