package main

import (
	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/internal/admin"
)

func revokeCommand(g *globals) *cobra.Command {
	var reason string
	cmd := calling(g, &cobra.Command{
		Use:   "revoke TARGET",
		Short: "Take back an identity, an invite, or an issuer with all below it",
		Long: `Revoke an identity, an invite with all who used it, or an issuer with all below it.
TARGET is an id, or a name that only one of them has. Their connections are cut at
once. It cannot be undone: invite the party again instead.`,
		Example: `  weir revoke sensor --reason 'laptop lost'`,
	}, func(s *session, args []string) error {
		r, err := callOne(s, admin.Revoke, admin.Target{Target: args[0], Reason: reason})
		if err != nil {
			return err
		}
		if r.Kind == "identity" {
			return report(g, r, "Revoked the identity %q, id %s.", r.Name, r.ID)
		}
		return report(g, r, "Revoked the %s %q, id %s. Known identities that this covers: %d.", r.Kind, r.Name, r.ID, r.Holders)
	})
	cmd.Flags().StringVar(&reason, "reason", "", "why, for the audit log")
	return cmd
}
