package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/policies"
)

const targetHelp = `TARGET is an id or its first 8 letters, a name as "weir ids" shows it (sensor,
coastguard/buoy), an address, a prefix or a domain. A domain includes those below it;
write .spam.example if a party has that name, or nearly.`

type banFlags struct {
	reason, public string
	lasts          duration
	shorten        bool
}

func (o *banFlags) register(cmd *cobra.Command, timed bool) {
	cmd.Flags().StringVar(&o.reason, "reason", "", "why, for the audit log; only admins see it")
	if timed {
		cmd.Flags().Var(&o.lasts, "for", "end it after this long (default never)")
		cmd.Flags().BoolVar(&o.shorten, "shorten", false, "let --for bring forward the end that it already has")
	}
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if timed && cmd.Flags().Changed("for") && o.lasts <= 0 {
			return badInputf("--for must be longer than 0; leave it out for no end")
		}
		if o.shorten && o.lasts == 0 {
			return badInputf("--shorten needs the new length; give it with --for")
		}
		return nil
	}
}

func (o *banFlags) send(s *session, method admin.Method[admin.ListRequest, admin.ListResult], target string) (admin.ListResult, error) {
	return callOne(s, method, admin.ListRequest{
		Target: target, Reason: admin.ClipReason(o.reason), PublicReason: admin.ClipReason(o.public), For: o.lasts.seconds(), Shorten: o.shorten,
	})
}

func banCommand(g *globals) *cobra.Command {
	var flags banFlags
	cmd := withSession(g, &cobra.Command{
		Use:   "ban TARGET",
		Short: "Refuse an identity, an address or a domain, and list it in the relay's zones",
		Long: `Refuse a target, cut its connections, and list it in the relay's DNS zones. No ban
binds an admin. A ban that the target already has keeps its end, if that is later, and the
reasons that are not given anew.

` + targetHelp,
		Example: "  weir ban sensor --reason 'sends adverts' --for 1h\n  weir ban 203.0.113.0/24 --reason 'ticket 4711' --public-reason 'port scans'",
	}, func(s *session, args []string) error {
		out, err := flags.send(s, admin.Ban, args[0])
		if err != nil {
			return err
		}
		if out.Admin {
			return report(g, out, "No effect: %s is an admin, and no listing binds an admin. To shut it out, use `weir revoke`.", subjectOf(out.Explanation))
		}
		err = report(g, out, "Banned %s%s. Undo it with `weir unban %s`.", subjectOf(out.Explanation), untilOf(out), shellQuote(out.Target))
		noteKept(out, "banned")
		noteFindings(out.Explanation, admin.EffectAllowed, "The ban has no effect while it is")
		noteMode(out.Mode)
		return err
	})
	flags.register(cmd, true)
	cmd.Flags().StringVar(&flags.public, "public-reason", "", "the `TEXT` that the party, the DNS zones and linked relays are told")
	return cmd
}

func unbanCommand(g *globals) *cobra.Command {
	var flags banFlags
	cmd := withSession(g, &cobra.Command{
		Use:   "unban TARGET",
		Short: "Lift a ban, and an identity's penalties for spam or flooding",
		Long: `Lift a ban and any penalty for spam or flooding, and retract both from the relay's DNS
zones and from linked relays. A listing adopted from a linked relay is lifted only here.
If another listing still covers the target, unban says which, and what to do.

` + targetHelp,
		Example: "  weir unban sensor --reason 'a backfill, not a sweep'",
	}, func(s *session, args []string) error {
		out, err := flags.send(s, admin.Unban, args[0])
		if err != nil {
			return err
		}
		format := "Nothing changed: %s has no ban of its own, and is not on the ladder."
		switch banned := len(out.Removed) > 0; {
		case banned && out.Pardoned:
			format = "Unbanned %s, and took it off the ladder."
		case banned:
			format = "Unbanned %s."
		case out.Pardoned:
			format = "Took %s off the ladder."
		}
		err = report(g, out, format, subjectOf(out.Explanation))
		noteStanding(out.Explanation)
		return err
	})
	flags.register(cmd, false)
	return cmd
}

func allowCommand(g *globals) *cobra.Command {
	var (
		flags  banFlags
		remove bool
	)
	cmd := withSession(g, &cobra.Command{
		Use:   "allow TARGET",
		Short: "Exempt a target from all blacklists and spam detection",
		Long: `Exempt a target from floodwatch and from every listing, the policy's and outside zones'
too. Its credential, grants and rate still hold. --remove ends the exemption.

` + targetHelp,
		Example: "  weir allow sensor --reason 'a planned survey' --for 7d\n  weir allow --remove sensor",
	}, func(s *session, args []string) error {
		if remove {
			return disallow(s, flags, args[0])
		}
		out, err := flags.send(s, admin.Allow, args[0])
		if err != nil {
			return err
		}
		err = report(g, out, "Allowed %s%s. Undo it with `weir allow --remove %s`.", subjectOf(out.Explanation), untilOf(out), shellQuote(out.Target))
		noteKept(out, "allowed")
		noteStanding(out.Explanation)
		return err
	})
	flags.register(cmd, true)
	cmd.Flags().BoolVar(&remove, "remove", false, "end the exemption instead")
	return cmd
}

