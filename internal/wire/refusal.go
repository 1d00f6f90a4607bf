package wire

import (
	"fmt"
	"time"
)

// A Reason is the stable code of a refusal.
type Reason string

// Reasons for which trying again cannot help.
const (
	Untrusted    Reason = "untrusted"
	Expired      Reason = "expired"
	Revoked      Reason = "revoked"
	Listed       Reason = "listed"
	NotGranted   Reason = "not-granted"
	BlackHole    Reason = "black-hole"
	Schema       Reason = "schema"
	TooLarge     Reason = "too-large"
	BadSignature Reason = "bad-signature"
	Stale        Reason = "stale"
	Replay       Reason = "replay"
	Malformed    Reason = "malformed"
	Invalid      Reason = "invalid"
	// Aborted is for the events of an atomic batch in which another was refused.
	Aborted Reason = "aborted"
	// Handshake is only for the operator, since the peer cannot be told.
	Handshake Reason = "handshake"
)

// Reasons that pass.
const (
	Rate       Reason = "rate"
	Greylisted Reason = "greylisted"
	Sweep      Reason = "sweep"
	// Held refuses nothing. It is in an ack for events that are held, and in a gap that counts them.
	Held         Reason = "held"
	SlowConsumer Reason = "slow-consumer"
	Unavailable  Reason = "unavailable"
)

// Reasons are all that this version has.
var Reasons = []Reason{
	Untrusted, Expired, Revoked, Listed, NotGranted, BlackHole, Schema, TooLarge, BadSignature, Stale, Replay, Malformed, Invalid, Aborted,
	Rate, Greylisted, Sweep, SlowConsumer, Unavailable, Handshake,
}

// A Refusal says no, why, and what to do. Temporary travels with it, so that a
// client handles a reason that is newer than itself.
type Refusal struct {
	Reason    Reason `json:"reason"`
	Message   string `json:"message"`
	Temporary bool   `json:"temporary,omitzero"`
	RetryMS   int64  `json:"retry_ms,omitzero"`
	// Work, in answer to an open enrolment, is what to solve before asking again.
	Work *Work `json:"work,omitzero"`
}

// maxMessage keeps text that a peer chose from bloating acks and logs.
const maxMessage = 600

// Refuse makes a permanent refusal.
func Refuse(reason Reason, format string, args ...any) *Refusal {
	return &Refusal{Reason: reason, Message: fmt.Sprintf("%.*s", maxMessage, fmt.Sprintf(format, args...))}
}

// Defer makes a temporary refusal.
func Defer(reason Reason, retry time.Duration, format string, args ...any) *Refusal {
	r := Refuse(reason, format, args...)
	r.Temporary, r.RetryMS = true, roundUp(retry, time.Millisecond)
	return r
}

func (r *Refusal) Error() string { return string(r.Reason) + ": " + r.Message }

// Retry returns the least time to wait before trying again.
func (r *Refusal) Retry() time.Duration {
	return time.Duration(max(0, min(r.RetryMS, time.Hour.Milliseconds()))) * time.Millisecond
}
