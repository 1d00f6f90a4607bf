package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

func renewCommand(g *globals) *cobra.Command {
	var renewable duration
	cmd := withSession(g, &cobra.Command{
		Use:   "renew [TARGET]",
		Short: "Renew this home's credential now, or let another party renew for longer",
		Long: `Renew this home's credential now, and print its new expiry. There is seldom need:
every command that connects renews it when it is due.

With TARGET and --renewable, an admin moves the end of that party's renewals.`,
		Example: "  weir renew\n  weir renew sensor --renewable 365d",
		PreRunE: func(_ *cobra.Command, args []string) error {
			if (len(args) > 0) != (renewable > 0) {
				return badInputf("TARGET and --renewable go together, as in `weir renew sensor --renewable 365d`")
			}
			return nil
		},
	}, func(s *session, args []string) error {
		if len(args) == 0 {
			return renew(s)
		}
		holder, err := callOne(s, admin.Extend, admin.Extension{Target: args[0], Renewable: renewable.seconds()})
		if err != nil {
			return err
		}
		return report(g, holder, "%q, id %s, may renew until %s.", holder.Name, holder.ID, timestamp(holder.RenewUntil))
	})
	cmd.Flags().Var(&renewable, "renewable", "how long from now TARGET may renew")
	return cmd
}

func renew(s *session) error {
	renewed, err := exchange(s, func(ctx context.Context, conn *adminclient.Conn) (*identity.Credential, error) {
		_, err := adminclient.Do(ctx, conn, admin.Renew, admin.None{})
		return conn.Credential(), err
	})
	if err != nil {
		return err
	}
	if err := s.home.SaveCredential(renewed); err != nil {
		return err
	}
	note("Renewed. %s", lifeOf(renewed))
	return printResult(s.globals, renewed, timestamp(renewed.Expires()))
}

func lifeOf(c *identity.Credential) string {
	if until := c.Claims().RenewUntil; !until.IsZero() {
		return fmt.Sprintf("The credential lasts until %s, and renews itself until %s.", timestamp(c.Expires()), timestamp(until))
	}
	return fmt.Sprintf("The credential lasts until %s, and cannot be renewed.", timestamp(c.Expires()))
}
