package admission

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// adviseEvery is how often the log hears of one connection's suspect events.
const adviseEvery = time.Minute

var (
	errHoldFull = wire.Defer(wire.Sweep, 5*time.Second, "the event would be held as suspect, and the relay has no more room for those of this publisher's sponsor; "+
		"ask the operator to look at `weir spam list`")
	reported = Opinion{Mark: wire.MarkReported, Why: "subscribers of three sponsors have reported it"}
)

// checkSpam gives the admitted events their marks and holds. It objects only to those that there is no room to hold.
func (c *packetCheck) checkSpam() objection {
	p, b := c.peer, c.burst
	if len(b.Admitted) == 0 || b.Kind == pla.KindDeletion {
		return objection{}
	}
	standing := p.gate.setup.Cases.Standing(b.Publisher.ID(), b.Type)
	batch := c.batch(standing)
	found := p.gate.detector.Judge(c.now, &batch)
	wasReported := standing.Reported && !batch.Named && c.rules.Floodwatch == policies.Enforce
	if found == nil && !wasReported {
		return objection{}
	}
	if found == nil {
		found = make([]Opinion, len(b.Admitted))
	}
	if b.Atomic {
		unite(found)
	}
	c.advise(found)
	if c.rules.Floodwatch == policies.Observe {
		c.observe(found)
		return objection{}
	}
	if c.tooLargeToHold() && found[0].Mark.Held() {
		return c.objectToAll(errTooLargeToHold)
	}
	fitting := c.fitHolds(found)
	if b.Atomic && fitting < len(found) {
		return c.objectToAll(errHoldFull)
	}
	if wasReported {
		c.holdReported(found[:fitting], batch.Holdable)
	}
	c.record(found[:fitting])
	if fitting < len(found) {
		return objection{errHoldFull, b.Positions[fitting], len(found) - fitting}
	}
	return objection{}
}

// batch says who is sending. An admin's allow or release makes a publisher named, and stands as its sponsor.
func (c *packetCheck) batch(standing Standing) floodwatch.Batch {
	p, b := c.peer, c.burst
	if p.groups == nil {
		p.groups = groupsOf(p.Credential(), p.account.Network())
	}
	batch := floodwatch.Batch{
		Type: b.Type, Schema: c.rules.Schema, Events: b.Admitted, MaxTags: c.rules.MaxTags, ShortLists: !c.longLists,
		Publisher: c.signer.ID, Sponsor: b.Publisher.Sponsor(),
		Named: !b.Publisher.Stranger(), Groups: p.groups, Trusted: p.exempt(), Restrained: c.penalised,
	}
	if batch.Trusted || standing.Released {
		batch.Named, batch.Released, batch.Sponsor = true, standing.Released, "admin:"+batch.Publisher
	} else {
		batch.Holdable = c.rules.Hold == policies.HoldEveryone || c.rules.Hold == policies.HoldStrangers && !batch.Named
	}
	return batch
}

func (c *packetCheck) advise(found []Opinion) {
	for _, o := range found {
		if o.Mark != 0 && !c.now.Before(c.peer.adviseDue) {
			c.peer.adviseDue = c.now.Add(adviseEvery)
			c.peer.gate.setup.Reporter.Advise(c.burst.Publisher, c.burst.Type, o.Why)
		}
	}
}

// observe counts what would have been marked or held.
func (c *packetCheck) observe(found []Opinion) {
	p := c.peer
	for _, run := range runsOf(nil, found) {
		fate := "marked"
		if run.Mark.Held() {
			fate = "held"
		}
		p.gate.setup.Reporter.Report(Report{
			Refusal: wire.Defer(wire.Sweep, 0, "the events would be %s, since %s", fate, run.Why), Observed: true,
			Addr: p.addr, Credential: p.Credential(), Type: c.burst.Type, Events: run.to - run.from, Sweep: run.Sweep,
		})
	}
}

// fitHolds returns how many events come before the first that there is no room to hold.
func (c *packetCheck) fitHolds(found []Opinion) int {
	room := int64(-1)
	for i, o := range found {
		if !o.Mark.Held() {
			continue
		}
		if room < 0 {
			room = c.peer.gate.setup.Cases.Room(c.burst.Publisher, o.Mark)
		}
		room -= int64(len(c.burst.Admitted[i].Bytes()))
		if room < 0 {
			return i
		}
	}
	return len(found)
}

// holdReported holds what is not held already. Past the room for that it only marks, since a
// refusal would tell the publisher of the reports.
func (c *packetCheck) holdReported(found []Opinion, holdable bool) {
	var room int64
	if holdable && !c.tooLargeToHold() {
		room = c.peer.gate.setup.Cases.Room(c.burst.Publisher, wire.MarkReported|wire.MarkHeld)
	}
	for i := range found {
		if found[i].Mark.Held() {
			continue
		}
		found[i] = reported
		room -= int64(len(c.burst.Admitted[i].Bytes()))
		if room >= 0 {
			found[i].Mark |= wire.MarkHeld
		}
	}
	if c.burst.Atomic && room < 0 {
		fill(found, found[len(found)-1])
	}
}

// record puts the opinions in the burst, and in the ack the holds that the publisher may know of.
func (c *packetCheck) record(found []Opinion) {
	b := c.burst
	b.SetOpinions(found)
	for _, run := range b.runs {
		if !run.Mark.Held() || run.Mark.Suspicion() == wire.MarkReported {
			continue
		}
		for _, position := range b.Positions[run.from:run.to] {
			c.ack.Held = extend(c.ack.Held, c.heldBefore, b.First+uint64(position), heldBecause[run.Mark.Suspicion()])
		}
	}
}

// runsOf appends the runs of suspect events that have the same fate.
func runsOf(runs []opinionRun, found []Opinion) []opinionRun {
	for i, o := range found {
		last := len(runs) - 1
		switch {
		case o.Mark == 0:
		case last >= 0 && runs[last].to == i && runs[last].Mark == o.Mark && runs[last].Due.Equal(o.Due) && runs[last].Sweep == o.Sweep:
			runs[last].to++
		default:
			runs = append(runs, opinionRun{i, i + 1, o})
		}
	}
	return runs
}

const whoReleases = "an admin of the relay can release them with `weir spam release`"

// heldBecause names no attribute or word, which would teach a spammer what to change.
var heldBecause = map[wire.Mark]*wire.Refusal{
	wire.MarkSweep:        wire.Defer(wire.Held, 0, "the events sweep the content space (sweep); %s", whoReleases),
	wire.MarkRepeatedText: wire.Defer(wire.Held, 0, "the events carry one unfamiliar text with many different values (repeated-text); %s", whoReleases),
	wire.MarkSlowStart: wire.Defer(wire.Held, 0, "the events carry more unfamiliar text, or more new tags, than is let through at once (slow-start); "+
		"they follow by themselves at a pace that doubles, and %s", whoReleases),
}

// groupsOf names what a publisher shares with other identities. An exempt network is not valid.
func groupsOf(cred *identity.Credential, network netip.Prefix) []string {
	groups := []string{}
	for i, s := range cred.Sponsors() {
		issuer := fmt.Sprintf("the issuer %.40q (%.12s)", s.Name, s.ID)
		if invite := cred.Claims().Invite; i == 0 && invite != "" {
			groups = append(groups, fmt.Sprintf("the invite %.40q from %s", invite, issuer))
		}
		groups = append(groups, issuer)
	}
	if network.IsValid() {
		groups = append(groups, "the network "+network.String())
	}
	return groups
}
