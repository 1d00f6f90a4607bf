package mesh

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// maxReasons is more than there are, and bounds a neighbour's report.
	maxReasons            = 32
	maxUnknownCredentials = 256
)

// counters are what has crossed a link, and what either end has refused of it.
type counters struct {
	sent, dropped, received atomic.Int64 // events

	mu                 sync.Mutex
	weRefused          map[wire.Reason]wire.Tally
	theyRefused        []wire.Tally
	unreported         bool
	shed               map[string]bool // families that lost events to a budget
	unknownCredentials map[[32]byte]bool
}

func (a *counters) countSent(events int, queued bool) {
	if queued {
		a.sent.Add(int64(events))
	} else {
		a.dropped.Add(int64(events))
	}
}

// CountRefusal notes what this relay has refused, to tell the neighbour.
func (a *counters) CountRefusal(r *wire.Refusal, eventType string, events int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.weRefused == nil {
		a.weRefused, a.shed = map[wire.Reason]wire.Tally{}, map[string]bool{}
	}
	old := a.weRefused[r.Reason]
	a.weRefused[r.Reason], a.unreported = wire.Tally{Reason: r.Reason, Count: old.Count + 1, Events: old.Events + int64(events), Type: eventType, Message: r.Message}, true
	if r.Temporary && events > 0 && len(a.shed) < maxFamilies {
		a.shed[event.Family(eventType)] = true
	}
}

// requestCredential notes a credential to ask for again.
func (a *counters) requestCredential(hash [32]byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.unknownCredentials == nil {
		a.unknownCredentials = map[[32]byte]bool{}
	}
	if len(a.unknownCredentials) < maxUnknownCredentials {
		a.unknownCredentials[hash] = true
	}
}

func (a *counters) refused() []wire.Tally {
	var tallies []wire.Tally
	for _, reason := range slices.Sorted(maps.Keys(a.weRefused)) {
		tallies = append(tallies, a.weRefused[reason])
	}
	return tallies
}

// report tells the neighbour of new refusals, and returns the families that have been shed.
func (l *Link) report() (shed []string) {
	a := &l.counters
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.unreported && !l.port.Congested() {
		l.port.Control(wire.AppendMessage(nil, wire.KindReport, &wire.Report{Refused: a.refused()}))
		for hash := range a.unknownCredentials {
			l.port.Control(wire.AppendFrame(nil, wire.KindWantCredential, hash[:]))
		}
		a.unreported, a.unknownCredentials = false, nil
	}
	shed = sortedKeys(a.shed)
	clear(a.shed)
	return shed
}

func (l *Link) receiveReport(r *wire.Report) {
	a := &l.counters
	a.mu.Lock()
	defer a.mu.Unlock()
	tallies := slices.Clone(r.Refused[:min(len(r.Refused), maxReasons)])
	for i := range tallies {
		t := &tallies[i]
		t.Reason, t.Type, t.Message = wire.Reason(fmt.Sprintf("%.32s", t.Reason)), fmt.Sprintf("%.255s", t.Type), fmt.Sprintf("%.600s", t.Message)
		if !slices.Contains(a.theyRefused, *t) {
			// The log keeps a limit for each "reason", so a neighbour's word goes under another key.
			l.node.setup.Log.Warn("a neighbour refuses what this relay sent", "name", l.Credential().Name(), "code", t.Reason, "type", t.Type, "count", t.Count, "events", t.Events, "why", t.Message)
		}
	}
	a.theyRefused = tallies
}
