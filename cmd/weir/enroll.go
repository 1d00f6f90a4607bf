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
	)
	cmd := &cobra.Command{
		Use:     "enroll [TOKEN]",
		Aliases: []string{"enrol"},
		Short:   "Make a home with a new key, and get its credential with a token",
		Long: `Make a home with a new key, and get a credential for it from the relay that the token
names. Without TOKEN, or with "-", the token is read from standard input, which keeps
it out of the shell's history. If this is cut short, run it again: it asks for the
same key, so the token still works.`,
		Example: `  weir enroll weir1…
  weir enroll - --home ./sensor --relay 10.0.0.5:7460`,
		// A pasted token may have been broken into several words.
		Args: cobra.ArbitraryArgs,
		RunE: func(_ *cobra.Command, args []string) error {
			token, err := readToken(args)
			if err := cmp.Or(err, lock.check()); err != nil {
				return err
			}
			return enroll(g, token, lock.lock(g), timeout)
		},
	}
	lock.register(cmd)
	timeoutFlag(cmd, &timeout)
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

func enroll(g *globals, token admin.Token, lock home.Lock, timeout duration) (err error) {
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
		id, statements, err = adminclient.Enroll(ctx, token, newcomer.Key, func(news string) { note("%s", printable(news)) })
		return err
	})
	if isPermanent(err) {
		newcomer.Discard()
	}
	if err != nil {
		return err
	}
	h, err := newcomer.Create(id, home.Settings{Relay: token.Address}, statements)
	if err != nil {
		return fmt.Errorf("%w; then run the same command again, which the token still allows", err)
	}
	c := h.Credential()
	note("Enrolled as %q, id %s, in %s.", c.Name(), c.ID(), h.Dir())
	note("%s", lifeOf(c))
	noteLock(g, h)
	return printMade(g, h)
}
