package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/internal/admin"
)

func grantCommand(g *globals) *cobra.Command {
	var (
		claims  claimFlags
		request admin.Amendment
	)
	cmd := withSession(g, &cobra.Command{
		Use:   "grant TARGET",
		Short: "Change the grants and limits of an identity, or of an invite's members",
		Long: `Change the terms that you name, and leave the rest. Ids and names stay, and live
connections have the new terms at once, at all your linked relays.

--publish, --subscribe and --role replace the whole list; give '' for none.`,
		Example: `  weir grant sensor --rate 500
  weir grant buoy --publish tide --publish 'wave: station = $publisher'
  weir grant desk --subscribe ''`,
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			request, err = claims.amendment(args[0])
			return err
		},
	}, func(s *session, _ []string) error {
		done, err := callOne(s, admin.Grant, request)
		if err != nil {
			return err
		}
		if done.Kind == "invite" {
			return report(g, done, "The invite %q, %s, has the new terms, and so do all who came by it: %d so far.", done.Name, done.ID, done.Holders)
		}
		return report(g, done, "%q, id %s, has the new terms.", done.Name, done.ID)
	})
	claims.register(cmd)
	// What is not named stays as it is, so the help shows no defaults.
	for flag, usage := range map[string]string{
		"rate": "events a second; 0 is no limit", "burst": "events at once", "byte-rate": "the bytes allowed a second, as a `SIZE`",
		"ttl": "how long each credential lasts", "renewable": "how long from now it may be renewed; 0 is never",
	} {
		f := cmd.Flags().Lookup(flag)
		f.Usage, f.DefValue = usage, map[bool]string{true: "0"}[flag != "byte-rate"]
	}
	return cmd
}

// amendment has the terms whose flags were given.
func (c *claimFlags) amendment(target string) (a admin.Amendment, err error) {
	for _, term := range admin.Amendable {
		if flag := strings.NewReplacer("_", "-", "roles", "role").Replace(term); c.given(flag) {
			a.Named = append(a.Named, term)
		}
	}
	if a.Named == nil {
		return a, badInputf("name a term to change, as in `weir grant %s --rate 500`", target)
	}
	for _, grants := range []*[]string{&c.publish, &c.subscribe} {
		if slices.Equal(*grants, []string{""}) {
			*grants = nil
		}
	}
	a.Target = target
	a.Terms, err = c.read()
	return a, err
}
