package main

import (
	"cmp"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/cmd/weir/serve"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/units"
	"github.com/weir-relay/weir/relay"
)

const defaultDNS = "127.0.0.1:7453"

type relayFlags struct {
	home.Serve
	verbose       bool
	peersFromHome bool

	hangups chan os.Signal
	log     *slog.Logger
}

func (r *relayFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&r.Listen, "listen", "", "`HOST:PORT` for clients (default 127.0.0.1:7460)")
	f.StringVar(&r.HTTP, "http", "", "`HOST:PORT` for the console, /metrics, /healthz and /readyz, or off (default 127.0.0.1:7461)")
	f.StringVar(&r.DNS, "dns", "", "`HOST:PORT` for blacklist zones, or off (default "+defaultDNS+", if it is free)")
	f.StringVar(&r.Public, "public", "", "the `HOST:PORT` that others dial, which goes in their tokens and homes, and to the mesh")
	f.StringVar(&r.Policy, "policy", "", "a policy `FILE`, or the preset default, observe or hardened")
	f.StringSliceVar(&r.Peer, "peer", nil, "the `HOST:PORT` of a relay to link to; may be repeated")
	f.StringSliceVar(&r.Join, "join", nil, "the `HOST:PORT` of a relay through which to find a mesh and choose links; may be repeated")
	f.StringVar(&r.Record, "record", "", "keep the latest traffic in `DIR`, for weir policy replay")
	f.StringVar(&r.RecordSize, "record-size", "", "the most that --record keeps, as a `SIZE` (default 1GiB)")
	f.StringVar(&r.NATS, "nats", "", "keep the store on the NATS cluster at `URL`, or several with commas, and share it with other processes ($WEIR_NATS)")
	f.StringVar(&r.NATSCreds, "nats-creds", "", "a NATS user's credentials `FILE` ($NATS_CREDS)")
	f.StringVar(&r.NATSNKey, "nats-nkey", "", "a `FILE` with a NATS user's NKey seed ($NATS_NKEY)")
	f.StringVar(&r.NATSCA, "nats-ca", "", "a PEM `FILE` of the roots to trust for NATS ($NATS_CA)")
	f.StringVar(&r.NATSCert, "nats-cert", "", "a client certificate `FILE` for NATS ($NATS_CERT)")
	f.StringVar(&r.NATSKey, "nats-key", "", "the key `FILE` for --nats-cert ($NATS_KEY)")
	f.IntVar(&r.NATSReplicas, "nats-replicas", 0, "keep `N` copies of each stream (default unchanged; at first 3, or 1 on a lone server)")
	r.registerPorts(cmd)
	f.BoolVarP(&r.verbose, "verbose", "v", false, "also log each connection")
}

// prepare runs before anything is made or asked for. A SIGHUP from then on waits until the relay serves.
func (r *relayFlags) prepare(cmd *cobra.Command, _ []string) (err error) {
	r.hangups = make(chan os.Signal, 1)
	signal.Notify(r.hangups, syscall.SIGHUP)
	level := slog.LevelInfo
	if r.verbose {
		level = slog.LevelDebug
	}
	asJSON, _ := cmd.Flags().GetBool("json") // fails only on an unknown flag
	r.log = stderr.detach(asJSON, level)
	for _, f := range []struct {
		name, address string
		mayBeOff      bool
	}{{"--listen", r.Listen, false}, {"--public", r.Public, false}, {"--http", r.HTTP, true}, {"--dns", r.DNS, true}} {
		if f.address != "" && (f.address != serve.Off || !f.mayBeOff) {
			err = cmp.Or(err, checkAddress(f.name, f.address))
		}
	}
	for _, address := range r.Peer {
		err = cmp.Or(err, checkAddress("--peer", address))
	}
	for _, address := range r.Join {
		err = cmp.Or(err, checkAddress("--join", address))
	}
	return cmp.Or(err, r.checkPorts())
}

// complete fills in what the command line left out, from the home and the defaults.
func (r *relayFlags) complete(h *home.Home) {
	kept := h.Settings().Serve
	r.Listen = cmp.Or(r.Listen, kept.Listen, home.DefaultAddress)
	r.HTTP = cmp.Or(r.HTTP, kept.HTTP, "127.0.0.1:7461")
	r.DNS = cmp.Or(r.DNS, kept.DNS)
	r.Public = cmp.Or(r.Public, kept.Public)
	r.Policy = cmp.Or(r.Policy, keptPolicy(h))
	r.peersFromHome = len(r.Peer) == 0
	if r.peersFromHome {
		r.Peer = kept.Peer
	}
	switch {
	case len(r.Join) > 0:
	case r.peersFromHome:
		r.Join = kept.Join
	case len(kept.Join) > 0:
		r.log.Info("--peer takes the place of join in the home's settings; give --join too for both")
	}
}

// cluster takes each setting from its flag, the environment or the home, in that order.
func cluster(h *home.Home, flags home.Serve) (relay.NATS, error) {
	kept := h.Settings().Serve
	file := func(flag, variable, kept string) string { return cmp.Or(flag, os.Getenv(variable), inHome(h, kept)) }
	c := relay.NATS{
		URL:         cmp.Or(flags.NATS, os.Getenv("WEIR_NATS"), kept.NATS),
		Credentials: file(flags.NATSCreds, "NATS_CREDS", kept.NATSCreds),
		NKey:        file(flags.NATSNKey, "NATS_NKEY", kept.NATSNKey),
		CA:          file(flags.NATSCA, "NATS_CA", kept.NATSCA),
		Cert:        file(flags.NATSCert, "NATS_CERT", kept.NATSCert),
		Key:         file(flags.NATSKey, "NATS_KEY", kept.NATSKey),
		Replicas:    cmp.Or(flags.NATSReplicas, kept.NATSReplicas),
	}
	switch {
	case c.URL == "" && (flags.NATSCreds+flags.NATSNKey+flags.NATSCA+flags.NATSCert+flags.NATSKey != "" || flags.NATSReplicas != 0):
		return c, badInputf("the --nats-… flags have no cluster to apply to; add --nats URL")
	case c.URL == "":
	case (c.Cert == "") != (c.Key == ""):
		return c, badInputf("a client certificate needs both --nats-cert and --nats-key")
	case c.Replicas < 0 || c.Replicas > 5:
		return c, badInputf("NATS keeps from 1 to 5 copies; correct --nats-replicas")
	}
	return c, nil
}

// recording returns where a relay is to record, and how much.
func recording(h *home.Home, flags home.Serve) (dir string, size int64, err error) {
	kept := h.Settings().Serve
	dir = cmp.Or(flags.Record, inHome(h, kept.Record))
	if dir == "" && flags.RecordSize != "" {
		return "", 0, badInputf("--record-size has no recording to bound; add --record DIR")
	}
	name, text := "--record-size", flags.RecordSize
	if text == "" {
		name, text = "record_size in the home's settings", kept.RecordSize
	}
	if text == "" {
		return dir, 0, nil
	}
	if size, err = units.ParseSize(text); err != nil {
		return "", 0, badInputf("%s: %w", name, err)
	}
	if size < relay.MinRecordSize {
		return "", 0, badInputf("%s: %s is too little; give at least %s", name, text, units.FormatSize(relay.MinRecordSize))
	}
	return dir, size, nil
}

// inHome finds a path in the home's settings from the home.
func inHome(h *home.Home, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(h.Dir(), path)
}
