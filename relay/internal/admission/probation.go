package admission

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

// One burst can be a whole feed. So the events of a subscription that could not be judged on
// arrival wait now and then for it to be judged again. Publishers never wait for that.

const (
	// probationEvents is how many events a subscription can match before none waits any more.
	probationEvents = 2000
	// samplePatience is how long events wait to show in the sample. Those from another relay do so by its digest.
	samplePatience = 2 * time.Second
)

// A probation counts the unmarked events that a subscription has matched.
type probation struct {
	matched atomic.Int64
	judgeAt atomic.Int64 // 0 once it is over
}

// A judgement is a review that a subscription's events have waited for.
type judgement struct {
	eventType string
	sampled   int64
}

func (c *Claim) startProbation(g *Gate) {
	if c.unjudged(g) {
		c.probation.judgeAt.Store(floodwatch.CondemnEvents)
	}
}

// EndProbation has none of a subscription's events wait any more.
func (c *Claim) EndProbation() { c.probation.judgeAt.Store(0) }

// MustWait counts events that a subscription has matched, and reports whether they have to wait
// for [Claim.AwaitJudgement]. It takes no lock.
func (c *Claim) MustWait(mark wire.Mark, events int) bool {
	at := c.probation.judgeAt.Load()
	if mark != 0 { // those are not sampled
		events = 0
	}
	return at > 0 && c.probation.matched.Add(int64(events)) >= at
}

// AwaitJudgement judges a subscription once the sample stands for what it has matched, and may so cut it.
func (c *Claim) AwaitJudgement(ctx context.Context) {
	g, p := c.peer.gate, &c.probation
	at, matched := p.judgeAt.Load(), p.matched.Load()
	ctx, cancel := context.WithTimeout(ctx, samplePatience)
	defer cancel()
	// A digest may be behind by a fifth.
	behind := func() bool { return p.judgeAt.Load() > 0 && g.traffic.Sampled(c.Type) < matched*4/5 }
	for pause := time.Millisecond; behind() && async.Sleep(ctx, pause); {
		pause = min(2*pause, 50*time.Millisecond)
	}
	if !g.Judge(c) || behind() || matched >= probationEvents {
		c.EndProbation()
	} else if at > 0 {
		p.judgeAt.CompareAndSwap(at, matched+matched/4)
	}
}

// Judge judges a client's claim at once if it has yet to pass, and may so cut it. It reports
// whether there is still too little traffic to go by.
func (g *Gate) Judge(c *Claim) (unjudged bool) {
	if c.peer == nil { // it reads for a group, whose members are judged
		return false
	}
	id := c.peer.identity
	id.claimsMu.Lock()
	defer id.claimsMu.Unlock()
	// One review does for all of the identity's filters on a type, until the sample has grown.
	set, sampled := id.claimsOf(c.Kind), g.traffic.Sampled(c.Type)
	if last := set.lastJudgement; c.unjudged(g) && (last.eventType != c.Type || sampled > last.sampled+last.sampled/8) {
		set.lastJudgement = judgement{c.Type, sampled}
		set.review(g, c.Type)
	}
	return c.unjudged(g)
}
