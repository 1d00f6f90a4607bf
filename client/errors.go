package client

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir-relay/weir/internal/textfile"
	"github.com/weir-relay/weir/internal/wire"
)

// A Refusal is a no from the relay, or from this package's own checks. With
// [errors.Is] it matches the Err variable of its reason.
type Refusal struct {
	Reason    string // a stable code, such as "not-granted"
	Message   string // the cause and the next step
	Temporary bool   // the client keeps trying by itself

	retry time.Duration
}

func (r *Refusal) Error() string {
	if r.Message == "" {
		return r.Reason
	}
	return r.Reason + ": " + r.Message
}

// RetryAfter returns the least wait that the relay asked for, or 0.
func (r *Refusal) RetryAfter() time.Duration { return r.retry }

// Is reports whether target is a refusal for the same reason.
func (r *Refusal) Is(target error) bool {
	other, ok := target.(*Refusal)
	return ok && other.Reason == r.Reason
}

func (r *Refusal) held() bool { return r.Reason == string(wire.Held) }

// Refusals, by reason. docs/reference/admission.md says what causes each.
var (
	ErrUntrusted    = reason(wire.Untrusted)
	ErrExpired      = reason(wire.Expired)
	ErrRevoked      = reason(wire.Revoked)
	ErrListed       = reason(wire.Listed)
	ErrNotGranted   = reason(wire.NotGranted)
	ErrBlackHole    = reason(wire.BlackHole)
	ErrSchema       = reason(wire.Schema)
	ErrTooLarge     = reason(wire.TooLarge)
	ErrBadSignature = reason(wire.BadSignature)
	ErrStale        = reason(wire.Stale)
	ErrReplay       = reason(wire.Replay)
	ErrMalformed    = reason(wire.Malformed)
	ErrRate         = reason(wire.Rate)
	ErrGreylisted   = reason(wire.Greylisted)
	ErrSweep        = reason(wire.Sweep)
	ErrSlowConsumer = reason(wire.SlowConsumer)
	ErrUnavailable  = reason(wire.Unavailable)
)

// ErrHeld is the cause of a [*Gap] that is no loss: it counts suspect events which the subscription
// does not take. See [Spam].
var ErrHeld = reason(wire.Held)

var (
	// ErrClosed is the error of using a closed client or subscription, and of an
	// event that was never sent because its client was closed.
	ErrClosed = errors.New("closed")
	// ErrOutcomeUnknown is wrapped by the error of an event that was sent but never
	// acknowledged. It may have been delivered, so sending it again may repeat it.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrGap matches any [*Gap].
	ErrGap = errors.New("gap")
)

// A Gap says that a subscription has missed events here. The subscription goes on.
// If it matches [ErrHeld], they were withheld as suspect, and nothing has failed.
type Gap struct {
	Events int // how many, or 0 if that is not known
	Cause  error
	// Delayed says that nothing is lost so far: a log is out of the relay's reach, and its
	// events follow once it is back, in this run or a later one of the same name.
	Delayed bool
}

func (g *Gap) Error() string {
	if r, ok := errors.AsType[*Refusal](g.Cause); ok && r.held() {
		return fmt.Sprintf("held: %s withheld (%s)", g.subject(), r.Message)
	}
	if g.Delayed {
		return fmt.Sprintf("gap: any events in a log that is out of reach are missing until it is back (%v)", g.Cause)
	}
	if g.Events == 0 {
		return fmt.Sprintf("gap: events may have been missed (%v)", g.Cause)
	}
	return fmt.Sprintf("gap: %s missed (%v)", g.subject(), g.Cause)
}

func (g *Gap) subject() string {
	switch g.Events {
	case 0:
		return "events were"
	case 1:
		return "1 event was"
	default:
		return fmt.Sprintf("%d events were", g.Events)
	}
}

// Unwrap returns [ErrGap] and the cause.
func (g *Gap) Unwrap() []error { return []error{ErrGap, g.Cause} }

func reason(r wire.Reason) error { return &Refusal{Reason: string(r)} }

// refusalOf takes over a refusal, whose text a hostile relay may have written.
func refusalOf(r *wire.Refusal) *Refusal {
	return &Refusal{printable(string(r.Reason), 40), printable(r.Message, 1000), r.Temporary, r.Retry()}
}

func printable(text string, most int) string {
	return textfile.Printable(fmt.Sprintf("%.*s", most, text))
}

func refuse(r wire.Reason, format string, args ...any) *Refusal {
	return refusalOf(wire.Refuse(r, format, args...))
}
