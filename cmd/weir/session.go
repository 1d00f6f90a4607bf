package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

const callTimeout = 10 * time.Second

// A session makes calls to a relay as one home.
type session struct {
	*globals
	home    *home.Home
	id      *identity.Identity
	address string
	timeout duration
}

// withHome makes cmd open this home, and then run.
func withHome(g *globals, cmd *cobra.Command, run func(*home.Home, []string) error) *cobra.Command {
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		h, err := g.openHome()
		if err != nil {
			return err
		}
		return run(h, args)
	}
	return cmd
}

// withSession is withHome for a command that calls the relay.
func withSession(g *globals, cmd *cobra.Command, run func(*session, []string) error) *cobra.Command {
	timeout := callTimeoutFlag(cmd)
	return withHome(g, cmd, func(h *home.Home, args []string) error {
		s, err := newSession(g, h, *timeout)
		if err != nil {
			return err
		}
		return run(s, args)
	})
}

func callTimeoutFlag(cmd *cobra.Command) *duration {
	timeout := duration(callTimeout)
	cmd.Flags().Var(&timeout, "timeout", "give up on the relay after this long; 0 waits for ever")
	return &timeout
}

func newSession(g *globals, h *home.Home, timeout duration) (s *session, err error) {
	s = &session{globals: g, home: h, timeout: timeout}
	if s.address, err = g.relayAddress(h.RelayAddress()); err != nil {
		return nil, err
	}
	s.id, err = h.Identity()
	return s, err
}

// attempt runs do once, on a connection of its own.
func (s *session) attempt(ctx context.Context, do func(context.Context, *adminclient.Conn) error) error {
	conn, err := adminclient.Dial(ctx, s.address, s.home, s.id)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = do(ctx, conn)
	if r, ok := errors.AsType[*wire.Refusal](err); ok && r.Reason == wire.Unavailable {
		s.address = conn.PassOver(s.address)
	}
	return err
}

// exchange runs do on a connection, and again on another after each temporary refusal.
func exchange[Result any](s *session, do func(context.Context, *adminclient.Conn) (Result, error)) (result Result, err error) {
	err = retry(s.timeout, func(ctx context.Context) error {
		return s.attempt(ctx, func(ctx context.Context, conn *adminclient.Conn) error {
			result, err = do(ctx, conn)
			return err
		})
	})
	return result, err
}

// longExchange is for calls that take as long as a list or the store is. The timeout governs only
// the connecting, and a relay that falls silent is still given up on.
func longExchange[Result any](s *session, do func(context.Context, *adminclient.Conn) (Result, error)) (Result, error) {
	return exchange(s, func(ctx context.Context, conn *adminclient.Conn) (Result, error) {
		return do(context.WithoutCancel(ctx), conn)
	})
}

func call[Request, Item any](s *session, method admin.Method[Request, Item], request Request) ([]Item, error) {
	return exchange(s, func(ctx context.Context, conn *adminclient.Conn) ([]Item, error) {
		return adminclient.Do(ctx, conn, method, request)
	})
}

// callTable prints the answer to a call, as printTable does.
func callTable[Request, Item any](s *session, method admin.Method[Request, Item], request Request, heading string, row func(Item) []string) error {
	items, err := call(s, method, request)
	if err != nil {
		return err
	}
	return printTable(s.globals, items, heading, row)
}

// callOne is for the methods that answer with one item.
func callOne[Request, Item any](s *session, method admin.Method[Request, Item], request Request) (Item, error) {
	return exchange(s, func(ctx context.Context, conn *adminclient.Conn) (Item, error) {
		return doOne(ctx, conn, method, request)
	})
}

func doOne[Request, Item any](ctx context.Context, conn *adminclient.Conn, method admin.Method[Request, Item], request Request) (item Item, _ error) {
	items, err := adminclient.Do(ctx, conn, method, request)
	if len(items) == 0 {
		return item, cmp.Or(err, fmt.Errorf("the relay gave an empty answer to %q; check that it runs this version of weir", method))
	}
	return items[0], err
}

// retry repeats an attempt while it meets temporary refusals, until the timeout.
func retry(timeout duration, attempt func(context.Context) error) error {
	ctx, cancel := timeout.bound(context.Background())
	defer cancel()
	last := wire.Defer(wire.Unavailable, 0, "the relay does not answer")
	var reported wire.Reason
	backoff := async.Backoff{First: 100 * time.Millisecond, Max: 2 * time.Second}
	for ctx.Err() == nil {
		err := attempt(ctx)
		refusal, ok := errors.AsType[*wire.Refusal](err)
		if err == nil || isPermanent(err) || !ok && ctx.Err() == nil {
			return err
		}
		if ctx.Err() != nil {
			break // the last whole attempt says more than one that was cut short
		}
		last = refusal
		if reported != refusal.Reason {
			reported = refusal.Reason
			note("waiting: %s", printable(refusal.Error()))
		}
		backoff.Wait(ctx, refusal.Retry())
	}
	return fmt.Errorf("%w (gave up after --timeout %s)", last, &timeout)
}

func isPermanent(err error) bool {
	refusal, ok := errors.AsType[*wire.Refusal](err)
	return ok && !refusal.Temporary
}
