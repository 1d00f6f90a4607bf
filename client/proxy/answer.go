package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/wire"
)

const badInput = "bad-input"

// An answer is the body of every response but a stream.
type answer struct {
	Accepted    int        `json:"accepted"`
	Refused     int        `json:"refused"`
	Unconfirmed int        `json:"unconfirmed"`
	Held        int        `json:"held,omitzero"`          // of the accepted
	HeldBecause []string   `json:"held_because,omitempty"` // each reason once, with who can release them
	Errors      []*failure `json:"errors,omitempty"`       // the first gives the status
}

// A failure is why an event or a request was not taken.
type failure struct {
	Event   int    `json:"event,omitzero"` // its number in the body, from 1
	Line    int    `json:"line,omitzero"`
	Reason  string `json:"reason"`
	Message string `json:"message"`

	status int
	retry  time.Duration
}

func (f *failure) Error() string { return f.Message }

func (f *failure) temporary() bool {
	return f.status == http.StatusTooManyRequests || f.status == http.StatusServiceUnavailable
}

func (f *failure) retrySeconds() int { return int(max(1, (f.retry+time.Second-1)/time.Second)) }

func failf(status int, reason wire.Reason, format string, args ...any) *failure {
	return &failure{Reason: string(reason), Message: fmt.Sprintf(format, args...), status: status}
}

func stopping() *failure {
	return failf(http.StatusServiceUnavailable, wire.Unavailable, "the proxy is stopping; try again once it is back")
}

// during returns a context that also ends with running, and for its cause.
func during(running, parent context.Context) (_ context.Context, end func()) {
	ctx, cancel := context.WithCancelCause(parent)
	unwatch := context.AfterFunc(running, func() { cancel(context.Cause(running)) })
	return ctx, func() { unwatch(); cancel(nil) }
}

// causeOf returns err, or why ctx has ended if err says only that it has.
func causeOf(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// explain puts an error in HTTP's terms. What is not the relay's doing is the caller's.
func explain(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if r, ok := errors.AsType[*client.Refusal](err); ok {
		return &failure{Reason: r.Reason, Message: r.Message, status: statusOf(r), retry: r.RetryAfter()}
	}
	if r, ok := errors.AsType[*wire.Refusal](err); ok {
		f := explain(&client.Refusal{Reason: string(r.Reason), Message: r.Message, Temporary: r.Temporary})
		f.retry = r.Retry()
		return f
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return failf(http.StatusRequestEntityTooLarge, wire.TooLarge, "a body may be %d MiB; split it into several requests", maxBody>>20)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return failf(http.StatusServiceUnavailable, wire.Unavailable, "the relay does not answer; try again later")
	case errors.Is(err, context.Canceled), errors.Is(err, client.ErrClosed):
		return stopping()
	case errors.Is(err, event.ErrTooLarge), errors.Is(err, client.ErrBatchTooLarge):
		return failf(http.StatusRequestEntityTooLarge, wire.TooLarge, "%v", err)
	default:
		return failf(http.StatusBadRequest, badInput, "%v", err)
	}
}

func statusOf(r *client.Refusal) int {
	switch reason := wire.Reason(r.Reason); {
	case reason == wire.Unavailable:
		return http.StatusServiceUnavailable
	case reason == wire.TooLarge:
		return http.StatusRequestEntityTooLarge
	case r.Temporary:
		return http.StatusTooManyRequests
	case reason == wire.Schema, reason == wire.Malformed, reason == wire.Invalid:
		return http.StatusBadRequest
	default:
		return http.StatusForbidden
	}
}

func refuse(w http.ResponseWriter, f *failure) { (&answer{Errors: []*failure{f}}).write(w) }

func (a *answer) write(w http.ResponseWriter) {
	status := http.StatusOK
	if len(a.Errors) > 0 {
		status = a.Errors[0].status
		if a.Errors[0].temporary() {
			w.Header().Set("Retry-After", strconv.Itoa(a.Errors[0].retrySeconds()))
		}
	}
	w.Header().Set("Content-Type", "application/json")
	// These fail only if the caller has gone.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stallTimeout))
	w.WriteHeader(status)
	text, _ := json.Marshal(a, jsontext.AllowInvalidUTF8(true))
	_, _ = w.Write(append(text, '\n'))
}
