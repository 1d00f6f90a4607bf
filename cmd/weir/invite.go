package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/internal/admin"
)

type inviteFlags struct {
	claimFlags
	expires duration
	uses    int
	address string
	open    bool
}

func inviteCommand(g *globals) *cobra.Command {
	flags := inviteFlags{expires: duration(24 * time.Hour)}
	var invitation admin.Invitation
	cmd := withSession(g, &cobra.Command{
		Use:   "invite [NAME]",
		Short: "Print a token with which another party enrols",
		Long: `Print a token. Whoever gives it to "weir enroll" gets a credential for NAME, on the
terms of these flags, for a key that never leaves their machine. The token is a
secret until it is used up.`,
		Example: `  weir invite sensor --publish quake --rate 100
  weir invite buoy --publish tide --uses 200 --expires 7d
  weir invite --open`,
		PreRunE: func(cmd *cobra.Command, args []string) (err error) {
			invitation, err = flags.invitation(cmd, args)
			return err
		},
	}, func(s *session, _ []string) error {
		if flags.open {
			return inviteAnyone(s, flags.address)
		}
		return invite(s, invitation, flags.address)
	})
	flags.register(cmd)
	f := cmd.Flags()
	f.Var(&flags.expires, "expires", "how long the token can be used")
	f.IntVar(&flags.uses, "uses", 1, "how many keys may enrol with it")
	f.StringVar(&flags.address, "address", "", "the `HOST:PORT` to put in the token (default the relay's --public, else the one dialled)")
	f.BoolVar(&flags.open, "open", false, "print the public token of open enrolment, whose terms are in the policy")
	return cmd
}

func (f *inviteFlags) invitation(cmd *cobra.Command, args []string) (i admin.Invitation, err error) {
	if f.address != "" {
		if err := checkAddress("--address", f.address); err != nil {
			return i, err
		}
	}
	if f.open {
		for _, name := range []string{"publish", "subscribe", "wide", "role", "domain", "rate", "burst", "byte-rate", "ttl", "renewable", "expires", "uses"} {
			if cmd.Flags().Changed(name) {
				return i, badInputf("--open takes its terms from the relay's policy; leave out --%s", name)
			}
		}
	}
	switch {
	case f.open && len(args) > 0:
		return i, badInputf("--open is for anyone; leave out the name")
	case f.open:
		return i, nil
	case len(args) == 0:
		return i, badInputf("NAME is missing; say whom the token is for, or give --open")
	case f.uses < 1:
		return i, badInputf("--uses must be at least 1")
	case f.expires == 0:
		return i, badInputf("--expires must be above 0, such as 24h")
	}
	i.Uses, i.Lasts = f.uses, f.expires.seconds()
	i.Terms, err = f.terms(args[0])
	return i, err
}

func invite(s *session, invitation admin.Invitation, address string) error {
	var inviter adminclient.Inviter
	made, err := exchange(s, func(ctx context.Context, conn *adminclient.Conn) ([]admin.Invited, error) {
		return inviter.Invite(ctx, conn, invitation)
	})
	if len(made) == 0 {
		return cmp.Or(err, errors.New("the relay made no invite; check that it runs this version of weir"))
	}
	token, invited := inviter.Token, made[0]
	note("Invite %s for %q can be used %s until %s. Send the token privately; it goes to `weir enroll`.",
		printable(invited.ID), invited.Name, times(invited.Uses), timestamp(invited.Expires))
	warnOfNoGrants(invitation.Terms)
	token.Root, token.Address = invited.Root, cmp.Or(address, invited.Address, s.address)
	return printToken(s.globals, token, invited.ID, invited.Expires)
}

func inviteAnyone(s *session, address string) error {
	status, err := callOne(s, admin.Status, admin.None{})
	if err != nil {
		return err
	}
	if !status.OpenEnrolment {
		note("warning: the relay refuses this token until its policy turns on open enrolment")
	}
	address = cmp.Or(address, s.home.LastRun().Public, s.home.Settings().Serve.Public, s.address)
	return printToken(s.globals, admin.Token{Address: address, Root: status.Root}, "", time.Time{})
}

func printToken(g *globals, token admin.Token, invite string, expires time.Time) error {
	host, _, _ := net.SplitHostPort(token.Address)
	if ip := net.ParseIP(host); host == "localhost" || host == "" || ip.IsLoopback() || ip.IsUnspecified() {
		note("warning: the token's address, %s, is loopback, so it works only on this machine; give --address, or run the relay with --public",
			printable(token.Address))
	}
	return printResult(g, struct {
		Token   string    `json:"token"`
		Address string    `json:"address"`
		ID      string    `json:"id,omitempty"`
		Expires time.Time `json:"expires,omitzero"`
	}{token.Encode(), token.Address, invite, expires}, token.Encode())
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", n)
}

func invitesCommand(g *globals) *cobra.Command {
	cmd := withSession(g, &cobra.Command{
		Use:     "invites",
		Short:   "List invites, or cancel one",
		Example: "  weir invites\n  weir invites cancel sensor",
	}, func(s *session, _ []string) error {
		return callTable(s, admin.Invites, admin.None{}, "ID NAME STATE USED EXPIRES", func(i admin.Invited) []string {
			return []string{i.ID, i.Name, i.State, fmt.Sprintf("%d/%d", i.Used, i.Uses), timestamp(i.Expires)}
		})
	})
	cmd.AddCommand(withSession(g, &cobra.Command{
		Use:     "cancel TARGET",
		Short:   "Cancel an invite by its id or name, and keep those who have enrolled",
		Example: "  weir invites cancel sensor",
	}, func(s *session, args []string) error {
		i, err := callOne(s, admin.CancelInvite, admin.Target{Target: args[0]})
		if err != nil {
			return err
		}
		return report(g, i, "Cancelled the invite %s for %q. To cut off any who have used it, run `weir revoke %[1]s`.", i.ID, i.Name)
	}))
	return cmd
}
