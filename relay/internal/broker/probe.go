package broker

import (
	"context"
	"sync"

	"github.com/weir-relay/weir/internal/hint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// A probe takes so many live events, and passes over those that come while so many packets wait.
const probeEvents, probePackets = 1024, 128

// A Probe shows a survey the first live events that a subscription's grant allows. To the table
// it is one more subscription of that identity, whose filter is the grant's, so it is matched and
// charged as any is. No other sink hears of it. The survey runs within the identity's share.
type Probe struct {
	Subscriber
	Survey *hint.Survey

	table    *Table
	waiting  chan *waitingMatch
	leave    func() // the table
	finished chan struct{}
}

// Probe starts one for a subscription. Call [Probe.Stop] when that ends. One that is not live
// takes no events, for a subscription that reads only the past.
func (t *Table) Probe(of Subscriber, c *admission.Claim, survey *hint.Survey, live bool) *Probe {
	p := &Probe{Subscriber: of, Survey: survey, table: t, waiting: make(chan *waitingMatch, probePackets), finished: make(chan struct{})}
	feed, claim := t.Open(Source{FromClient, p}), &admission.Claim{Kind: c.Kind, Type: c.Type, Filter: c.Scope.Cover(), Scope: c.Scope, Options: c.Options}
	if live {
		feed.Route(claim)
	}
	p.leave = sync.OnceFunc(func() {
		feed.Unroute(claim)
		close(p.waiting)
	})
	t.running.Go(p.run)
	return p
}

func (p *Probe) run() {
	defer close(p.finished)
	share, release := p.table.Share(p.Credential().ID())
	defer release()
	seen := 0
	for w := range p.waiting {
		share.Each(context.Background(), len(w.Admitted), func(i int) {
			if seen < probeEvents && w.leaves.has(w.Positions[i]) {
				seen++
				p.Survey.Add(w.Admitted[i])
			}
		})
		w.frame.Release()
		p.table.quota.Charge(-w.size)
		if seen == probeEvents || p.Survey.Over() {
			p.leave()
		}
	}
}

// Conclude returns once the survey has had the events so far, and has given any hint.
func (p *Probe) Conclude() {
	p.leave()
	<-p.finished
	p.Survey.Conclude()
}

// Stop ends the probe without a hint.
func (p *Probe) Stop() {
	p.Survey.Stop()
	p.leave()
}

// Deliver passes over held events, and those for which there is no room.
func (p *Probe) Deliver(m *Match) bool {
	if m.Burst.Mark.Held() || len(p.waiting) == probePackets {
		return true
	}
	if kept := m.matcher.keep(m.Burst, m.frame); p.table.quota.Allows(kept.size) {
		kept.frame.Retain()
		p.table.quota.Charge(kept.size)
		p.waiting <- &waitingMatch{kept, found{leaves: *m.leaves}}
	}
	return true
}

// Withhold does nothing, since a probe is owed no events.
func (*Probe) Withhold(pla.StreamID, wire.Mark, int) {}

// Gap likewise does nothing.
func (*Probe) Gap(pla.StreamID, *wire.Refusal) {}

// count is what a subscription adds to [Table.Len], to which a probe is none.
func (s *subscription) count() int {
	if _, probe := s.feed.to.(*Probe); probe {
		return 0
	}
	return 1
}
