package main

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/identity/names"
	"github.com/weir-relay/weir/internal/admin"
)

func issueCommand(g *globals) *cobra.Command {
	var (
		claims claimFlags
		lock   lockFlags
		out    string
	)
	cmd := &cobra.Command{
		Use:   "issue NAME --out DIR",
		Short: "Make a home with a key and a credential for another party",
		Long: `Make a home with a new key and a credential signed by this home's issuer. No relay
needs to run. To hand the home to someone else, encrypt it to their age key with
--recipient. NAME must be one that no live identity of this issuer has.`,
		Example: `  weir issue sensor --out ./sensor --publish quake --rate 100
  weir issue desk --out ./desk --subscribe "quake: place LIKE '%Alaska'"
  weir issue archive --out ./archive --subscribe '*' --wide --ttl 90d`,
		RunE: func(_ *cobra.Command, args []string) error {
			terms, err := claims.terms(args[0])
			if err := cmp.Or(err, lock.check()); err != nil {
				return err
			}
			return issue(g, terms, out, &lock)
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "the new home's `DIR`, which must be new or empty")
	_ = cmd.MarkFlagRequired("out") // fails only on an unknown flag
	claims.register(cmd)
	lock.register(cmd)
	return cmd
}

func issue(g *globals, terms admin.Terms, out string, lock *lockFlags) error {
	if out == "" {
		return badInputf("--out is empty; name a folder for the new home")
	}
	h, err := g.openHome()
	if err != nil {
		return err
	}
	relay, err := g.relayAddress(cmp.Or(h.Settings().Serve.Public, h.LastRun().Public, h.RelayAddress()))
	if err != nil {
		return err
	}
	issuer, err := h.Issuer()
	if err != nil {
		return err
	}
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	claims, err := terms.Claims(time.Now())
	if err != nil {
		return badInput{err}
	}
	cred, err := issuer.Issue(public, claims)
	if err != nil {
		return badInput{err}
	}
	id := &identity.Identity{Key: key, Credential: cred, Roots: issuer.Roots}
	if err := issueUnique(h, issuer, id, out, lock.lock(g), home.Settings{Relay: relay}); err != nil {
		return err
	}
	if h.Running() && h.LastRun().Cluster && h.Credential().Has(identity.RoleAdmin) {
		// The cluster's other processes may have other copies of the home.
		if err := notifyRelay(&globals{relay: h.LastRun().Address}, h); err != nil {
			note("warning: the relay has not noted the name: %v; run `weir ids` before anyone else enrols", err)
		}
	}
	made, err := home.Open(out, lock.lock(g))
	if err != nil {
		return err
	}
	note("Made a home in %s for %q, id %s, until %s.", out, cred.Name(), cred.ID(), timestamp(cred.Expires()))
	if cred.Expires().Before(claims.Expires.Truncate(time.Second)) {
		note("That is sooner than --ttl asks, because a credential cannot outlast its issuer's.")
	}
	noteLock(g, made)
	if len(lock.recipients) == 0 && !lock.passphrase {
		note("To hand a home to someone else, issue it with --recipient and their age key.")
	}
	warnOfNoGrants(terms)
	return printMade(g, made)
}

// issueUnique makes the home for id, unless another party has its name.
func issueUnique(h *home.Home, issuer, id *identity.Identity, out string, lock home.Lock, settings home.Settings) error {
	book, standing, err := readNames(h, issuer)
	if err != nil {
		return err
	}
	release, err := book.Reserve(id.Credential.GivenName(), out, standing)
	if _, taken := errors.AsType[names.TakenError](err); taken {
		// After a kill, the holder may be the very home that is asked for.
		return cmp.Or(home.CheckVacant(out), error(badInput{err}))
	} else if err != nil {
		return err
	}
	if err := h.Issue(out, id, lock, settings); err != nil {
		_ = book.Add(release) // or else it ends by itself
		return err
	}
	if err := cmp.Or(h.RecordIssued(id.Credential), book.Add(names.EntryOf(id.Credential), release)); err != nil {
		note("warning: this home has no record of it (%v), so `weir ids` may not list it, its name could be given again, and it would not outlast a stolen issuer", err)
	}
	return nil
}
