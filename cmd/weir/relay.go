package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
)

func relayCommand(g *globals) *cobra.Command {
	var flags relayFlags
	cmd := withHome(g, &cobra.Command{
		Use:   "relay",
		Short: "Run a relay",
		Long: `Run a relay. It prints a line that starts with "ready" on standard error once it
serves. SIGHUP reloads the policy; SIGTERM lets subscribers catch up, then exits.
Flags can be kept under [serve] in the home's settings.toml.`,
		Example: `  weir relay
  weir relay --listen :7460 --public relay.example:7460 --policy hardened
  weir relay --peer relay.partner.example:7460
  weir relay --nats tls://n1.example:4222,tls://n2.example:4222 --nats-creds weir.creds`,
		PreRunE: flags.check,
	}, func(h *home.Home, _ []string) error {
		return runRelay(g, h, flags, func() {})
	})
	flags.register(cmd)
	return cmd
}

func runRelay(g *globals, h *home.Home, flags relayFlags, ready func()) error {
	flags.complete(h)
	policy, err := loadPolicy(flags.Policy)
	if err != nil {
		return err
	}
	record, recordSize, err := recording(h, flags.Serve)
	if err != nil {
		return err
	}
	nats, err := cluster(h, flags.Serve)
	if err != nil {
		return err
	}
	log := newLogger(g.json, flags.verbose)
	r, err := relay.New(relay.Config{
		Home: h.Dir(), Unlock: relay.Unlock{AgeIdentity: g.ageIdentity, Passphrase: h.Passphrase},
		NATS: nats, Public: flags.Public, Peers: flags.Peer, Policy: policy, Record: record, RecordSize: recordSize, Logger: log,
	})
	if err != nil {
		return err
	}
	defer r.Close()
	release, err := h.MarkRunning()
	if err != nil {
		return err
	}
	defer release()
	ln, err := net.Listen("tcp", flags.Listen)
	if err != nil {
		return fmt.Errorf("%w; if another relay runs there, stop it or choose another --listen", err)
	}
	defer ln.Close()
	where := ln.Addr().String()
	zones, err := listenDNS(r, flags.DNS, log)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(untilSignal())
	if flags.HTTP != off {
		web, err := net.Listen("tcp", flags.HTTP)
		if err != nil {
			return fmt.Errorf("%w; choose another --http, or --http off", err)
		}
		r.EnableConsole(web.Addr().(*net.TCPAddr))
		where += ", metrics on http://" + web.Addr().String() + "/metrics"
		group.Go(func() error { return serveHTTP(ctx, web, r.Handler()) })
	}
	if zones != nil {
		where += ", DNS on " + zones.String()
	}
	run := running{h, log, home.Run{Address: dialable(ln.Addr().(*net.TCPAddr)), Public: flags.Public}}
	run.adopt(policy)
	defer run.record("")

	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	group.Go(func() error { return r.Serve(ctx, ln) })
	note("ready: relay %s listens on %s", r.ID(), where)
	ready()
	for {
		select {
		case <-hangups:
			run.reload(r, flags.Policy)
		case <-ctx.Done():
			log.Info("draining")
			return group.Wait()
		}
	}
}

// listenDNS goes without the default address if that is taken, so that a second relay on
// one machine needs no --dns. An address that was asked for must open.
func listenDNS(r *relay.Relay, asked string, log *slog.Logger) (addr net.Addr, err error) {
	if asked != off {
		addr, err = r.ListenDNS(cmp.Or(asked, defaultDNS))
	}
	switch {
	case err == nil:
	case asked == "":
		log.Warn("this relay serves no blacklist zones; choose another --dns, or --dns off", "error", err)
	default:
		return nil, fmt.Errorf("%w; choose another --dns, or --dns off", err)
	}
	return addr, nil
}

// running is what a relay's process tells the other commands of its home.
type running struct {
	home *home.Home
	log  *slog.Logger
	home.Run
}

func (run *running) adopt(policy *policies.Policy) {
	for _, warning := range policy.Warnings() {
		run.log.Warn(warning)
	}
	run.record(string(policy.TOML()))
}

func (run *running) record(policy string) {
	run.Policy = policy
	if err := run.home.RecordRun(run.Run); err != nil {
		run.log.Warn("other commands in this home will need --relay and --policy", "error", err)
	}
}

func (run *running) reload(r *relay.Relay, source string) {
	policy, err := policies.Load(source)
	if err == nil {
		err = r.SetPolicy(policy)
	}
	if err != nil {
		run.log.Error("reload failed; the last good policy stays in force", "error", err)
		return
	}
	run.adopt(policy)
	run.log.Info("reloaded the policy", "policy", source)
}

// dialable turns "every address" into loopback.
func dialable(addr *net.TCPAddr) string {
	if addr.IP.IsUnspecified() {
		return fmt.Sprintf("127.0.0.1:%d", addr.Port)
	}
	return addr.String()
}

func newLogger(asJSON, verbose bool) *slog.Logger {
	options := &slog.HandlerOptions{Level: slog.LevelInfo}
	if verbose {
		options.Level = slog.LevelDebug
	}
	if asJSON {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

func serveHTTP(ctx context.Context, ln net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(ln); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
