package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/identity/home"
)

type initFlags struct {
	lockFlags
	rootOut string
}

func (f *initFlags) register(cmd *cobra.Command) {
	f.lockFlags.register(cmd)
	cmd.Flags().StringVar(&f.rootOut, "root-out", "", "keep the root's key in this `DIR`, to be taken offline")
}

func initCommand(g *globals) *cobra.Command {
	var flags initFlags
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Make a home with a new root, issuer, relay identity and operator",
		Long: `Make a home with a new root, an issuer, a relay identity, and an operator whom the
other commands act as: an admin who may publish and read every type at any rate.
It never overwrites.`,
		Example: `  weir init
  weir init --home /var/lib/weir --root-out /media/usb/weir-root`,
		Args: checkArgs,
		RunE: func(*cobra.Command, []string) error {
			h, err := initHome(g, &flags)
			if err != nil {
				return err
			}
			note("Start its relay with `%s`.", invocation(g, "relay"))
			return printMade(g, h)
		},
	}
	flags.register(cmd)
	return cmd
}

func initHome(g *globals, flags *initFlags) (*home.Home, error) {
	relay, err := g.relayAddress("")
	if err := cmp.Or(err, flags.check()); err != nil {
		return nil, err
	}
	h, err := home.Init(g.home, home.InitOptions{Lock: flags.lock(g), RootOut: flags.rootOut, Relay: relay})
	if err != nil {
		return nil, err
	}
	note("Made a home in %s, under the root %s.", h.Dir(), h.Credential().Root())
	note("%s", h.ProtectedBy())
	return h, nil
}

func printMade(g *globals, h *home.Home) error {
	if g.json {
		return printJSON(h.Credential())
	}
	return nil
}
