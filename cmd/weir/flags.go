package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/home"
	"github.com/weir-relay/weir/internal/units"
)

// globals are the flags that every command takes.
type globals struct {
	home, ageIdentity, relay string
	json                     bool
}

func (g *globals) register(root *cobra.Command) {
	f := root.PersistentFlags()
	f.StringVar(&g.home, "home", "", "the `DIR` with one party's key, credential and settings (default $WEIR_HOME, else ~/.weir)")
	f.StringVar(&g.ageIdentity, "age-identity", "", "the age identity `FILE` that opens keys (default $WEIR_AGE_IDENTITY, else this user's)")
	f.StringVar(&g.relay, "relay", "", "the relay's `HOST:PORT` (default $WEIR_RELAY, else the home's)")
	f.BoolVar(&g.json, "json", false, "print one JSON object a line")
	_ = root.MarkPersistentFlagDirname("home") // fails only on an unknown flag
}

func (g *globals) lock() home.Lock {
	return home.Lock{AgeIdentity: g.ageIdentity, Passphrase: func() (string, error) { return askPassphrase(false) }}
}

func (g *globals) openHome() (*home.Home, error) { return home.Open(g.home, g.lock()) }

// askPassphrase returns "" if it cannot ask, or need not.
func askPassphrase(confirm bool) (string, error) {
	stdin := int(os.Stdin.Fd())
	if os.Getenv("WEIR_PASSPHRASE") != "" || !term.IsTerminal(stdin) {
		return "", nil
	}
	ask := func(prompt string) (string, error) {
		fmt.Fprint(os.Stderr, prompt)
		defer fmt.Fprintln(os.Stderr)
		typed, err := term.ReadPassword(stdin)
		return string(typed), err
	}
	first, err := ask("Passphrase: ")
	if err != nil || !confirm {
		return first, err
	}
	if second, err := ask("The same again: "); err != nil || second != first {
		return "", cmp.Or(err, errors.New("the two passphrases differ; try again"))
	}
	return first, nil
}

// lockFlags choose what opens a new home.
type lockFlags struct {
	recipients []string
	passphrase bool
}

func (l *lockFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&l.recipients, "recipient", nil, "encrypt the new home's keys to this `AGE` public key; may be repeated")
	cmd.Flags().BoolVar(&l.passphrase, "passphrase", false, "encrypt the new home's keys with a passphrase (asked for, or $WEIR_PASSPHRASE)")
}

func (l *lockFlags) lock(g *globals) home.Lock {
	return home.Lock{
		AgeIdentity: g.ageIdentity, Recipients: l.recipients, UsePassphrase: l.passphrase,
		Passphrase: func() (string, error) { return askPassphrase(true) },
	}
}

// relayAddress returns the relay that the command line or the environment names,
// or else fallback.
func (g *globals) relayAddress(fallback string) (string, error) {
	address := cmp.Or(g.relay, os.Getenv("WEIR_RELAY"), fallback)
	if address == "" {
		return "", nil
	}
	return address, checkAddress("the relay's address", address)
}

func checkAddress(what, address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil || port == "" {
		return badInputf("%s %q is not HOST:PORT; write it like 127.0.0.1:7460", what, address)
	}
	return nil
}

// dial connects as this home, waiting up to timeout for the relay.
func (g *globals) dial(ctx context.Context, timeout duration, notify func(error)) (*client.Client, error) {
	h, err := g.openHome()
	if err != nil {
		return nil, err
	}
	cfg := client.Config{Notify: notify}
	if cfg.Relay, err = g.relayAddress(h.RelayAddress()); err != nil {
		return nil, err
	}
	if cfg.Identity, err = h.Identity(); err != nil {
		return nil, err
	}
	ctx, cancel := timeout.bound(ctx)
	defer cancel()
	c, err := client.Dial(ctx, cfg)
	return c, timeout.explain(err)
}

// A duration is a flag's value that may also be given in days.
type duration time.Duration

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return units.FormatDuration(time.Duration(*d))
}

func (d *duration) Type() string { return "duration" }

func (d *duration) Set(text string) error {
	parsed, err := units.ParseDuration(text)
	*d = duration(parsed)
	return err
}

func timeoutFlag(cmd *cobra.Command, d *duration) {
	*d = duration(30 * time.Second)
	cmd.Flags().Var(d, "timeout", "give up after this long without progress; 0 waits for ever")
}

// bound ends ctx after d, unless d is 0.
func (d duration) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if d == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, time.Duration(d))
}

// explain puts the end of a wait that was bound by d in the user's terms.
func (d duration) explain(err error) error {
	if errors.Is(err, context.Canceled) {
		return errInterrupted
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	obstacle, ok := errors.AsType[*client.Refusal](err)
	if !ok {
		obstacle = &client.Refusal{Reason: "unavailable", Message: "the relay does not answer", Temporary: true}
	}
	return fmt.Errorf("%w (gave up after --timeout %s)", obstacle, &d)
}

var errInterrupted = errors.New("interrupted")
