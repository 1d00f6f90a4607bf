package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/relay"
)

func registerNATS(cmd *cobra.Command, s *home.Serve) {
	f := cmd.Flags()
	f.StringVar(&s.NATS, "nats", "", "keep the store on the NATS cluster at `URL`, or several with commas, and share it with other processes ($WEIR_NATS)")
	f.StringVar(&s.NATSCreds, "nats-creds", "", "a NATS user's credentials `FILE` ($NATS_CREDS)")
	f.StringVar(&s.NATSNKey, "nats-nkey", "", "a `FILE` with a NATS user's NKey seed ($NATS_NKEY)")
	f.StringVar(&s.NATSCA, "nats-ca", "", "a PEM `FILE` of the roots to trust for NATS ($NATS_CA)")
	f.StringVar(&s.NATSCert, "nats-cert", "", "a client certificate `FILE` for NATS ($NATS_CERT)")
	f.StringVar(&s.NATSKey, "nats-key", "", "that certificate's key `FILE` ($NATS_KEY)")
	f.IntVar(&s.NATSReplicas, "nats-replicas", 0, "keep `N` copies of each stream (default 3, or 1 on a lone server)")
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
