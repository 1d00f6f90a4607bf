package main

import (
	"cmp"
	"errors"
	"os"
	"os/signal"
	"strings"

	"filippo.io/age"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weir-relay/weir/identity/home"
)

// askPassphrase returns "" if it cannot ask, or need not.
func askPassphrase(confirm bool) (string, error) {
	stdin := int(os.Stdin.Fd())
	if os.Getenv("WEIR_PASSPHRASE") != "" || !term.IsTerminal(stdin) {
		return "", nil
	}
	stop, err := restoreOnSignal(stdin)
	if err != nil {
		return "", err
	}
	defer stop()
	ask := func(prompt string) (string, error) {
		stderr.print(prompt)
		defer stderr.print("\n")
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

// restoreOnSignal ends the program on a signal, with the terminal as it is now.
// A prompt cannot be cancelled, and would otherwise leave the echo off.
func restoreOnSignal(terminal int) (stop func(), _ error) {
	state, err := term.GetState(terminal)
	if err != nil {
		return nil, err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, stopSignals...)
	go func() {
		if _, ok := <-signals; ok {
			_ = term.Restore(terminal, state) // nothing more can be done
			note("weir: %v", errInterrupted)
			exit(exitFailed)
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}, nil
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

func (l *lockFlags) check() error {
	if l.passphrase && len(l.recipients) > 0 {
		return badInputf("--passphrase and --recipient exclude each other; choose one")
	}
	for i, text := range l.recipients {
		if _, err := age.ParseRecipients(strings.NewReader(strings.TrimSpace(text))); err != nil {
			// The text may be a secret key, given by mistake, so it is not repeated.
			return badInputf("--recipient %d is not an age public key; use the age1… line that `age-keygen -y` prints", i+1)
		}
	}
	return nil
}

func (l *lockFlags) lock(g *globals) home.Lock {
	return home.Lock{
		AgeIdentity: g.ageIdentity, Recipients: l.recipients, UsePassphrase: l.passphrase,
		Passphrase: func() (string, error) { return askPassphrase(true) },
	}
}
