package admission

import (
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A log can be read again with another filter. So a stored subscription that has ended stays among
// its identity's judged claims, as a claim with no connection, while the log may hold what it read.

// remoteLife stands in for the retention of a log of another organisation.
const remoteLife = 7 * 24 * time.Hour

// A Read is a filter with which an identity reads the logs of a type.
type Read struct {
	By           identity.ID
	Type, Filter string
}

// Reads remembers the reads of all the relay's processes. Its methods must be safe for
// concurrent use, and only Begin may wait for the store.
type Reads interface {
	// Begin notes a read, which is remembered until life after its End, or refuses for want of room.
	Begin(r Read, life time.Duration) *wire.Refusal
	End(Read)
	// Pass notes that traffic has shown a read to be fair, and Forget drops one that has not.
	Pass(Read)
	Forget(Read)
	// Ended returns an identity's reads that are not running here, and whether each has passed.
	Ended(identity.ID) map[Read]bool
}

// recallReads brings the ended reads in a set of subscriptions up to date, for judging c. If c
// resumes one, it takes that one's place.
func (s *claimSet) recallReads(g *Gate, id identity.ID, c *Claim) {
	if g.setup.Reads == nil || c.Kind != pla.KindSubscription || c.exempt {
		return
	}
	ended := g.setup.Reads.Ended(id)
	if c.Options.Stored && !g.claimOn(c.Kind, c.Type).Free(c.Type) {
		c.read = Read{id, c.Type, c.text}
		c.passed = ended[c.read]
		delete(ended, c.read)
	}
	s.dropReads(ended)
	doubtful := map[string]bool{}
	for read, passed := range ended {
		past := &Claim{Kind: c.Kind, Type: read.Type, text: read.Filter, read: read, passed: passed}
		if s.reads[read] != nil || past.readFilter() != nil {
			continue
		}
		if s.reads == nil {
			s.reader, s.reads = id, map[Read]*Claim{}
		}
		past.Filter = c.peer.Credential().LocalFilter(past.Filter)
		s.reads[read] = past
		s.enter(g, past)
		doubtful[read.Type] = doubtful[read.Type] || !passed
	}
	// One that would have been cut must not bar the identity from every other filter.
	for name, review := range doubtful {
		if review {
			s.review(g, name)
		}
	}
}

// dropReads takes out the ended reads that are not among those kept.
func (s *claimSet) dropReads(kept map[Read]bool) {
	for read, past := range s.reads {
		if _, ok := kept[read]; !ok {
			s.leave(past)
		}
	}
}

// Remember counts an admitted live subscription among its identity's reads, since its MQTT session
// reads the logs with it, also of the time when it was away.
func (p *Peer) Remember(c *Claim) *wire.Refusal {
	g := p.gate
	p.identity.claimsMu.Lock()
	defer p.identity.claimsMu.Unlock()
	if g.setup.Reads == nil || p.claims.bySubject[c.Subject] != c || c.read != (Read{}) || c.exempt || g.claimOn(c.Kind, c.Type).Free(c.Type) {
		return nil
	}
	set := p.identity.claimsOf(c.Kind)
	c.read = Read{p.Credential().ID(), c.Type, c.text}
	if past := set.reads[c.read]; past != nil {
		set.leave(past)
	}
	return p.beginRead(c)
}

// beginRead has a subscription remembered, if it needs to be.
func (p *Peer) beginRead(c *Claim) *wire.Refusal {
	if c.read == (Read{}) {
		return nil
	}
	if full := p.gate.setup.Reads.Begin(c.read, p.logLife(c)); full != nil {
		c.read = Read{}
		return p.judge(p.gate.Policy().For(c.Type).BlackHole.Mode, full, c.Type, 0)
	}
	if c.passed {
		p.gate.setup.Reads.Pass(c.read)
	}
	return nil
}

// logLife returns the longest that the events which a claim reads are stored.
func (p *Peer) logLife(c *Claim) time.Duration {
	rules := p.gate.setup.Retention.Rules()
	life, remote := rules.For(c.Type).Age, true
	if life == 0 && !c.Options.Stored {
		remote, _ = p.out.RetainedElsewhere(c.Type)
	}
	if life == 0 && remote {
		life = remoteLife
	}
	if !c.Options.Stored {
		life = max(life, time.Duration(p.gate.Policy().MQTT.Retain))
	}
	for name, rule := range rules {
		if event.Includes(c.Type, name) && rule.Key == "" {
			life = max(life, rule.Age)
		}
	}
	return life
}

// explainReads says why filters that are no longer in force have counted.
func (s *claimSet) explainReads(c *Claim, r *wire.Refusal) *wire.Refusal {
	for read := range s.reads {
		if r != nil && event.Related(read.Type, c.Type) {
			return wire.Refuse(r.Reason, "%s (filters that have read stored events count for as long as those are retained)", r.Message)
		}
	}
	return r
}
