package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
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

// bound ends ctx after d, unless d is 0.
func (d duration) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if d == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, time.Duration(d))
}

// explain puts the end of a wait that was bound by d in the user's terms.
func (d duration) explain(err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, client.ErrClosed) {
		return errInterrupted
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	obstacle, ok := errors.AsType[*client.Refusal](err)
	if !ok {
		obstacle = &client.Refusal{Reason: "unavailable", Message: "the relay does not answer", Temporary: true}
	}
	return fmt.Errorf("%w (gave up after --timeout %s)", obstacle, &d)
}
