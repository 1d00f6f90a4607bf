package main

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity/home"
)

// globals are the flags that every command takes.
type globals struct {
	home, ageIdentity, relay string
	json                     bool
	oidc                     oidcFlags
	// opened is set by a command that runs another, so that a passphrase is asked for once.
	opened *home.Home
}

func (g *globals) register(root *cobra.Command) {
	f := root.PersistentFlags()
	f.StringVar(&g.home, "home", "", "the `DIR` with one party's key, credential and settings (default $WEIR_HOME, else ~/.weir)")
	f.StringVar(&g.ageIdentity, "age-identity", "", "the age identity `FILE` that opens keys (default $WEIR_AGE_IDENTITY, else this user's)")
	f.StringVar(&g.relay, "relay", "", "the relay's `HOST:PORT`, or several with commas to fail over (default $WEIR_RELAY, else the home's)")
	f.BoolVar(&g.json, "json", false, "print one JSON object a line")
	_ = root.MarkPersistentFlagDirname("home") // fails only on an unknown flag
}

func (g *globals) lock() home.Lock {
	return home.Lock{AgeIdentity: g.ageIdentity, Passphrase: func() (string, error) { return askPassphrase(false) }}
}

func (g *globals) openHome() (*home.Home, error) {
	if g.opened != nil {
		return g.opened, nil
	}
	return home.Open(g.home, g.lock())
}

// relayAddress returns the relay, or the list of them, that the command line or the environment names,
// or else fallback.
func (g *globals) relayAddress(fallback string) (string, error) {
	address := cmp.Or(g.relay, os.Getenv("WEIR_RELAY"), fallback)
	if address == "" {
		return "", nil
	}
	for _, one := range home.SplitAddresses(address) {
		if err := checkAddress("the relay's address", one); err != nil {
			return "", err
		}
	}
	return address, nil
}

func checkAddress(what, address string) error {
	if home.CheckAddress(address) != nil {
		return badInputf("%s %q is not HOST:PORT; write it like 127.0.0.1:7460", what, address)
	}
	return nil
}

// clientConfig opens this home's key, and finds its relay.
func (g *globals) clientConfig() (cfg client.Config, _ error) {
	if g.usesOIDC() {
		return jobConfig(g)
	}
	h, err := g.openHome()
	if err != nil {
		return cfg, err
	}
	if cfg.Relay, err = g.relayAddress(h.RelayAddress()); err != nil {
		return cfg, err
	}
	cfg.Home = h.Dir()
	cfg.Identity, err = h.Identity()
	return cfg, err
}

// dial connects as this home, waiting up to timeout for the relay.
func (g *globals) dial(ctx context.Context, timeout duration, notify func(error)) (*client.Client, error) {
	cfg, err := g.clientConfig()
	if err != nil {
		return nil, err
	}
	cfg.Notify, cfg.Hint = notify, noteHint
	return dial(ctx, cfg, timeout)
}

func dial(ctx context.Context, cfg client.Config, timeout duration) (*client.Client, error) {
	ctx, cancel := timeout.bound(ctx)
	defer cancel()
	c, err := client.Dial(ctx, cfg)
	return c, timeout.explain(err)
}
