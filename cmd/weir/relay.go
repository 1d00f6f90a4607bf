package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/cmd/weir/serve"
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
serves. Flags can be kept under [serve] in the home's settings.toml. SIGHUP reloads the
policy, --tls-cert, and the peers in the settings; SIGTERM lets subscribers catch up, then exits.`,
		Example: `  weir relay
  weir relay --listen :7460 --public relay.example:7460 --policy hardened
  weir relay --listen :7460 --join relay.example:7460
  weir relay --mqtt :8883 --web :8443 --public relay.example:7460
  weir relay --peer relay.partner.example:7460
  weir relay --nats tls://n1.example:4222,tls://n2.example:4222 --nats-creds weir.creds`,
		PreRunE: flags.prepare,
	}, func(h *home.Home, _ []string) error {
		return runRelay(h, flags, func(string) {})
	})
	flags.register(cmd)
	return cmd
}

// runRelay calls ready with the options by which mosquitto_pub reaches the relay, if it can.
func runRelay(h *home.Home, flags relayFlags, ready func(mosquitto string)) error {
	log := flags.log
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
	cfg := relay.Config{
		Opened: h, NATS: nats, Public: flags.Public, Peers: flags.Peer, Join: flags.Join,
		Policy: policy, Record: record, RecordSize: recordSize, Logger: log,
	}
	defer closePorts(&cfg)
	if err := flags.openPorts(&cfg); err != nil {
		return err
	}
	r, leaveRoot, err := newRelay(cfg, flags.Policy)
	if err != nil {
		return err
	}
	defer r.Close()
	release, err := h.MarkRunning()
	if err != nil {
		return err
	}
	defer release()
	ports, err := serve.Listen(flags.Listen, flags.HTTP)
	if err != nil {
		return err
	}
	where := ports.Clients.Addr().String() + describePorts(cfg)
	if ports.HTTP != nil {
		where += ", metrics on http://" + ports.HTTP.Addr().String() + "/metrics"
	}
	if flags.DNS != serve.Off {
		switch zones, err := r.ListenDNS(cmp.Or(flags.DNS, defaultDNS)); {
		case err == nil:
			where += ", DNS on " + zones.String()
		case flags.DNS == "": // so that a second relay on one machine needs no --dns
			log.Warn("this relay serves no blacklist zones; choose another --dns, or --dns off", "error", err)
		default:
			return fmt.Errorf("%w; choose another --dns, or --dns off", err)
		}
	}
	if err := leaveRoot(); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(untilSignal())
	run := running{h, log, home.Run{Address: dialable(ports.Clients.Addr().(*net.TCPAddr)), Public: flags.Public, Cluster: nats.URL != ""}}
	run.adopt(policy)

	warnOfRoot(h, log, ports.Clients.Addr(), flags.Public)
	caPath := run.offerCA(cfg)
	ports.Start(ctx, group, r)
	note("ready: relay %s listens on %s", r.ID(), where)
	ready(mosquittoOptions(cfg, caPath))
	for {
		select {
		case <-flags.hangups:
			if flags.peersFromHome {
				run.reloadPeers(r)
			}
			run.reloadCertificate(r, cfg.TLSCert)
			run.reload(r, flags.Policy)
		case <-ctx.Done():
			log.Info("draining")
			return group.Wait()
		}
	}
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
	run.Policy = string(policy.TOML())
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

// offerCA returns the file in which it has left the relay's own CA, or "".
func (run *running) offerCA(cfg relay.Config) string {
	if cfg.TLSCert != "" || cfg.MQTT == nil && cfg.Web == nil {
		return ""
	}
	path, err := saveCA(run.home)
	if err != nil {
		run.log.Warn("cannot leave the CA in the home; get it with `weir trust export --tls`", "error", err)
		return ""
	}
	note("The CA for devices and browsers to trust is in %s", path)
	return path
}

func (run *running) reloadCertificate(r *relay.Relay, source string) {
	if err := r.ReloadCertificate(); err != nil {
		run.log.Error("reload failed; the last good TLS certificate stays in use", "error", err)
	} else if source != "" {
		run.log.Info("reloaded the TLS certificate", "file", source)
	}
}

func (run *running) reloadPeers(r *relay.Relay) {
	h, err := run.home.Reopen()
	if err != nil {
		run.log.Error("cannot read the home's settings; the peers stay as they are", "error", err)
		return
	}
	r.SetPeers(h.Settings().Serve.Peer)
}

// dialable turns "every address" into loopback.
func dialable(addr *net.TCPAddr) string {
	if addr.IP.IsUnspecified() {
		return fmt.Sprintf("127.0.0.1:%d", addr.Port)
	}
	return addr.String()
}
