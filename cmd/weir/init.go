package main

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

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
	noteLock(g, h)
	return h, nil
}

// noteLock says what opens a new home.
func noteLock(g *globals, h *home.Home) {
	note("%s", h.ProtectedBy())
	if owner := otherOwner(h.Dir()); owner != nil && g.ageIdentity == "" {
		note("The home belongs to the user %s, as its folder does, who needs that secret too.", owner.name)
	}
}

func printMade(g *globals, h *home.Home) error {
	if g.json {
		return printJSON(h.Credential())
	}
	return nil
}

func upCommand(g *globals) *cobra.Command {
	var (
		initOptions  initFlags
		relayOptions relayFlags
	)
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run a relay, and first make its keys if there are none",
		Example: `  weir up
  weir up --mqtt 127.0.0.1:8883
  weir up --home ./trial --listen 127.0.0.1:7470 --http off --dns off`,
		PreRunE: relayOptions.prepare,
		RunE: func(*cobra.Command, []string) error {
			h, err := g.openHome()
			if errors.Is(err, home.ErrNoHome) {
				h, err = initHome(g, &initOptions)
			}
			if err != nil {
				return err
			}
			return runRelay(h, relayOptions, func(mosquitto string) {
				note("\nTry these, each in another terminal:\n  %s\n  echo '{\"mag\": 5.1}' | %s\n",
					invocation(g, "sub quake 'mag >= 4.5'"), invocation(g, "pub quake"))
				if mosquitto != "" {
					note("Or as a device, by MQTT:\n  PASSWORD=$(%s)\n  mosquitto_pub %s -u sensor -P \"$PASSWORD\" -t quake -m '{\"mag\": 5.1}'\n",
						invocation(g, "device add sensor --publish quake"), mosquitto)
				}
			})
		},
	}
	initOptions.register(cmd)
	relayOptions.register(cmd)
	return cmd
}

// invocation spells a command so that it can be pasted, with this run's home.
func invocation(g *globals, args string) string {
	words := []string{shellQuote(os.Args[0]), args}
	if strings.Contains(filepath.Dir(os.Args[0]), "go-build") {
		words[0] = "go run ./cmd/weir"
	}
	if g.home != "" {
		words = append(words, "--home", shellQuote(g.home))
	}
	if g.ageIdentity != "" {
		words = append(words, "--age-identity", shellQuote(g.ageIdentity))
	}
	return strings.Join(words, " ")
}

func shellQuote(word string) string {
	if !strings.ContainsAny(word, " \t\"'$&();<>|*?`") {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
