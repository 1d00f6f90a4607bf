package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/chore"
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

// calling makes cmd one that calls the relay, by way of run.
func calling(g *globals, cmd *cobra.Command, run func(*session, []string) error) *cobra.Command {
	timeout := duration(callTimeout)
	cmd.Flags().Var(&timeout, "timeout", "give up on the relay after this long; 0 waits for ever")
	cmd.Args = checkArgs
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		h, err := g.openHome()
		if err != nil {
			return err
		}
		s, err := newSession(g, h, timeout)
		if err != nil {
			return err
		}
		return run(s, args)
	}
	return cmd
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
	return do(ctx, conn)
}

func (s *session) connected(do func(context.Context, *adminclient.Conn) error) error {
	return persist(s.timeout, func(ctx context.Context) error { return s.attempt(ctx, do) })
}

// atLength is for calls that take as long as a list or the store is. The timeout then governs only
// the connecting, and a relay that falls silent is still given up on.
func (s *session) atLength(do func(context.Context, *adminclient.Conn) error) error {
	return s.connected(func(ctx context.Context, conn *adminclient.Conn) error { return do(context.WithoutCancel(ctx), conn) })
}

func call[Request, Item any](s *session, method admin.Method[Request, Item], request Request) (items []Item, err error) {
	err = s.connected(func(ctx context.Context, conn *adminclient.Conn) error {
		items, err = adminclient.Do(ctx, conn, method, request)
		return err
	})
	return items, err
}

// callOne is for the methods that answer with one item.
func callOne[Request, Item any](s *session, method admin.Method[Request, Item], request Request) (item Item, _ error) {
	items, err := call(s, method, request)
	if err != nil {
		return item, err
	}
	if len(items) == 0 {
		return item, fmt.Errorf("the relay gave an empty answer to %q; check that it runs this version of weir", method)
	}
	return items[0], nil
}

// persist repeats an attempt while it meets temporary refusals, until the timeout.
func persist(timeout duration, attempt func(context.Context) error) error {
	ctx, cancel := timeout.bound(context.Background())
	defer cancel()
	last := wire.Defer(wire.Unavailable, 0, "the relay does not answer")
	var told wire.Reason
	backoff := chore.Backoff{First: 100 * time.Millisecond, Max: 2 * time.Second}
	for ctx.Err() == nil {
		err := attempt(ctx)
		refusal, ok := errors.AsType[*wire.Refusal](err)
		if err == nil || refusedForGood(err) || !ok && ctx.Err() == nil {
			return err
		}
		if ctx.Err() != nil {
			break // the last whole attempt says more than one that was cut short
		}
		last = refusal
		if told != refusal.Reason {
			told = refusal.Reason
			note("waiting: %s", printable(refusal.Error()))
		}
		backoff.Wait(ctx, refusal.Retry())
	}
	return fmt.Errorf("%w (gave up after --timeout %s)", last, &timeout)
}

func refusedForGood(err error) bool {
	refusal, ok := errors.AsType[*wire.Refusal](err)
	return ok && !refusal.Temporary
}