func disallow(s *session, flags banFlags, target string) error {
	if flags.lasts != 0 {
		return badInputf("--for does not go with --remove; leave one out")
	}
	out, err := flags.send(s, admin.Disallow, target)
	if err != nil {
		return err
	}
	format := "Ended the exemption of %s."
	if len(out.Removed) == 0 {
		format = "Nothing changed: %s has no exemption of its own."
	}
	err = report(s.globals, out, format, subjectOf(out.Explanation))
	noteFindings(out.Explanation, admin.EffectAllowed, "It is still")
	noteStanding(out.Explanation)
	return err
}

func subjectOf(d admin.Explanation) string {
	if d.Name != "" {
		return fmt.Sprintf("the %s %q (%s)", d.Kind, d.Name, d.Target)
	}
	return fmt.Sprintf("the %s %s", d.Kind, d.Target)
}

func untilOf(out admin.ListResult) string {
	if out.Until.IsZero() {
		return ""
	}
	return " until " + timestamp(out.Until)
}

func noteKept(out admin.ListResult, state string) {
	if out.Kept {
		note("It was already %s%s, and that stands. To end it sooner, add --shorten.", state, cmp.Or(untilOf(out), " for good"))
	}
}

// noteStanding says what still keeps a target out.
func noteStanding(d admin.Explanation) {
	switch d.Standing {
	case "revoked":
		note("It is still revoked, which cannot be undone: invite the party again.")
	case admin.EffectListed:
		noteFindings(d, admin.EffectListed, "It is still")
	}
}

func noteFindings(d admin.Explanation, effect, start string) {
	for _, f := range d.Findings {
		if f.Effect == effect {
			note("%s", printable(fmt.Sprintf("%s %s. To change that, %s.", start, describeFinding(f), undoAdvice(f))))
		}
	}
}

func noteMode(mode string) {
	if mode != string(policies.Enforce) {
		note("This relay refuses nobody for a listing while its policy has blacklist.mode = %q.", mode)
	}
}

// describeFinding completes "it is".
func describeFinding(f admin.Finding) string {
	var text string
	switch {
	case f.Source == admin.FromZone && f.Effect != admin.EffectListed:
		return "not judged by the outside zone " + f.List + ", which gives no answer"
	case f.Source == admin.FromZone:
		text = "listed by the outside zone " + f.List
	case f.Source == admin.FromPolicy:
		text = fmt.Sprintf("%s by the policy's blacklist.%s, as %s", f.Effect, f.List, f.Entry)
	case f.List == admin.MeshList && f.Proven:
		text = fmt.Sprintf("listed on evidence from the relay %q (%s), as %s", f.FromName, f.From, f.Entry)
	case f.List == admin.MeshList:
		text = fmt.Sprintf("listed on the word of the relay %q (%s), as %s", f.FromName, f.From, f.Entry)
	case f.List == admin.BlamedList:
		text = "blamed as a neighbour, as " + f.Entry
	case f.List == lists.Manual:
		text = "banned, as " + f.Entry
	case f.List == lists.Allowed:
		text = "allowed, as " + f.Entry
	default:
		text = fmt.Sprintf("on the list %s, as %s", f.List, f.Entry)
	}
	if !f.Until.IsZero() {
		text += ", until " + timestamp(f.Until)
	}
	if f.Reason != "" {
		text += " (" + f.Reason + ")"
	}
	if f.PublicReason != "" && f.PublicReason != f.Reason {
		text += " (in public: " + f.PublicReason + ")"
	}
	return text
}

// undoAdvice says how to take away a finding's effect.
func undoAdvice(f admin.Finding) string {
	const editPolicy = "take it out of the policy and reload the relay"
	run := "run `" + f.Undo + "`"
	switch {
	case f.Undo == "" && f.Source == admin.FromZone:
		return "check the zone's server, and the warnings of `weir status`"
	case f.Undo == "":
		return editPolicy
	case f.Source == admin.FromZone:
		return run + ", or ask the zone's operator to delist it"
	case f.Source == admin.FromPolicy:
		return run + ", or " + editPolicy
	case f.List == admin.MeshList && f.Proven:
		return run + " here, or at that relay for all"
	case f.List == admin.MeshList:
		return run + " here or at that relay, or take that relay out of the policy's mesh.trust_listings"
	case f.List == lists.Manual || f.List == lists.Allowed || admin.IsOwnList(f.List):
		return run
	}
	return run + ", or drop the whole list with `weir list remove " + f.List + "`"
}
