package relay

import (
	"context"
	"errors"
	"net"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/session"
)

// Serve serves clients on ln until ctx ends. It then closes ln, gives subscribers
// up to five seconds to read what is queued for them, and returns nil once all its
// goroutines have stopped. A Relay serves only once.
func (r *Relay) Serve(ctx context.Context, ln net.Listener) (err error) {
	if r.started.Swap(true) {
		return errors.New("this relay has already served; make another with New")
	}
	defer r.logLines.Flush()
	defer func() { err = errors.Join(err, r.db.Close()) }()
	defer r.authority.Flush()
	defer r.lists.Flush()
	defer r.types.Flush()
	defer r.models.Flush()
	defer r.retention.Flush()
	defer r.subscriptions.Close()
	ctx, cancel := context.WithCancel(ctx)
	var (
		running sync.WaitGroup
		dnsErr  error
	)
	defer func() { running.Wait(); err = errors.Join(err, dnsErr) }()
	defer r.ports.close()
	defer cancel()
	r.ready.Store(true)
	running.Go(func() { <-ctx.Done(); r.ready.Store(false) })
	running.Go(func() {
		if dnsErr = r.serveDNS(ctx); dnsErr != nil {
			cancel()
		}
	})
	for _, run := range []func(context.Context){
		r.monitor.KeepHistory, r.authority.Run, r.dnsbl.Run, r.lists.Run, r.gossip.Run, r.types.Run, r.reports.Run,
		r.gate.RunReviews, r.reads.Run, r.models.Run, r.retainer.Run, r.values.Run, r.durable.Run, r.groups.Run, r.releaser.Run, r.intake.Run, r.issuance.Run, r.devices.Run, r.recheckListings, r.prune,
	} {
		running.Go(func() { run(ctx) })
	}
	running.Go(func() {
		for t := range r.types.Ended() {
			r.gate.ForgetType(t.Name, t.Since)
		}
	})
	// These outlast the clients, so that every event that was admitted is stored and forwarded.
	linking, unlink := context.WithCancel(context.WithoutCancel(ctx))
	defer unlink()
	sharing, leave := context.WithCancel(context.WithoutCancel(ctx))
	running.Go(func() { defer leave(); r.links.Run(linking, ln.Addr()) })
	running.Go(func() { r.journal.Run(linking) })
	running.Go(func() { r.retention.KeepUnstored(linking) })
	running.Go(func() { r.review.Run(linking) })
	running.Go(func() { r.clusterListener.Run(sharing, ln.Addr().String()) })
	return r.recorder.During(func() error {
		serving, ctx := errgroup.WithContext(ctx)
		r.serveMQTT(ctx, serving)
		local := make(chan *conn.Local)
		serving.Go(func() error { return r.serveWeb(ctx, local) })
		serving.Go(func() error { return r.serveNative(ctx, ln, local) })
		return serving.Wait()
	})
}

func (r *Relay) serveNative(ctx context.Context, ln net.Listener, local <-chan *conn.Local) error {
	return session.Serve(ctx, r.ports.native(ln), session.Setup{
		Authority: r.authority, Issuance: r.issuance, Lists: r.lists, Gate: r.gate, Broker: r.broker, Subscriptions: r.subscriptions, Durable: r.durable, Links: r.links, Calls: r.calls,
		Replies: r.replies, Groups: r.groups, Local: local, Clients: &r.clients, Quota: &r.quota, Recorder: r.recorder, Monitor: r.monitor,
	})
}
