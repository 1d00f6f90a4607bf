package mesh

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/topology"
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
	shed               bool // events were lost to a budget
	unknownCredentials map[[32]byte]bool
}

func (c *counters) countSent(events int, queued bool) {
	if queued {
		c.sent.Add(int64(events))
	} else {
		c.dropped.Add(int64(events))
	}
}

// CountRefusal notes what this relay has refused, to tell the neighbour and the subscribers who miss it.
func (l *Link) CountRefusal(r *wire.Refusal, root topology.RootTag, eventType string, events int) {
	// A release that seems to be a replay, and is none, is missed from its stream's count.
	duplicate := r == admission.ErrForwardedBefore || r == errReleasedBefore || r == errReleaseStale
	if events > 0 && !duplicate {
		l.noteDrop(root, eventType, r.Reason)
	}
	c := &l.counters
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.weRefused[r.Reason]
	c.weRefused[r.Reason], c.unreported = wire.Tally{Reason: r.Reason, Count: old.Count + 1, Events: old.Events + int64(events), Type: eventType, Message: r.Message}, true
	c.shed = c.shed || r.Temporary && events > 0
}

// requestCredential notes a credential to ask for again.
func (c *counters) requestCredential(hash [32]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.unknownCredentials) < maxUnknownCredentials {
		c.unknownCredentials[hash] = true
	}
}

func (c *counters) refused() []wire.Tally {
	return slices.SortedFunc(maps.Values(c.weRefused), func(x, y wire.Tally) int { return cmp.Compare(x.Reason, y.Reason) })
}

// report tells the neighbour of new refusals, and reports whether any were for a budget.
func (l *Link) report() (shed bool) {
	c := &l.counters
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unreported && !l.port.Congested() {
		l.port.Control(wire.AppendMessage(nil, wire.KindReport, &wire.Report{Refused: c.refused()}))
		for hash := range c.unknownCredentials {
			l.port.Control(wire.AppendFrame(nil, wire.KindWantCredential, hash[:]))
		}
		c.unreported = false
		clear(c.unknownCredentials)
	}
	shed, c.shed = c.shed, false
	return shed
}

func (l *Link) receiveReport(r *wire.Report) {
	c := &l.counters
	c.mu.Lock()
	defer c.mu.Unlock()
	tallies := slices.Clone(r.Refused[:min(len(r.Refused), maxReasons)])
	for i := range tallies {
		t := &tallies[i]
		t.Reason, t.Type, t.Message = wire.Reason(fmt.Sprintf("%.32s", t.Reason)), fmt.Sprintf("%.255s", t.Type), fmt.Sprintf("%.600s", t.Message)
		if !slices.Contains(c.theyRefused, *t) {
			// The log keeps a limit for each "reason", so a neighbour's word goes under another key.
			l.node.setup.Log.Warn("a neighbour refuses what this relay sent", "name", l.Credential().Name(), "code", t.Reason, "type", t.Type, "count", t.Count, "events", t.Events, "why", t.Message)
		}
	}
	c.theyRefused = tallies
}
