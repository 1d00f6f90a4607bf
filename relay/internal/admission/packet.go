package admission

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit/accounts"
)

// A packetCheck is one burst's passage through the chain, and the ack that it earns.
type packetCheck struct {
	peer       *Peer
	burst      *Burst
	now        time.Time
	signer     *filter.Signer
	rules      policies.Rules
	checker    *schema.Checker // of rules.Schema
	opens      time.Time       // when the type starts, if its owner has said
	logUnknown *wire.Refusal   // why the relay cannot say yet whether the events are to be stored

	start, end int           // the leaves that are new and may be decided now
	cut        *wire.Refusal // why end was brought forward, unless it was to fit the budget
	stream     *stream
	ack        wire.Ack
	answered   int // the refusals in ack that are about events sent before
	heldBefore int // and the holds

	payment    accounts.Payment
	affordable bool          // false if the budget is off, or is exceeded but only observed
	extra      int           // what the events checked so far cost beyond one each, in events
	longLists  bool          // one of them may have enough tags to be judged for them
	penalised  bool          // the publisher is on the ladder
	refuseAll  *wire.Refusal // what every event gets, if anything
	wholeType  bool          // an advertisement has no filter
	reserved   bool          // [Values.Reserve] has been called
}

var (
	errOutOfOrder = wire.Defer(wire.Unavailable, 0, "an earlier packet of this stream is still undecided; resend from there")
	errDuplicate  = wire.Refuse(wire.Replay, "the events were sent before; they got their first answer again and were not forwarded")
	errTooOld     = wire.Refuse(wire.Replay, "the event's number was used before, and its first answer is no longer known")
	errStreams    = wire.Defer(wire.Rate, 10*time.Second, "there are too many live streams; send many events per run or connection instead of one")
)

func (p *Peer) newPacketCheck(now time.Time, b *Burst) packetCheck {
	b.Admitted, b.Positions = b.Admitted[:0], b.Positions[:0]
	b.Opinion, b.runs, b.HeldAt = Opinion{}, b.runs[:0], 0
	c := packetCheck{peer: p, burst: b, now: now, signer: b.Publisher.Signer(), end: b.Count}
	c.rules, c.checker, c.opens = p.gate.rulesFor(p.gate.Policy(), b.Type)
	c.logUnknown = b.ChooseLogs(p.gate.setup.Retention)
	c.payment = p.account.Receive(now, p.Credential(), &c.rules, b.Leaves, b.Atomic)
	c.ack = wire.Ack{Stream: b.Stream, Next: b.First}
	return c
}

// An objection is why a check would stop a burst at some leaf. The zero objection lets all pass.
type objection struct {
	why    *wire.Refusal
	from   int // the leaf
	events int // how many it is about
}

// objectToAll objects to every undecided leaf, unless why is nil.
func (c *packetCheck) objectToAll(why *wire.Refusal) objection {
	return objection{why, c.start, c.end - c.start}
}

// passes makes a check in a mode, and reports whether any leaves are left to decide.
func (c *packetCheck) passes(mode policies.Mode, check func() objection) bool {
	if mode == policies.Off {
		return true
	}
	o := check()
	if c.peer.binding(mode, o.why, c.burst.Type, o.events) != nil {
		c.stopAt(o.from, o.why)
	}
	return c.start < c.end
}

// stopAt leaves a leaf and all after it undecided, with their numbers unused. Of an atomic batch it leaves all.
func (c *packetCheck) stopAt(leaf int, why *wire.Refusal) {
	b := c.burst
	if b.Atomic {
		leaf = c.start
	}
	c.end, c.cut = leaf, why
	admitted := sort.SearchInts(b.Positions, leaf)
	b.Admitted, b.Positions = b.Admitted[:admitted], b.Positions[:admitted]
	c.ack.Refused = slices.DeleteFunc(c.ack.Refused, func(x wire.Exception) bool { return x.Seq > b.First+uint64(leaf) })
}

func (c *packetCheck) checkTime() objection {
	return c.objectToAll(c.peer.checkTime(c.now, &c.burst.Header, c.burst.Publisher))
}

func (c *packetCheck) checkGrant() objection {
	if c.peer.grantFor(c.burst.Type).granted {
		return objection{}
	}
	return c.objectToAll(noGrant("publish", c.burst.Type))
}

// checkRoom refuses for now, while the events could not be stored or passed on.
func (c *packetCheck) checkRoom() objection {
	if r := cmp.Or(c.logUnknown, c.peer.out.Room(c.burst.Stored())); r != nil {
		return c.objectToAll(r)
	}
	return c.objectToAll(c.burst.OpenLogs(c.peer.gate.setup.Retention))
}

