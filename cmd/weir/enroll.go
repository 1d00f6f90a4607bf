package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/textfile"
)

const maxTokenInput = 16 << 10

func enrollCommand(g *globals) *cobra.Command {
	var (
		lock    lockFlags
		timeout duration
		name    string
	)
	cmd := &cobra.Command{
		Use:     "enroll [TOKEN]",
		Aliases: []string{"enrol"},
		Short:   "Make a home with a new key, and get its credential with a token",
		Long: `Make a home with a new key, and get a credential for it from the relay that the token
names. Without TOKEN, or with "-", the token is read from standard input, which keeps
it out of the shell's history. If this is cut short, run it again: it asks for the
same key, so the token still works. Any relay of the organisation will do for --relay.

With --oidc-token, a rule in the relay's policy gives a CI job or a pod a short-lived
credential. "weir pub" and "weir sub" take the same flags, and then need no home.`,
		Example: `  weir enroll weir1…
  weir enroll weir1… --name north-pier
  weir invite edge --role relay | weir enroll --home ./edge
  weir enroll --oidc-token token.jwt --root root.pem --relay relay.example:7460
  weir enroll - --home ./sensor --relay 10.0.0.5:7460`,
		// A pasted token may have been broken into several words.
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("name") && name == "" {
				return badInputf("--name is empty; give a name, or leave it out for a numbered one")
			}
			if g.oidc.tokenFile != "" || g.oidc.file() != "" && len(args) == 0 {
				if len(args) > 0 || name != "" {
					return badInputf("with an OIDC token the relay's rule gives the name and terms; leave out TOKEN and --name")
				}
				if err := lock.check(); err != nil {
					return err
				}
				return enrollJob(g, lock.lock(g))
			}
			token, err := readToken(args)
			if err := cmp.Or(err, lock.check()); err != nil {
				return err
			}
			return enroll(g, token, name, lock.lock(g), timeout)
		},
	}
	cmd.Flags().StringVar(&name, "name", "", "under a shared invite, ask for this `NAME` (default the invite's, with a number)")
	lock.register(cmd)
	timeoutFlag(cmd, &timeout)
	g.registerOIDC(cmd, &timeout)
	return cmd
}

func readToken(args []string) (admin.Token, error) {
	text := strings.Join(args, "")
	if len(args) == 0 || text == "-" {
		if isTerminal(os.Stdin) {
			note("Paste the token, then press Enter and Ctrl-D.")
		}
		read, err := io.ReadAll(textfile.Decode(textfile.Limit(os.Stdin, maxTokenInput)))
		if err != nil {
			return admin.Token{}, badInputf("cannot read the token: %w; give only what `weir invite` printed", err)
		}
		text = string(read)
	}
	token, err := admin.ParseToken(text)
	if err != nil {
		return token, badInput{err}
	}
	return token, nil
}

func enroll(g *globals, token admin.Token, name string, lock home.Lock, timeout duration) (err error) {
	// The key goes by the token as given, so that it outlasts a change of --relay.
	given := token.Encode()
	if token.Address, err = g.relayAddress(token.Address); err != nil {
		return err
	}
	newcomer, err := home.Prepare(g.home, lock, given)
	if err != nil {
		return err
	}
	var (
		id         *identity.Identity
		statements []string
	)
	err = retry(timeout, func(ctx context.Context) (err error) {
		id, statements, err = adminclient.EnrollAs(ctx, token, name, newcomer.Key, func(news string) { note("%s", printable(news)) })
		return err
	})
	if isPermanent(err) {
		newcomer.Discard()
	}
	if err != nil {
		return err
	}
	h, err := newcomer.Create(id, settingsFor(id.Credential, token.Address), statements)
	if err != nil {
		return fmt.Errorf("%w; then run the same command again, which the token still allows", err)
	}
	return reportEnrolled(g, h)
}

// settingsFor leaves a relay's home without a relay to dial, so that its commands find its own.
func settingsFor(c *identity.Credential, address string) home.Settings {
	if c.Has(identity.RoleRelay) {
		return home.Settings{Serve: home.Serve{Join: home.SplitAddresses(address)}}
	}
	return home.Settings{Relay: address}
}

func reportEnrolled(g *globals, h *home.Home) error {
	c := h.Credential()
	note("Enrolled as %q, id %s, in %s.", c.Name(), c.ID(), h.Dir())
	note("%s", lifeOf(c))
	noteLock(g, h)
	if c.Has(identity.RoleRelay) {
		note("Start the relay with `%s`. It joins the mesh through %s.", invocation(g, "relay"), printable(strings.Join(h.Settings().Serve.Join, ", ")))
	}
	return printMade(g, h)
}
