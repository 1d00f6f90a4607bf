package relay

import (
	"io"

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
	// Warnings say what the replay could not see, such as gaps in a recording.
	Warnings []string
}

// An Outcome is how one identity fared in a replay. Its maps go by reason code.
type Outcome struct {
	Publisher string `json:"publisher"`
	// Each of Events is either Accepted or Refused.
	Events   int            `json:"events"`
	Accepted int            `json:"accepted"`
	Refused  map[string]int `json:"refused"`
	// FlaggedAt is how many events it had sent at its first floodwatch verdict, enforced
	// or observed. It is nil if there was none.
	FlaggedAt *int `json:"flagged_at"`

	ID identity.ID `json:"id"`
	// Verdict explains its first step on the ladder, and Step is its last.
	Verdict string `json:"verdict,omitempty"`
	Step    string `json:"step,omitempty"`
	// Advice is the first thing that floodwatch found suspicious but did not act on.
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
// docs/replay.md describes. A nil policy is the default one. The same trace and policy
// always give the same result.
func Replay(r io.Reader, policy *policies.Policy) (*Replayed, error) {
	if policy == nil {
		policy = policies.Default()
	}
	if err := policy.Validate(); err != nil {
		return nil, err
	}
	outcomes, warnings, err := recording.Replay(r, policy)
	if err != nil {
		return nil, err
	}
	result := &Replayed{Outcomes: make([]Outcome, len(outcomes)), Warnings: warnings}
	for i, o := range outcomes {
		result.Outcomes[i] = Outcome(o)
	}
	return result, nil
}
