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

const (
	off        = "off"
	defaultDNS = "127.0.0.1:7453"
)

type relayFlags struct {
	home.Serve
	verbose bool
}

func (r *relayFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&r.Listen, "listen", "", "`HOST:PORT` for clients (default 127.0.0.1:7460)")
	f.StringVar(&r.HTTP, "http", "", "`HOST:PORT` for the console, /metrics, /healthz and /readyz, or off (default 127.0.0.1:7461)")
	f.StringVar(&r.DNS, "dns", "", "`HOST:PORT` for blacklist zones, or off (default "+defaultDNS+", if it is free)")
	f.StringVar(&r.Public, "public", "", "the `HOST:PORT` that others dial, which goes in their tokens and homes")
	f.StringVar(&r.Policy, "policy", "", "a policy `FILE`, or the preset default, observe or hardened")
	f.StringSliceVar(&r.Peer, "peer", nil, "the `HOST:PORT` of a relay to link to; may be repeated")
	f.StringVar(&r.Record, "record", "", "keep the latest traffic in `DIR`, for weir policy replay")
	f.StringVar(&r.RecordSize, "record-size", "", "the most to keep there, as a `SIZE` (default 1GiB)")
	registerNATS(cmd, &r.Serve)
	f.BoolVarP(&r.verbose, "verbose", "v", false, "also log each connection")
}

// check runs before anything is made or asked for.
func (r *relayFlags) check(*cobra.Command, []string) (err error) {
	for _, f := range []struct {
		name, address string
		mayBeOff      bool
	}{{"--listen", r.Listen, false}, {"--public", r.Public, false}, {"--http", r.HTTP, true}, {"--dns", r.DNS, true}} {
		if f.address != "" && (f.address != off || !f.mayBeOff) {
			err = cmp.Or(err, checkAddress(f.name, f.address))
		}
	}
	for _, address := range r.Peer {
		err = cmp.Or(err, checkAddress("--peer", address))
	}
	return err
}

// complete fills in what the command line left out, from the home and the defaults.
func (r *relayFlags) complete(h *home.Home) {
	kept := h.Settings().Serve
	r.Listen = cmp.Or(r.Listen, kept.Listen, home.DefaultAddress)
	r.HTTP = cmp.Or(r.HTTP, kept.HTTP, "127.0.0.1:7461")
	r.DNS = cmp.Or(r.DNS, kept.DNS)
	r.Public = cmp.Or(r.Public, kept.Public)
	r.Policy = cmp.Or(r.Policy, keptPolicy(h))
	if len(r.Peer) == 0 {
		r.Peer = kept.Peer
	}
}

func relayCommand(g *globals) *cobra.Command {
	var flags relayFlags
	cmd := &cobra.Command{
		Use:   "relay",
		Short: "Run a relay",
		Long: `Run a relay. It prints a line that starts with "ready" on standard error once it
serves. SIGHUP reloads the policy; SIGTERM lets subscribers catch up, then exits.
Flags can be kept under [serve] in the home's settings.toml.`,
		Example: `  weir relay
  weir relay --listen :7460 --public relay.example:7460 --policy hardened
  weir relay --peer relay.partner.example:7460
  weir relay --nats tls://n1.example:4222,tls://n2.example:4222 --nats-creds weir.creds`,
		Args:    checkArgs,
		PreRunE: flags.check,
		RunE: func(*cobra.Command, []string) error {
			h, err := g.openHome()
			if err != nil {
				return err
			}
			return runRelay(g, h, flags, func() {})
		},
	}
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
