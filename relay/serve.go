package relay

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/weir-relay/weir/relay/internal/session"
)

// Serve serves clients on ln until ctx ends. It then closes ln, gives subscribers
// up to five seconds to read what is queued for them, and returns nil once all its
// goroutines have stopped. A Relay serves only once.
func (r *Relay) Serve(ctx context.Context, ln net.Listener) (err error) {
	if r.started.Swap(true) {
		return errors.New("this relay has already served; make another with New")
	}
	defer func() { err = errors.Join(err, r.db.Close()) }()
	defer r.authority.Flush()
	defer r.desk.Flush()
	defer r.catalog.Flush()
	defer r.models.Flush()
	defer r.subscriptions.Close()
	ctx, cancel := context.WithCancel(ctx)
	var (
		chores sync.WaitGroup
		dnsErr error
	)
	defer func() { chores.Wait(); err = errors.Join(err, dnsErr) }()
	defer cancel()
	r.ready.Store(true)
	chores.Go(func() { <-ctx.Done(); r.ready.Store(false) })
	chores.Go(func() { r.lists.Run(ctx) })
	chores.Go(func() {
		if dnsErr = r.serveDNS(ctx); dnsErr != nil {
			cancel()
		}
	})
	chores.Go(func() { r.desk.Run(ctx) })
	chores.Go(func() { r.models.Run(ctx) })
	chores.Go(func() { r.monitor.KeepHistory(ctx) })
	chores.Go(func() { r.recheckListings(ctx) })
	chores.Go(func() { r.gate.RunReviews(ctx) })
	chores.Go(func() { r.sweep(ctx) })
	chores.Go(func() { r.authority.Run(ctx) })
	chores.Go(func() { r.defence.Run(ctx) })
	chores.Go(func() { r.catalog.Run(ctx) })
	chores.Go(func() {
		for t := range r.catalog.Ended() {
			r.gate.ForgetType(t.Name, t.Since)
		}
	})
	chores.Go(func() { r.journal.Serve(ctx) })
	// These outlast the clients, so that every event that was admitted is stored and forwarded.
	linking, unlink := context.WithCancel(context.WithoutCancel(ctx))
	defer unlink()
	sharing, leave := context.WithCancel(context.WithoutCancel(ctx))
	chores.Go(func() { defer leave(); r.links.Run(linking) })
	chores.Go(func() { r.journal.Run(linking) })
	chores.Go(func() { r.listener.Run(sharing, ln.Addr().String()) })
	return r.recorder.During(func() error {
		return session.Serve(ctx, ln, session.Setup{
			Authority: r.authority, Lists: r.desk, Gate: r.gate, Broker: r.broker, Subscriptions: r.subscriptions, Journal: r.journal, Links: r.links, Calls: r.calls,
			Clients: &r.clients, Quota: &r.quota, Recorder: r.recorder, Monitor: r.monitor,
		})
	})
}
