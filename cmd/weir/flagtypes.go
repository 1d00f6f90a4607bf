package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/units"
)

// A duration is a flag's value that may also be given in days.
type duration time.Duration

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return units.FormatDuration(time.Duration(*d))
}

func (d *duration) Type() string { return "duration" }

func (d *duration) Set(text string) error {
	parsed, err := units.ParseDuration(text)
	*d = duration(parsed)
	return err
}

func timeoutFlag(cmd *cobra.Command, d *duration) {
	*d = duration(30 * time.Second)
	cmd.Flags().Var(d, "timeout", "give up after this long without progress; 0 waits for ever")
}

// bound ends ctx once this process has run for d, unless d is 0.
func (d duration) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if d == 0 {
		return context.WithCancel(ctx)
	}
	return async.Timeout(ctx, time.Duration(d))
}

// explain puts the end of a wait that was bound by d in the user's terms.
func (d duration) explain(err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, client.ErrClosed) {
		return errInterrupted
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	refusal, ok := errors.AsType[*client.Refusal](err)
	if !ok {
		refusal = &client.Refusal{Reason: "unavailable", Message: "the relay does not answer", Temporary: true}
	}
	return fmt.Errorf("%w (gave up after --timeout %s)", refusal, &d)
}

func (d duration) seconds() admin.Seconds { return admin.Seconds(time.Duration(d).Seconds()) }

// A byteSize is a flag's value, such as 64MiB.
type byteSize int

func (b *byteSize) String() string { return units.FormatSize(int64(*b)) }

func (b *byteSize) Type() string { return "size" }

func (b *byteSize) Set(text string) error {
	n, err := units.ParseSize(text)
	*b = byteSize(min(n, math.MaxInt))
	if err == nil && n < 1<<10 {
		return errors.New("that is too little; give a unit, as in 64MiB")
	}
	return err
}

// A timeFlag is a flag's value: a time, a date, or a duration from now.
type timeFlag struct {
	time.Time
	past  bool          // a duration counts back
	fixed bool          // it was given as no duration
	ago   time.Duration // when it was given
}

func (m *timeFlag) String() string { return timestamp(m.Time) }

func (m *timeFlag) Type() string { return "time" }

func (m *timeFlag) Set(text string) error {
	now := time.Now()
	t, fixed, err := units.ParseTime(text, now, m.past)
	m.Time, m.fixed, m.ago = t.UTC(), fixed, now.Sub(t)
	return err
}
