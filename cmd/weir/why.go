package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

func whyCommand(g *globals) *cobra.Command {
	var evidence bool
	cmd := withSession(g, &cobra.Command{
		Use:   "why TARGET",
		Short: "Explain why a party is refused, until when, and how to undo it",
		Long: `Print what the relay holds for or against a target: its verdict, the lists that cover
it, its recent refusals, and the commands that undo them.

` + targetHelp,
		Example: "  weir why sensor\n  weir why 203.0.113.9 --json\n  weir why sensor --evidence > evidence.json",
	}, func(s *session, args []string) error {
		d, err := callOne(s, admin.Why, admin.Target{Target: args[0]})
		verdicts := verdictsIn(d)
		flood := slices.IndexFunc(verdicts, func(v admin.Verdict) bool { return len(v.Evidence) > 0 })
		switch {
		case err != nil:
			return err
		case evidence && flood < 0:
			return fmt.Errorf("the relay has no evidence against %s; only a verdict for flooding has any", printable(subjectOf(d)))
		case evidence:
			return printJSON(verdicts[flood].Evidence)
		case g.json:
			return printJSON(d)
		}
		return printRows(whyRows(d))
	})
	cmd.Flags().BoolVar(&evidence, "evidence", false, "print only the evidence of flooding, for weir verify")
	return cmd
}

func verdictsIn(d admin.Explanation) []admin.Verdict {
	if d.Verdict == nil {
		return nil
	}
	return append([]admin.Verdict{*d.Verdict}, d.OtherVerdicts...)
}

func whyRows(d admin.Explanation) [][]string {
	rows := [][]string{{d.Kind, d.Target}}
	add := func(label, text string) {
		if text != "" {
			rows = append(rows, []string{label, text})
		}
	}
	add("name", d.Name)
	if d.Similar != "" {
		add("note", fmt.Sprintf("no identity has that name; did you mean %q?", d.Similar))
	}
	add("credential", d.Credential)
	if d.Revocation != nil {
		add("revoked", describeRevocation(d.Revocation))
		add("  because", d.Revocation.Reason)
	}
	for _, grant := range d.Publish {
		add("publish", grant)
	}
	for _, grant := range d.Subscribe {
		add("subscribe", grant)
	}
	if d.Wide {
		add("wide", "it may take in whole feeds")
	}
	if d.Name != "" {
		add("last seen", lastSeen(d.LastSeen, d.Connected))
	}
	add("relay", d.Relay.String())
	add("standing", d.Standing)
	if d.Admin && d.Standing != admin.EffectListed {
		add("note", "it is an admin, and no listing binds an admin")
	}
	for _, root := range d.RevokedUnder {
		add("revoked", "by the organisation with the root "+root.String()+", for credentials under that root")
	}
	for _, v := range verdictsIn(d) {
		add("verdict", describeVerdict(d, &v))
		add("  because", v.Why)
		if len(v.Evidence) > 0 {
			add("  evidence", "run `weir why "+d.Target+" --evidence | weir verify`")
		}
	}
	if d.Verdict != nil {
		add("  to undo", "run `weir unban "+d.Target+"`")
	}
	if d.Spam.Cases > 0 {
		add("suspect", describeSpamTotal(d.Spam))
		add("  to decide", "run `weir spam show "+d.Target+"`, and then `weir spam release` or `weir spam confirm`")
	}
	if len(d.Released) > 0 {
		add("released", "an admin has trusted it, so nothing is held on "+strings.Join(d.Released, ", "))
	}
	add("advice", d.Advice)
	for _, f := range d.Findings {
		add("listing", describeFinding(f))
		add("  to undo", undoAdvice(f))
	}
	if d.Standing == admin.EffectListed && d.Mode != string(policies.Enforce) {
		add("note", fmt.Sprintf("listings refuse nobody while the policy has blacklist.mode = %q", d.Mode))
	}
	for _, e := range d.Changes {
		add("change", fmt.Sprintf("%s by %s: %s %s", timestamp(e.Time), e.Name, e.Action, e.Detail))
	}
	for _, r := range d.Refusals {
		add(verbOf(r.Observed), fmt.Sprintf("%s, %d in all: %s: %s", timestamp(r.Time), r.Count, r.Reason, r.Message))
	}
	return rows
}

func describeVerdict(d admin.Explanation, v *admin.Verdict) string {
	text := fmt.Sprintf("%s by the rule %s on the type %s, from %s until %s", v.Step, v.Rule, v.Type, timestamp(v.Time), timestamp(v.Until))
	if v.Observed {
		text = "only observed: would be " + text
	} else if d.Exempt() {
		text = "exempt: would be " + text
	}
	if !d.Time.Before(v.Until) {
		text += "; that is over, but another verdict before " + timestamp(v.Forget) + " is a repeat"
	}
	return text
}

func describeRevocation(r *admin.RevocationCause) string {
	text := timestamp(r.Time)
	if r.ByName != "" {
		text += " by " + partyOf(r.ByName, r.By)
	}
	if r.With != "" {
		text += ", with all that is under " + r.With
	}
	if r.Heard {
		text += ", as heard from the mesh; the reason is at the relay where it was revoked"
	}
	return text
}

func describeSpamTotal(t admin.SpamTotal) string {
	text := fmt.Sprintf("%d events held and %d marked", t.Held, t.Marked)
	if t.Reported > 0 {
		text += ", and reports from subscribers"
	}
	return text + "; run `weir spam list`"
}

func verbOf(observed bool) string {
	if observed {
		return "observed"
	}
	return "refused"
}

func refusalsCommand(g *globals) *cobra.Command {
	var query admin.RefusalQuery
	cmd := withSession(g, &cobra.Command{
		Use:   "refusals",
		Short: "Print whom the relay has lately refused, and why",
		Long: `Print the latest refusals since the relay started, oldest first, with one line for each
party and reason. "observed" marks what a gate in observe mode would have refused.`,
		Example: "  weir refusals\n  weir refusals --reason sweep --json",
		PreRunE: func(*cobra.Command, []string) error {
			if query.Last < 1 {
				return badInputf("--last must be at least 1")
			}
			if query.Reason != "" && !slices.Contains(wire.Reasons, wire.Reason(query.Reason)) {
				return badInputf("%q is not a reason code; use one of %v", query.Reason, wire.Reasons)
			}
			return nil
		},
	}, func(s *session, _ []string) error {
		return callTable(s, admin.Refusals, query, "LAST OUTCOME REASON PARTY ADDRESS TYPE TIMES EVENTS MESSAGE", func(r admin.Refused) []string {
			return []string{
				timestamp(r.Time), verbOf(r.Observed), r.Reason, partyOf(r.Name, r.ID), r.Address.String(), r.Type,
				strconv.FormatInt(r.Count, 10), strconv.FormatInt(r.Events, 10), r.Message,
			}
		})
	})
	cmd.Flags().IntVar(&query.Last, "last", 100, "how many of the latest lines to print")
	cmd.Flags().StringVar(&query.Reason, "reason", "", "only those with this reason `CODE`")
	return cmd
}
