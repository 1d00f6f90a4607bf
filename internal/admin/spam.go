package admin

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
)

// The calls about suspect events. Any subscriber may report; the rest need the admin role.
const (
	SpamList    Method[None, SpamCase]          = "spam.list"
	SpamShow    Method[SpamQuery, HeldEvent]    = "spam.show"
	SpamRelease Method[SpamQuery, SpamDecision] = "spam.release"
	SpamConfirm Method[SpamQuery, SpamDecision] = "spam.confirm"
	SpamReport  Method[SpamComplaint, None]     = "spam.report"
)

// A SpamCase is what awaits a decision about one publisher on one type.
type SpamCase struct {
	Publisher identity.ID `json:"publisher"`
	Name      string      `json:"name"`
	Type      string      `json:"type"`
	Marked    int64       `json:"marked"`
	Held      int64       `json:"held"`
	Reports   int         `json:"reports"` // sponsors whose subscribers have reported it
	Why       string      `json:"why"`     // a clause; it may quote the publisher's text

	Stranger bool      `json:"stranger"`
	Sponsor  string    `json:"sponsor"`
	Since    time.Time `json:"since"`
	// Delayed is how many of the held events slow start will release by itself.
	Delayed int64 `json:"delayed,omitzero"`
	// Expires is when the oldest held event is discarded, if nobody decides.
	Expires time.Time `json:"expires,omitzero"`
	// Sample is a recent suspect event, unless that is large.
	Sample jsontext.Value `json:"sample,omitzero"`
}

// A SpamTotal sums up some cases.
type SpamTotal struct {
	Cases    int   `json:"cases"`
	Held     int64 `json:"held"`
	Marked   int64 `json:"marked"`
	Reported int   `json:"reported"` // cases that have any report
}

// TotalOf sums up some cases.
func TotalOf(cases []SpamCase) (t SpamTotal) {
	for _, c := range cases {
		t.Cases++
		t.Held += c.Held
		t.Marked += c.Marked
		t.Reported += min(c.Reports, 1)
	}
	return t
}

// A SpamQuery names the cases of a publisher, or of all who came by an invite.
type SpamQuery struct {
	Target string `json:"target"`
	Type   string `json:"type,omitempty"` // with those below it; "" means every type
	// Most bounds the events that [SpamShow] gives, oldest first. 0 means all.
	Most int `json:"most,omitzero"`
}

// A HeldEvent is one event that is held.
type HeldEvent struct {
	Type      string         `json:"type"`
	Publisher identity.ID    `json:"publisher"`
	Name      string         `json:"name"`
	Time      time.Time      `json:"time"`
	Event     jsontext.Value `json:"event"`
	Payload   []byte         `json:"payload,omitempty"`
	Suspect   string         `json:"suspect"`
}

// A SpamDecision is what a release or a confirmation did to one case.
type SpamDecision struct {
	Publisher identity.ID `json:"publisher"`
	Name      string      `json:"name"`
	Type      string      `json:"type"`
	Events    int64       `json:"events"`           // released, or discarded
	Verdict   *Verdict    `json:"verdict,omitzero"` // after a confirmation
}

// A SpamComplaint reports one event.
type SpamComplaint struct {
	// Proof is the member of that name in the event's signed line.
	Proof string `json:"proof"`
}
