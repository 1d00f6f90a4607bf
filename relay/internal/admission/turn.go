package admission

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
)

// A packetCheck is one burst's passage through the chain, and the ack that it earns.
type packetCheck struct {
	peer       *Peer
	burst      *Burst
	now        time.Time
	rules      policies.Rules
	checker    *schema.Checker // of rules.Schema
	opens      time.Time       // when the type starts, if its owner has said
	typeBudget ratelimit.Budget

	inCredit   bool
	free       bool // over a budget that is only observed, so not charged
	start, end int  // the leaves that are new and may be decided now
	stream     *pla.Stream[history]
	ack        wire.Ack
	answered   int // the exceptions in ack that are about events sent before

	restrained bool          // the publisher is on the ladder
	watched    int           // the end of the leaves that floodwatch is to see
	cut        *wire.Refusal // why end was brought forward, if not for the budget
}

var (
	errOutOfOrder = wire.Defer(wire.Unavailable, 0, "an earlier packet of this stream is still undecided; resend from there")
	errDuplicate  = wire.Refuse(wire.Replay, "the events were sent before; they got their first answer again and were not forwarded")
	errTooOld     = wire.Refuse(wire.Replay, "the event's number was used before, and its first answer is no longer known")
	errStreams    = wire.Defer(wire.Rate, 10*time.Second, "there are too many live streams; send many events per run or connection instead of one")
)

func (p *Peer) begin(now time.Time, b *Burst) packetCheck {
	if !p.purse.publishing {
		p.purse.publishing = true
		p.party.publishers.Add(1)
	}
	b.Admitted, b.Positions = b.Admitted[:0], b.Positions[:0]
	t := packetCheck{peer: p, burst: b, now: now, end: b.Count, watched: b.Count}
	t.rules, t.checker, t.opens = p.gate.rulesFor(p.gate.Policy(), b.Type)
	b.Log = t.rules.Retention.Type
	t.typeBudget = p.party.budgetFor(now, p.Credential(), &t.rules)
	t.inCredit = p.purse.meter.Spend(now, b.Count, b.bytes(0, b.Count), b.bytes(b.Count-1, b.Count))
	t.ack = wire.Ack{Stream: b.Stream, Next: b.First}
	return t
}

// checkOrder answers a packet that has nothing new, or that is ahead of its turn,
// before any hashing. It changes nothing, since the packet is not yet verified.
func (t *packetCheck) checkOrder() bool {
	party := t.peer.party
	party.mu.Lock()
	defer party.mu.Unlock()
	return t.place(party.streams.Find(&t.burst.Header))
}

// place finds where the burst stands in its stream, which may be unknown. It
// reports whether there is anything to decide, and answers the client if not.
func (t *packetCheck) place(s *pla.Stream[history]) bool {
	b := t.burst
	var next uint64
	if s != nil {
		next = s.Next()
	}
	if b.First > next && !b.Resume {
		t.ack.Stop = errOutOfOrder // a consequence of an earlier refusal, which was reported
		t.acknowledge()
		return false
	}
	if next > t.ack.Next {
		known := min(next, b.First+uint64(b.Count))
		t.peer.note(policies.Enforce, errDuplicate, b.Type, int(known-t.ack.Next))
		t.ack.Refused = s.State.appendAnswers(t.ack.Refused, t.ack.Next, known)
		t.ack.Next, t.start = known, int(known-b.First)
	}
	if t.start >= t.end {
		t.acknowledge()
		return false
	}
	return true
}

// checkRoom refuses for now, while the events could not be stored or passed on.
func (t *packetCheck) checkRoom() bool {
	if r := t.peer.out.Room(t.burst.Log != ""); r != nil {
		t.ignore(r)
		return false
	}
	return true
}

// openStream places the verified burst for good. The party's lock must be held.
func (t *packetCheck) openStream() bool {
	b, party, roster := t.burst, t.peer.party, t.peer.gate.roster
	known := party.streams.Find(&b.Header)
	if !t.place(known) {
		return false
	}
	if known == nil && roster.streams.Load() >= maxStreams && party.streams.Live(t.now) >= fewStreams {
		t.ignore(errStreams)
		return false
	}
	s, err := party.streams.Open(&b.Header, t.now)
	if err != nil {
		t.ignore(errStreams)
		return false
	}
	if known == nil {
		roster.streams.Add(1)
	}
	if known == nil || b.First > s.Next() {
		s.State.floor = b.First
	}
	t.stream = s
	return true
}

// checkEvents sorts the new leaves into admitted and refused.
func (t *packetCheck) checkEvents(checks eventChecks) {
	b := t.burst
	t.answered = len(t.ack.Refused)
	for i := t.start; i < t.end; i++ {
		e, r := checks.check(b.Leaves[i].Data)
		if r == nil {
			b.Admitted, b.Positions = append(b.Admitted, e), append(b.Positions, i)
			continue
		}
		seq, last := b.First+uint64(i), len(t.ack.Refused)-1
		if x := t.ack.Refused; last >= t.answered && x[last].Seq+x[last].Count == seq && *x[last].Refusal == *r {
			x[last].Count++
		} else {
			t.ack.Refused = append(t.ack.Refused, wire.Exception{Seq: seq, Count: 1, Refusal: r})
		}
	}
}

// stopAt leaves the admitted event n, and all after it, undecided.
func (t *packetCheck) stopAt(n int, why *wire.Refusal) {
	b := t.burst
	t.end, t.cut = b.Positions[n], why
	b.Admitted, b.Positions = b.Admitted[:n], b.Positions[:n]
	t.ack.Refused = slices.DeleteFunc(t.ack.Refused, func(x wire.Exception) bool { return x.Seq > b.First+uint64(t.end) })
}

// decide uses up the numbers of the leaves that have been sorted.
func (t *packetCheck) decide() {
	b := t.burst
	if t.end == t.start {
		return
	}
	for _, x := range t.ack.Refused[t.answered:] {
		t.peer.note(policies.Enforce, x.Refusal, b.Type, int(x.Count))
		t.stream.State.record(x, &t.peer.party.refusals)
	}
	t.ack.Next = b.First + uint64(t.end)
	t.stream.Take(t.ack.Next - 1)
}

// ignore refuses the undecided events of the burst, and leaves their numbers unused.
func (t *packetCheck) ignore(r *wire.Refusal) {
	t.ack.Stop = t.peer.judge(policies.Enforce, r, t.burst.Type, t.burst.Count-t.start)
	t.acknowledge()
}

func (t *packetCheck) acknowledge() {
	if left := t.burst.First + uint64(t.burst.Count) - t.ack.Next; left > 0 && t.ack.Stop == nil {
		if t.cut == nil {
			t.cut = t.overBudget(0, 0)
		}
		t.ack.Stop = t.peer.judge(policies.Enforce, t.cut, t.burst.Type, int(left))
	}
	t.ack.Credit = t.peer.credit(t.now, t.rules.RateMode)
	t.peer.out.Ack(t.ack)
}
