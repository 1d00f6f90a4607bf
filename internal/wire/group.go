package wire

import (
	"encoding/binary"
	"regexp"
	"strings"
	"time"

	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/pla"
)

// The frames of worker groups. A client sends them only to a relay whose welcome has Groups.
const (
	KindJoin     Kind = 30 // to the relay: Join
	KindProgress Kind = 31 // to the relay: Progress
	KindJob      Kind = 32 // to the client: Job
	KindNews     Kind = 33 // to the client: News
)

// The defaults and limits of groups.
const (
	DefaultAttempts = 5
	MaxAttempts     = 1000
	DefaultLease    = 30 * time.Second
	MinLease        = 100 * time.Millisecond
	MaxLease        = 24 * time.Hour
	// MaxInFlight bounds the jobs that one member holds.
	MaxInFlight = 256
	// MaxMembers bounds the other identities that a group's owner names.
	MaxMembers = 256
	// MaxOutcomes bounds those of one [Progress].
	MaxOutcomes = 512
	// MaxWhy is how many characters of a failure's text are kept.
	MaxWhy = 200

	maxPartyName = 1024
)

// RetryWait returns how long a job waits after one of its attempts has failed. The first is 1.
func RetryWait(attempt int) time.Duration {
	return min(125*time.Millisecond<<min(max(attempt, 1), 16), MaxRetryWait)
}

// MaxRetryWait is the longest [RetryWait].
const MaxRetryWait = 30 * time.Second

// A Join makes a stored subscription a member of a group. It takes the place of the first [Fetch].
type Join struct {
	Subject pla.StreamID `json:"subject,omitzero"`
	Name    string       `json:"name"` // NAME, or OWNER/NAME
	LeaseMS int64        `json:"lease_ms,omitzero"`

	// These say where a new group starts.
	SinceMS int64 `json:"since_ms,omitzero"`
	Start   int64 `json:"start,string,omitzero"`

	// These change the group, if they are present and its owner sends them.
	Attempts int      `json:"attempts,omitzero"`
	Members  []string `json:"members,omitzero"`
}

var groupName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$`)

// SplitGroupName reads NAME or OWNER/NAME.
func SplitGroupName(text string) (owner, name string, _ *Refusal) {
	cut := strings.LastIndexByte(text, '/')
	owner, name = text[:max(0, cut)], text[cut+1:]
	if cut == 0 || len(owner) > maxPartyName || !groupName.MatchString(name) {
		return "", "", Refuse(Invalid, "%.60q cannot name a group; use up to 100 letters, digits, _, - and dots, after OWNER/ if it is another identity's", text)
	}
	return owner, name, nil
}

// Check refuses a join that asks for what no group has.
func (j *Join) Check() *Refusal {
	switch {
	case j.Attempts < 0 || j.Attempts > MaxAttempts:
		return Refuse(Invalid, "a job cannot have %d attempts; give it 1 to %d", j.Attempts, MaxAttempts)
	case j.LeaseMS != 0 && (j.LeaseMS < MinLease.Milliseconds() || j.LeaseMS > MaxLease.Milliseconds()):
		return Refuse(Invalid, "a lease cannot last %d ms; make it between 100ms and 24h", j.LeaseMS)
	case len(j.Members) > MaxMembers:
		return Refuse(TooLarge, "a group's owner may name %d members; let workers share an identity", MaxMembers)
	}
	for _, member := range j.Members {
		if member == "" || len(member) > maxPartyName {
			return Refuse(Invalid, "%.60q cannot be a member; give an identity's name or id, as `weir ids` shows it", member)
		}
	}
	_, _, r := SplitGroupName(j.Name)
	return r
}

// Progress is what a member tells its group. Its numbers are totals for the round.
type Progress struct {
	Subject pla.StreamID `json:"subject,omitzero"`
	Round   uint64       `json:"round"`
	// Serial rises with each frame that has outcomes.
	Serial   uint64    `json:"serial,omitzero"`
	Outcomes []Outcome `json:"outcomes,omitempty"`
	Want     uint64    `json:"want,omitzero"` // jobs
	Seen     uint64    `json:"seen,omitzero"` // the number of the last gap that it has reported
}

// An Outcome is what a member has made of a job so far.
type Outcome struct {
	Job eventset.ID `json:"job"`
	Is  JobState    `json:"is"`
	Why string      `json:"why,omitempty"` // it failed
}

// A JobState is that of an [Outcome].
type JobState string

// The states.
const (
	JobDone     JobState = "done"
	JobFailed   JobState = "failed"
	JobRunning  JobState = "running"  // extends the lease
	JobReleased JobState = "released" // uses up no attempt
)

// News is what a group tells a member, but for jobs.
type News struct {
	Subject pla.StreamID `json:"subject,omitzero"`
	// Round says that the member has joined, or joined again, and that the group knows nothing that it said before.
	Round uint64        `json:"round,omitzero"`
	Lost  []eventset.ID `json:"lost,omitempty"` // jobs that it no longer holds
	// Saved is the serial up to which its outcomes are on disk.
	Saved    uint64    `json:"saved,omitzero"`
	Gap      *GroupGap `json:"gap,omitzero"`
	CaughtUp bool      `json:"caught_up,omitzero"`
	// Refusal ends the round. If it is temporary, another follows unasked.
	Refusal *Refusal `json:"refusal,omitzero"`
}

// A GroupGap is kept until a member has seen it.
type GroupGap struct {
	Number uint64  `json:"number"`
	Events int     `json:"events"`
	Cause  Refusal `json:"cause"`
}

// A Job is the body of a job frame: a packet with one event.
type Job struct {
	Subject pla.StreamID `json:"-"`
	Mark    Mark         `json:"mark,omitzero"`
	Attempt int          `json:"attempt"`
	Packet  []byte       `json:"packet"`
}

// Append appends the frame.
func (j *Job) Append(dst []byte) []byte {
	return AppendFrame(dst, KindJob, j.Subject[:], binary.BigEndian.AppendUint16([]byte{byte(j.Mark)}, uint16(j.Attempt)), j.Packet)
}

// ParseJob reads the body of a job frame, which the result shares.
func ParseJob(body []byte) (Job, error) {
	if len(body) < 19 {
		return Job{}, Unexpected(KindJob)
	}
	return Job{pla.StreamID(body), Mark(body[16]), int(binary.BigEndian.Uint16(body[17:])), body[19:]}, nil
}