// checkBudget cuts the burst down to what can be paid for soon, and objects if that is nothing.
func (c *packetCheck) checkBudget() objection {
	affordable, r := c.payment.Check(c.now, c.burst.Leaves[c.start:c.end])
	if r == nil {
		c.affordable, c.end = true, c.start+affordable
	}
	return c.objectToAll(r)
}

// charge comes after the signature check, so that a forgery costs its victim nothing.
func (c *packetCheck) charge() {
	if !c.affordable {
		return
	}
	b, out := c.burst, c.peer.out
	events, bytes := c.end-c.start, accounts.Size(b.Leaves[c.start:c.end])
	out.Spent(Payer{b.Publisher, c.peer.addr, b.Type}, events, bytes)
	hold := c.payment.Charge(c.now, events, bytes)
	if hold > 0 {
		out.Hold(hold)
		c.now = c.now.Add(hold)
	}
}

// addCost makes the event that is being checked cost its publisher as much as some more events would.
func (c *packetCheck) addCost(events int) { c.extra += events }

// settle charges what the leaves before end cost beyond the charge for the packet.
func (c *packetCheck) settle(end int) {
	if !c.affordable || end == c.start {
		return
	}
	b, events := c.burst, end-c.start
	charged := c.payment.Settle(c.now, events, events+c.extra, c.end-c.start)
	if charged > 0 {
		c.peer.out.Spent(Payer{b.Publisher, c.peer.addr, b.Type}, charged, 0)
	}
}

// overspent reports whether the leaves before end cost more than the budgets can bear.
func (c *packetCheck) overspent(end int) bool {
	unpaid := c.extra - (c.end - end)
	return c.affordable && unpaid > 0 && unpaid > c.payment.Spare(c.now)
}

// checkOrder stops a packet that has nothing new, or that is ahead of its stream,
// before any hashing. It changes no stream, since the packet is not yet verified.
func (c *packetCheck) checkOrder() bool {
	s := c.peer.identity.findStream(&c.burst.Header)
	if s == nil {
		s = new(stream)
	}
	s.State.mu.Lock()
	defer s.State.mu.Unlock()
	return c.place(s)
}

// place gives the events that were sent before their first answers, and reports whether there
// is anything to decide. It needs the stream's lock.
func (c *packetCheck) place(s *stream) bool {
	b := c.burst
	if b.aheadOf(s.Next()) {
		c.stopAt(c.start, errOutOfOrder)
		return false
	}
	if s.Next() > c.ack.Next {
		known := min(s.Next(), b.First+uint64(b.Count))
		c.peer.report(policies.Enforce, errDuplicate, b.Type, int(known-c.ack.Next))
		s.State.repeatAnswers(&c.ack, known)
		c.heldBefore = len(c.ack.Held)
		c.ack.Next, c.start = known, int(known-b.First)
		c.ack.Repeated = c.start
	}
	return c.start < c.end
}

func (c *packetCheck) openStream() bool {
	s, r := c.peer.identity.openStream(c.now, c.burst, &c.peer.gate.streams)
	if r != nil {
		c.stopAt(c.start, r)
	}
	c.stream = s
	return r == nil
}

// decide uses up the numbers of the leaves that have been sorted. It needs the stream's lock.
func (c *packetCheck) decide() {
	b, s := c.burst, c.stream
	if b.First > s.Next() {
		s.State.floor = b.First
	}
	if c.end == c.start {
		return
	}
	answers := c.ack.Refused[c.answered:]
	for _, x := range answers {
		c.peer.report(policies.Enforce, x.Refusal, b.Type, int(x.Count))
	}
	if held := c.ack.Held[c.heldBefore:]; len(held) > 0 {
		answers = slices.Concat(answers, held)
		slices.SortFunc(answers, func(x, y wire.Exception) int { return cmp.Compare(x.Seq, y.Seq) })
	}
	for _, x := range answers {
		c.peer.identity.recordAnswer(s, x)
	}
	c.ack.Next = b.First + uint64(c.end)
	s.Take(c.ack.Next - 1)
}

func (c *packetCheck) acknowledge() {
	b := c.burst
	left := int(b.First + uint64(b.Count) - c.ack.Next)
	switch {
	case left == 0:
	case c.cut == errOutOfOrder:
		c.ack.Stop = c.cut // a consequence of an earlier refusal, which was reported
	case accounts.IsSlowed(c.cut):
		c.ack.Stop = c.cut // it only takes back credit that was granted for cheaper events
	case c.cut != nil:
		c.ack.Stop = c.peer.judge(policies.Enforce, c.cut, b.Type, left)
	default:
		c.ack.Stop = c.peer.judge(policies.Enforce, c.payment.RefuseRest(c.now), b.Type, left)
	}
	c.ack.Credit = c.peer.account.Credit(c.now, c.rules.RateMode)
	c.peer.out.Ack(c.ack)
}
