package main

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/internal/admin"
)

func idsCommand(g *globals) *cobra.Command {
	var (
		issuer   string
		expiring duration
	)
	cmd := withSession(g, &cobra.Command{
		Use:   "ids",
		Short: "List the identities that the relay knows, the soonest to expire first",
		Long: `List the identities that the relay knows, the soonest to expire first, with when each
was last seen and the grants of its latest credential. For a device, that column starts with
its custodian, the relay that holds its key.`,
		Example: "  weir ids\n  weir ids --issuer field-team --expiring 7d",
	}, func(s *session, _ []string) error {
		holders, err := call(s, admin.Holders, admin.None{})
		if err != nil {
			return err
		}
		horizon := time.Now().Add(time.Duration(expiring))
		holders = slices.DeleteFunc(holders, func(h admin.Holder) bool {
			return issuer != "" && issuer != h.IssuerName && issuer != h.Issuer.String() ||
				expiring > 0 && (h.Expires.After(horizon) || h.State == "revoked" || h.State == "replaced" || h.State == "untrusted")
		})
		slices.SortFunc(holders, func(a, b admin.Holder) int { return cmp.Or(a.Expires.Compare(b.Expires), cmp.Compare(a.Name, b.Name)) })
		return printTable(g, holders, "NAME STATE EXPIRES RENEWS-UNTIL KIND ISSUER ID LAST-SEEN GRANTS", func(h admin.Holder) []string {
			terms := grantsOf(h)
			if h.Custodian != "" {
				terms = strings.TrimSuffix("custodian "+h.CustodianName+"; "+terms, "; ")
			}
			return []string{h.Name, h.State, timestamp(h.Expires), timestamp(h.RenewUntil), kindOf(h), h.IssuerName, h.ID.String(), lastSeen(h.LastSeen, h.Connected), terms}
		})
	})
	cmd.Flags().StringVar(&issuer, "issuer", "", "only those whose issuer has this `NAME` or id")
	cmd.Flags().Var(&expiring, "expiring", "only those that have expired, or will within this long")
	return cmd
}

func kindOf(h admin.Holder) string {
	if h.Stranger {
		return "stranger"
	}
	return "named"
}

func lastSeen(at time.Time, connected bool) string {
	if connected {
		return "now"
	}
	return cmp.Or(timestamp(at), "never")
}

// grantsOf returns a holder's roles and grants on one line.
func grantsOf(h admin.Holder) string {
	var flags []string
	for _, role := range h.Roles {
		flags = append(flags, "role "+string(role))
	}
	for _, grant := range h.Publish {
		flags = append(flags, "publish "+grant)
	}
	for _, grant := range h.Subscribe {
		flags = append(flags, "subscribe "+grant)
	}
	if h.Wide {
		flags = append(flags, "wide")
	}
	return strings.Join(flags, "; ")
}
