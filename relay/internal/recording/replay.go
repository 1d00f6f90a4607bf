package recording

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// The pace of a live relay's chores. A sweep only frees memory, so it also waits for
// as many lines as it has parties to visit, which keeps a sparse trace linear.
const (
	sweepEvery = 10 * time.Second
	sweepLines = 256
)

// Replay runs a plain trace or a recording through a gate. It returns the outcomes in
// order of name, and a sentence for each thing that makes them less than the whole truth.
func Replay(trace io.Reader, policy *policies.Policy) (_ []Outcome, warnings []string, _ error) {
	in := newLines(trace)
	if !in.next() {
		return nil, nil, cmp.Or(in.err(), errors.New("the trace is empty; name one that has a JSON object a line"))
	}
	play := playPlain
	if isHeader(in.text) {
		play = playRecording
	}
	pl, err := play(in, policy)
	if err != nil {
		return nil, nil, err
	}
	return pl.outcomes(), pl.warnings, nil
}

// A player is a gate on a trace's clock, and the count of what it decides.
type player struct {
	gate     *admission.Gate
	lists    *lists.PolicyEntries
	parties  map[identity.ID]*party
	warnings []string

	now                 time.Time
	sweepDue, reviewDue time.Time
	unswept             int // lines since the last sweep

	// The packet being judged is sender's. Of the events that sender has sent, the
	// one with the number n in that stream is the (base+n)th.
	sender *party
	base   int
}

func newPlayer(policy *policies.Policy) *player {
	pl := &player{lists: lists.NewPolicyEntries(policy), parties: map[identity.ID]*party{}}
	held := chore.Hold(policy)
	pl.gate = admission.NewGate(admission.Setup{Policy: held, Reporter: pl, Ladder: ladder.New(held), Recorded: true})
	return pl
}

func (pl *player) party(id identity.ID, name string) *party {
	p := pl.parties[id]
	if p == nil {
		p = &party{Outcome: Outcome{Publisher: name, ID: id}}
		pl.parties[id] = p
	}
	return p
}

// advance moves the clock, never back, and does the chores that are due. It reports
// whether it swept, with so many connections open.
func (pl *player) advance(to time.Time, open int) (swept bool) {
	pl.now = later(pl.now, to)
	if !pl.now.Before(pl.reviewDue) && pl.gate.Review() {
		pl.reviewDue = pl.now.Add(admission.ReviewEvery)
	}
	if pl.unswept++; pl.now.Before(pl.sweepDue) || pl.unswept < max(sweepLines, open/2) {
		return false
	}
	pl.gate.Prune(pl.now)
	pl.sweepDue, pl.unswept = pl.now.Add(sweepEvery), 0
	return true
}

// listing judges by the policy's own entries, and asks no zone.
func (pl *player) listing(s blacklist.Subject) blacklist.Verdict {
	return pl.lists.Check(s)
}

// Report counts what acks do not tell.
func (pl *player) Report(r admission.Report) {
	p := pl.sender
	if r.Credential != nil {
		p = pl.parties[r.Credential.ID()]
	}
	switch {
	case p == nil:
	case r.Observed && r.Events > 0:
		p.count(&p.Observed, r.Refusal, r.Events)
	case r.Observed:
		p.count(&p.ObservedRequests, r.Refusal, 1)
	case r.Events == 0:
		p.count(&p.RefusedRequests, r.Refusal, 1)
	}
}

// ReportVerdict notes an identity's step, and the event at which its first sweep was caught.
func (pl *player) ReportVerdict(v admin.Verdict, seq uint64) {
	p := pl.parties[v.ID]
	if p == nil {
		return
	}
	p.Verdict, p.Step = cmp.Or(p.Verdict, v.Why), string(v.Step)
	if v.Rule != admin.RuleSweep || p.FlaggedAt != nil {
		return
	}
	p.FlaggedAt = new(p.Events)
	if p == pl.sender {
		*p.FlaggedAt = pl.base + int(seq)
	}
}

// Advise keeps the first advice on each identity.
func (pl *player) Advise(cred *identity.Credential, _, advice string) {
	if p := pl.parties[cred.ID()]; p != nil {
		p.Advice = cmp.Or(p.Advice, advice)
	}
}

func (pl *player) outcomes() []Outcome {
	outcomes := make([]Outcome, 0, len(pl.parties))
	for _, p := range pl.parties {
		outcomes = append(outcomes, p.Outcome)
	}
	slices.SortFunc(outcomes, func(a, b Outcome) int {
		return cmp.Or(strings.Compare(a.Publisher, b.Publisher), bytes.Compare(a.ID[:], b.ID[:]))
	})
	return outcomes
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
