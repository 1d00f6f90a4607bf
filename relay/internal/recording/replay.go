package recording

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/textfile"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// The pace of a live relay's periodic work. Pruning only frees memory, so it also waits for
// as many lines as it has clients to visit, which keeps a sparse trace linear.
const (
	pruneEvery = 10 * time.Second
	pruneLines = 256
)

// maxLine is far more than the largest event or packet takes as JSON.
const maxLine = 16 << 20

// A Result is what a replay found.
type Result struct {
	Outcomes []Outcome      // in order of name
	Fates    iter.Seq[Fate] // in order of line
	Warnings []string       // a sentence for each thing that makes the rest less than the whole truth
}

// Replay runs a plain trace or a recording through a gate. With fates, it takes only a plain
// trace, and also says what became of each line.
func Replay(trace io.Reader, policy *policies.Policy, fates bool) (*Result, error) {
	in := textfile.NewLines(textfile.Unpack(trace), maxLine>>20)
	var re *replay
	var err error
	switch {
	case !in.Next():
		err = cmp.Or(in.Err(), errors.New("the trace is empty; name one that has a JSON object a line"))
	case !isHeader(in.Text):
		re, err = playPlain(in, policy, fates)
	case fates:
		err = errors.New("it is a recording, whose lines are not events; leave out --events, or name a plain trace")
	default:
		re, err = playRecording(in, policy)
	}
	if err != nil {
		return nil, err
	}
	re.holds.advance(re.now)
	return &Result{Outcomes: re.outcomes(), Fates: fatesOf(re.decisions, re.now), Warnings: re.warnings}, nil
}

// A replay is a gate on the clock of its input, and the count of what it decides.
type replay struct {
	gate     *admission.Gate
	lists    *lists.PolicyEntries
	holds    *holds
	clients  map[identity.ID]*client
	warnings []string

	now                 time.Time
	pruneDue, reviewDue time.Time
	unpruned            int // lines since the last pruning

	// The packet being judged is sender's. Of the events that sender has sent, it has those
	// from the first to the last, counting from 1.
	sender      *client
	first, last int

	latest    decision    // on the latest events
	decisions []*decision // on each line of a plain trace, if they are wanted
}

func newReplay(policy *policies.Policy) *replay {
	re := &replay{lists: lists.NewPolicyEntries(policy), clients: map[identity.ID]*client{}}
	re.holds = &holds{limits: policy.Floodwatch, bySponsor: map[string]int64{}}
	inForce := async.NewPointer(policy)
	re.gate = admission.NewGate(admission.Setup{Policy: inForce, Reporter: re, Ladder: ladder.New(inForce), Cases: re.holds, Recorded: true})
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
	re.holds.advance(re.now)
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
		return
	case r.Observed && r.Events > 0:
		p.count(&p.Observed, r.Refusal, r.Events)
	case r.Observed:
		p.count(&p.ObservedRequests, r.Refusal, 1)
	case r.Events == 0:
		p.count(&p.RefusedRequests, r.Refusal, 1)
	}
	if r.Sweep || r.Observed && r.Refusal.Reason == wire.Sweep {
		// A report gives no position, so its events are taken to end their packet.
		p.suspect(r.Sweep, r.Refusal.Message, max(re.first, re.last-r.Events+1))
	}
}

// forward counts the events of a part by the gate's opinion.
func (re *replay) forward(now time.Time, part *admission.Burst) {
	p := re.sender
	re.latest = decision{at: now, mark: part.Mark}
	if part.Mark.Held() {
		re.latest.hold = re.holds.add(now, p, part)
	} else if part.Mark != 0 {
		p.Marked += len(part.Admitted)
	}
	p.suspect(part.Sweep, part.Why, re.first+part.Positions[0])
}

// ReportVerdict notes an identity's step.
func (re *replay) ReportVerdict(v admin.Verdict) {
	if p := re.clients[v.ID]; p != nil {
		p.Verdict, p.Step = cmp.Or(p.Verdict, v.Why), string(v.Step)
	}
}

// Advise adds nothing to the opinions that a replay is given.
func (*replay) Advise(*identity.Credential, string, string) {}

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
