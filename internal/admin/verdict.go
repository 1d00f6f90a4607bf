package admin

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
)

// A Step is a place on the ladder.
type Step string

// The steps, from the lowest.
const (
	Throttled   Step = "throttled"
	Quarantined Step = "quarantined"
	Listed      Step = "listed"
)

// The rules that bring verdicts.
const (
	RuleSweep = "sweep"
	RuleFlood = "flood"
)

// A Verdict is where an identity stands on the ladder, and why.
type Verdict struct {
	ID       identity.ID `json:"id"`
	Name     string      `json:"name"`
	Type     string      `json:"type"`
	Rule     string      `json:"rule"`
	Why      string      `json:"why"` // a clause that names the attributes or the rate
	Step     Step        `json:"step"`
	Observed bool        `json:"observed,omitzero"` // only counted, and not enforced
	Time     time.Time   `json:"time"`
	Until    time.Time   `json:"until"`     // when the step ends
	Forget   time.Time   `json:"forgotten"` // when another verdict is no longer a repeat
	// Evidence of flooding is what `weir verify` checks.
	Evidence jsontext.Value `json:"evidence,omitempty"`
}
