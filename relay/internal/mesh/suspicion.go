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

// suspicion is the alarms that audits have raised about a link.
type suspicion struct {
	alarms int
	until  time.Time
}

func (s *suspicion) cost() int { return 1 + s.alarms*alarmCost }

// raise and fade report whether the cost has changed.
func (s *suspicion) raise(now time.Time) bool {
	before := s.alarms
	s.alarms = min(s.alarms+1, maxAlarms)
	s.until = now.Add(time.Duration(s.alarms) * alarmLife)
	return s.alarms != before
}

func (s *suspicion) fade(now time.Time) bool {
	faded := s.alarms > 0 && !now.Before(s.until)
	if faded {
		*s = suspicion{}
	}
	return faded
}

func (a *auditor) remember(now time.Time, id identity.ID, s suspicion) {
	maps.DeleteFunc(a.suspects, func(_ identity.ID, s suspicion) bool { return s.fade(now) })
	if s.alarms == 0 {
		return
	}
	if a.suspects == nil {
		a.suspects = map[identity.ID]suspicion{}
	}
	a.suspects[id] = s
}
