package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
)

func idCommand(g *globals) *cobra.Command {
	return withHome(g, &cobra.Command{
		Use:   "id",
		Short: "Print this home's id; with --json, its whole credential",
		Long: `Print this home's id. With --json, print all that its credential says, with "stranger":
true if it came by a shared or open invite or by a delegate, so that its suspect events are held.`,
		Example: `  weir id
  weir id --home ./sensor --json`,
	}, func(h *home.Home, _ []string) error {
		return printResult(g, h.Credential(), h.Credential().ID().String())
	})
}

func idsCommand(g *globals) *cobra.Command {
	var (
		issuer   string
		expiring duration
	)
	cmd := withSession(g, &cobra.Command{
		Use:     "ids",
		Short:   "List the identities that the relay knows, the soonest to expire first",
		Example: "  weir ids\n  weir ids --issuer field-team --expiring 7d",
	}, func(s *session, _ []string) error {
		holders, err := call(s, admin.Holders, admin.None{})
		if err != nil {
			return err
		}
		horizon := time.Now().Add(time.Duration(expiring))
		holders = slices.DeleteFunc(holders, func(h admin.Holder) bool {
			return issuer != "" && issuer != h.IssuerName && issuer != h.Issuer.String() ||
				expiring > 0 && (h.Expires.After(horizon) || h.State == "revoked" || h.State == "replaced")
		})
		slices.SortFunc(holders, func(a, b admin.Holder) int { return cmp.Or(a.Expires.Compare(b.Expires), cmp.Compare(a.Name, b.Name)) })
		return printTable(g, holders, "NAME STATE EXPIRES RENEWS-UNTIL KIND ISSUER ID", func(h admin.Holder) []string {
			kind := "named"
			if h.Stranger {
				kind = "stranger"
			}
			return []string{h.Name, h.State, timestamp(h.Expires), timestamp(h.RenewUntil), kind, h.IssuerName, h.ID.String()}
		})
	})
	cmd.Flags().StringVar(&issuer, "issuer", "", "only those whose issuer has this `NAME` or id")
	cmd.Flags().Var(&expiring, "expiring", "only those that have expired, or will within this long")
	return cmd
}
