package main

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/wire"
)

// oidcFlags let a command enrol with the token of a CI job or a pod.
type oidcFlags struct {
	tokenFile, root string
	timeout         *duration
}

// registerOIDC is for a command that has this timeout.
func (g *globals) registerOIDC(cmd *cobra.Command, timeout *duration) {
	cmd.Flags().StringVar(&g.oidc.tokenFile, "oidc-token", "", "enrol with the OIDC token of a CI job or a pod in this `FILE` ($WEIR_OIDC_TOKEN_FILE)")
	cmd.Flags().StringVar(&g.oidc.root, "root", "", "with --oidc-token, the organisation's root: its `ID`, or the file from weir trust export ($WEIR_ROOT)")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		g.oidc.timeout = timeout
		if cmd.Flags().Changed("oidc-token") && g.oidc.tokenFile == "" {
			return badInputf("--oidc-token is empty; name the file that holds the token")
		}
		if g.oidc.file() == "" {
			return needs(cmd, "oidc-token", "root")
		}
		return nil
	}
}

func (f *oidcFlags) file() string { return cmp.Or(f.tokenFile, os.Getenv("WEIR_OIDC_TOKEN_FILE")) }

// usesOIDC reports whether a client is to do without a home. A flag outranks a variable.
func (g *globals) usesOIDC() bool {
	return g.oidc.timeout != nil && (g.oidc.tokenFile != "" || g.home == "" && g.oidc.file() != "")
}

// A ciJob is what enrolling with an OIDC token gave.
type ciJob struct {
	id         *identity.Identity
	statements []string
	address    string
	token      string
}

func enrolJob(g *globals) (j ciJob, err error) {
	if j.address, err = g.relayAddress(home.DefaultAddress); err != nil {
		return j, err
	}
	given := cmp.Or(g.oidc.root, os.Getenv("WEIR_ROOT"))
	if given == "" {
		return j, badInputf("an OIDC token is shown only to your own organisation; name its root with --root or WEIR_ROOT, as `weir trust export` prints it in the relay's home")
	}
	root, err := adminclient.ParseRoot(given)
	if err != nil {
		return j, badInputf("--root: %w", err)
	}
	if j.token, err = adminclient.ReadOIDCToken(g.oidc.file()); err != nil {
		return j, badInput{err}
	}
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return j, err
	}
	err = retry(*g.oidc.timeout, func(ctx context.Context) (err error) {
		j.id, j.statements, err = adminclient.EnrollOIDC(ctx, j.address, root, j.token, key)
		return err
	})
	return j, err
}

// jobConfig enrols a key that is only in memory.
func jobConfig(g *globals) (client.Config, error) {
	j, err := enrolJob(g)
	if r, refused := errors.AsType[*wire.Refusal](err); refused { // as the client would report it
		return client.Config{}, &client.Refusal{Reason: printable(string(r.Reason)), Message: printable(r.Message), Temporary: r.Temporary}
	}
	source := &client.OIDC{TokenFile: g.oidc.file()}
	if info, statErr := os.Stat(source.TokenFile); statErr == nil && !info.Mode().IsRegular() { // a pipe cannot be read twice
		source.Token = func(context.Context) (string, error) { return j.token, nil }
	}
	return client.Config{Identity: j.id, Relay: j.address, OIDC: source}, err
}

// enrollJob keeps no key between attempts, since a token is not used up.
func enrollJob(g *globals, lock home.Lock) error {
	dir, err := home.Locate(g.home)
	if err == nil {
		err = home.CheckVacant(dir)
	}
	if err != nil {
		return fmt.Errorf("%w%s", err, noHomeNeeded)
	}
	j, err := enrolJob(g)
	if err != nil {
		return err
	}
	if err := home.CreateForJob(dir, j.id, lock, settingsFor(j.id.Credential, j.address), j.statements); err != nil {
		return fmt.Errorf("%w%s", err, noHomeNeeded)
	}
	h, err := home.Open(dir, lock)
	if err != nil {
		return err
	}
	return reportEnrolled(g, h)
}

const noHomeNeeded = "\nA job needs no home: give --oidc-token and --root to `weir pub` or `weir sub` itself."
