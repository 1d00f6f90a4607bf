package relay

import (
	"io"
	"iter"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/recording"
)

// MinRecordSize is the least that [Config].RecordSize can be.
const MinRecordSize = recording.MinSize

// Replayed is what a policy would have made of a trace.
type Replayed struct {
	// Outcomes are in order of name.
	Outcomes []Outcome
	// Fates are those of the lines that are not blank, in order. Only [ReplayEvents] gives them.
	Fates iter.Seq[Fate]
	// Warnings say what the replay could not see, such as gaps in a recording.
	Warnings []string
}

// A Fate is what became of one event.
type Fate struct {
	// Outcome is "delivered", "marked", "held" if it was not released by the end, or "refused".
	Outcome string `json:"outcome"`
	// Delay is the seconds for which it was held.
	Delay float64 `json:"delay"`
	// Suspect names what it was marked or held for, and Reason is the code of its refusal.
	Suspect string `json:"suspect,omitempty"`
	Reason  string `json:"reason,omitempty"`
}

// An Outcome is how one identity fared in a replay. Its maps go by reason code.
type Outcome struct {
	Publisher string `json:"publisher"`
	// Each of Events is either Accepted or Refused.
	Events   int            `json:"events"`
	Accepted int            `json:"accepted"`
	Refused  map[string]int `json:"refused"`
	// FlaggedAt is how many events it had sent when it was first found to sweep, whether
	// that was enforced or observed. It is nil if it never was.
	FlaggedAt *int `json:"flagged_at"`

	// Of the accepted events, Marked were delivered at once with a mark, Held were not
	// released by the end, and Delayed were held and then released by slow start.
	Marked  int `json:"marked"`
	Held    int `json:"held"`
	Delayed int `json:"delayed"`

	ID identity.ID `json:"id"`
	// Verdict explains its first sweep or step on the ladder, and Step is its last step.
	Verdict string `json:"verdict,omitempty"`
	Step    string `json:"step,omitempty"`
	// Advice explains the first suspicion that was not of a sweep.
	Advice string `json:"advice,omitempty"`
	// Slowed counts the events that had to wait for credit.
	Slowed int `json:"slowed,omitzero"`
	// Observed counts the events that a gate in observe mode would have refused.
	Observed map[string]int `json:"observed,omitempty"`
	// Requests are connections, subscriptions and advertisements.
	RefusedRequests  map[string]int `json:"refused_requests,omitempty"`
	ObservedRequests map[string]int `json:"observed_requests,omitempty"`
	// Why holds the first sentence given for each reason.
	Why map[string]string `json:"why,omitempty"`
}

// OpenTrace opens a file for [Replay], or the folder of a recording as it is at this
// moment. The relay may go on recording.
func OpenTrace(name string) (io.ReadCloser, error) { return recording.Open(name) }

// Replay runs a trace through a relay's admission chain, on the trace's own clock and
// with no network. The trace is a recording or plain JSON Lines, gzipped or not, as
// docs/reference/floodwatch.md describes. A nil policy is the default one. The same trace and policy
// always give the same result.
func Replay(r io.Reader, policy *policies.Policy) (*Replayed, error) { return replay(r, policy, false) }

// ReplayEvents is [Replay] for a plain trace, and also gives the fate of each line.
func ReplayEvents(r io.Reader, policy *policies.Policy) (*Replayed, error) {
	return replay(r, policy, true)
}

func replay(r io.Reader, policy *policies.Policy, fates bool) (*Replayed, error) {
	if policy == nil {
		policy = policies.Default()
	}
	if err := policy.Validate(); err != nil {
		return nil, err
	}
	found, err := recording.Replay(r, policy, fates)
	if err != nil {
		return nil, err
	}
	result := &Replayed{Outcomes: make([]Outcome, len(found.Outcomes)), Warnings: found.Warnings}
	for i, o := range found.Outcomes {
		result.Outcomes[i] = Outcome(o)
	}
	result.Fates = func(yield func(Fate) bool) {
		found.Fates(func(f recording.Fate) bool { return yield(Fate(f)) })
	}
	return result, nil
}
