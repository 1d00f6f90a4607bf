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
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// The pace of a live relay's periodic work. Pruning only frees memory, so it also waits for
// as many lines as it has clients to visit, which keeps a sparse trace linear.
const (
	pruneEvery = 10 * time.Second
	pruneLines = 256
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
	re, err := play(in, policy)
	if err != nil {
		return nil, nil, err
	}
	return re.outcomes(), re.warnings, nil
}

// A replay is a gate on the clock of its input, and the count of what it decides.
type replay struct {
	gate     *admission.Gate
	lists    *lists.PolicyEntries
	clients  map[identity.ID]*client
	warnings []string

	now                 time.Time
	pruneDue, reviewDue time.Time
	unpruned            int // lines since the last pruning

	// The packet being judged is sender's. Of the events that sender has sent, the
	// one with the number n in that stream is the (base+n)th.
	sender *client
	base   int
}

func newReplay(policy *policies.Policy) *replay {
	re := &replay{lists: lists.NewPolicyEntries(policy), clients: map[identity.ID]*client{}}
	held := async.NewPointer(policy)
	re.gate = admission.NewGate(admission.Setup{Policy: held, Reporter: re, Ladder: ladder.New(held), Recorded: true})
	return re
}

func (re *replay) client(id identity.ID, name string) *client {
	p := re.clients[id]
	if p == nil {
		p = &client{Outcome: Outcome{Publisher: name, ID: id}}
		re.clients[id] = p
	}
	return p
}

// advance moves the clock, never back, and does the periodic work that is due. It reports
// whether it pruned, with so many connections open.
func (re *replay) advance(to time.Time, open int) (pruned bool) {
	re.now = later(re.now, to)
	if !re.now.Before(re.reviewDue) && re.gate.Review() {
		re.reviewDue = re.now.Add(admission.ReviewEvery)
	}
	re.unpruned++
	if re.now.Before(re.pruneDue) || re.unpruned < max(pruneLines, open/2) {
		return false
	}
	re.gate.Prune(re.now)
	re.pruneDue, re.unpruned = re.now.Add(pruneEvery), 0
	return true
}

// listing judges by the policy's own entries, and asks no zone.
func (re *replay) listing(s blacklist.Subject) blacklist.Verdict {
	return re.lists.Check(s)
}

// Report counts what acks do not tell.
func (re *replay) Report(r admission.Report) {
	p := re.sender
	if r.Credential != nil {
		p = re.clients[r.Credential.ID()]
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
func (re *replay) ReportVerdict(v admin.Verdict, seq uint64) {
	p := re.clients[v.ID]
	if p == nil {
		return
	}
	p.Verdict, p.Step = cmp.Or(p.Verdict, v.Why), string(v.Step)
	if v.Rule != admin.RuleSweep || p.FlaggedAt != nil {
		return
	}
	p.FlaggedAt = new(p.Events)
	if p == re.sender {
		*p.FlaggedAt = re.base + int(seq)
	}
}

// Advise keeps the first advice on each identity.
func (re *replay) Advise(cred *identity.Credential, _, advice string) {
	if p := re.clients[cred.ID()]; p != nil {
		p.Advice = cmp.Or(p.Advice, advice)
	}
}

func (re *replay) outcomes() []Outcome {
	outcomes := make([]Outcome, 0, len(re.clients))
	for _, p := range re.clients {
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
