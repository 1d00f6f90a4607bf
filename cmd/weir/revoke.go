package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/internal/admin"
)

func revokeCommand(g *globals) *cobra.Command {
	var reason string
	cmd := withSession(g, &cobra.Command{
		Use:   "revoke TARGET",
		Short: "Revoke an identity, an invite or an issuer, for good",
		Long: `Revoke an identity, an invite with all who used it, or an issuer with all below it.
TARGET is an id, or a name or a short id that only one of them has. Their connections are
cut at once, here and at linked relays. It cannot be undone: invite the party again instead.`,
		Example: `  weir revoke sensor --reason 'laptop lost'`,
	}, func(s *session, args []string) error {
		r, err := exchange(s, func(ctx context.Context, conn *adminclient.Conn) (admin.Revoked, error) {
			return adminclient.RevokeEverywhere(ctx, conn, admin.Target{Target: args[0], Reason: reason})
		})
		if err != nil && r.ID != "" {
			return fmt.Errorf("revoked at this relay, but other relays have not been told: %w", err)
		} else if err != nil {
			return err
		}
		defer noteSpread(r)
		if r.Kind == "identity" {
			return report(g, r, "Revoked the identity %q, id %s.", r.Name, r.ID)
		}
		return report(g, r, "Revoked the %s %q, id %s. Known identities that this covers: %d.", r.Kind, r.Name, r.ID, r.Holders)
	})
	cmd.Flags().StringVar(&reason, "reason", "", "why, for the audit log")
	return cmd
}

func noteSpread(r admin.Revoked) {
	switch {
	case !r.Spreads:
		note("%s", printable("Other relays have not been told: this one has no issuer, and cannot prove whose name that is. "+
			"Check the id, then run `weir revoke "+r.ID+"`."))
	case !r.SpreadsUntil.IsZero():
		note("This relay has no issuer, so other relays hear of it under your signature, until %s. The relay that has the issuer carries on once it has heard.", timestamp(r.SpreadsUntil))
	}
}
