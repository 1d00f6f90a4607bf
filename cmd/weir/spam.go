package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/admin"
)

const spamTargetHelp = `TARGET is a publisher's id, or a name that only one has. The name of an invite, a delegate
or another organisation stands for all who came by it.`

func spamCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "spam",
		Short: "Review marked and held events, or report spam",
		Long: `A relay marks events that look like spam, and holds those of strangers until an admin
decides. Review them at the relay where they were published. Any subscriber may report.`,
		Example: "  weir spam list\n  weir spam show gauge-7\n  weir spam release gauge-7\n  weir spam report junk.jsonl",
	}
	cmd.AddCommand(spamListCommand(g), spamShowCommand(g), spamReleaseCommand(g), spamConfirmCommand(g), spamReportCommand(g))
	return cmd
}

func spamListCommand(g *globals) *cobra.Command {
	return withSession(g, &cobra.Command{
		Use:   "list",
		Short: "List the publishers whose events are marked, held or reported",
		Long: `Print a line for each suspect publisher and type: how many events are marked and held,
the subscribers of how many sponsors have reported it, when the oldest held event is
discarded if nobody decides, and why it is suspect.`,
		Example: "  weir spam list\n  weir spam list --json",
	}, func(s *session, _ []string) error {
		cases, err := call(s, admin.SpamList, admin.None{})
		if err != nil {
			return err
		}
		if g.json {
			return printEscaped(cases)
		}
		err = printTable(g, cases, "PUBLISHER TYPE MARKED HELD REPORTS EXPIRES WHY", spamRow)
		if slices.ContainsFunc(cases, func(c admin.SpamCase) bool { return c.Held > c.Delayed }) {
			note("Read what is held with `weir spam show TARGET`, then `weir spam release TARGET` or `weir spam confirm TARGET`.")
		}
		return err
	})
}

func spamRow(c admin.SpamCase) []string {
	held := strconv.FormatInt(c.Held, 10)
	if c.Delayed > 0 {
		held += fmt.Sprintf(" (%d only delayed)", c.Delayed)
	}
	return []string{partyOf(c.Name, c.Publisher), c.Type, strconv.FormatInt(c.Marked, 10), held, strconv.Itoa(c.Reports), timestamp(c.Expires), c.Why}
}

// withSpamQuery is withSession for a command with a TARGET and --type.
func withSpamQuery(g *globals, cmd *cobra.Command, run func(*session, admin.SpamQuery) error) *cobra.Command {
	var eventType string
	cmd.Long += "\n" + spamTargetHelp
	cmd.Flags().StringVar(&eventType, "type", "", "only this `TYPE` (default each for which TARGET is listed)")
	return withSession(g, cmd, func(s *session, args []string) error {
		if err := event.CheckType(eventType); err != nil && cmd.Flags().Changed("type") {
			return badInputf("--type: %w", err)
		}
		return run(s, admin.SpamQuery{Target: args[0], Type: eventType})
	})
}

// callAboutHeld is for the calls that take as long as there are held events.
func callAboutHeld[Item any](s *session, method admin.Method[admin.SpamQuery, Item], query admin.SpamQuery) ([]Item, error) {
	return longExchange(s, func(ctx context.Context, conn *adminclient.Conn) ([]Item, error) {
		return adminclient.Do(ctx, conn, method, query)
	})
}

func spamShowCommand(g *globals) *cobra.Command {
	var count int
	cmd := withSpamQuery(g, &cobra.Command{
		Use:     "show TARGET",
		Short:   "Print a publisher's held events",
		Long:    `Print the events that are held, oldest first, as one JSON object a line.`,
		Example: "  weir spam show gauge-7\n  weir spam show gauge-7 --type river --count 5",
	}, func(s *session, query admin.SpamQuery) error {
		if count < 0 {
			return badInputf("--count cannot be negative; leave it out to print all")
		}
		query.Most = count
		held, err := callAboutHeld(s, admin.SpamShow, query)
		if err == nil && len(held) == 0 {
			note("None of its events is held. `weir spam list --json` has a sample of those that were marked or reported.")
		}
		if err != nil {
			return err
		}
		return printEscaped(held)
	})
	cmd.Flags().IntVar(&count, "count", 0, "print only the first `N` events")
	return cmd
}

// printEscaped is printJSON for a suspect's text. JSON itself escapes only the first 32 control
// characters, and others can steer a terminal, or hide and reorder text.
func printEscaped[Value any](values []Value) error {
	for _, value := range values {
		line, err := jsonLines(value)
		if err != nil {
			return err
		}
		var escaped []byte
		for _, r := range string(line) {
			if r == '\n' || unicode.IsPrint(r) {
				escaped = append(escaped, string(r)...)
				continue
			}
			for _, unit := range utf16.AppendRune(nil, r) {
				escaped = fmt.Appendf(escaped, `\u%04x`, unit)
			}
		}
		if _, err := os.Stdout.Write(escaped); err != nil {
			return err
		}
	}
	return nil
}

func spamReleaseCommand(g *globals) *cobra.Command {
	return withSpamQuery(g, &cobra.Command{
		Use:   "release TARGET",
		Short: "Deliver a publisher's held events, and trust it for their type",
		Long: `Deliver what is held to the subscribers who have not had it, and forget the reports.
The publisher's later events of that type are not held.`,
		Example: "  weir spam release gauge-7\n  weir spam release gauge-7 --type river",
	}, func(s *session, query admin.SpamQuery) error {
		return decide(s, admin.SpamRelease, query, func(d admin.SpamDecision) string {
			return fmt.Sprintf("Released %s of %s from %s. Its later events of that type are not held.", events(d.Events), d.Type, partyOf(d.Name, d.Publisher))
		})
	})
}

func spamConfirmCommand(g *globals) *cobra.Command {
	return withSpamQuery(g, &cobra.Command{
		Use:   "confirm TARGET",
		Short: "Discard a publisher's held events as spam, and penalise it",
		Long: `Discard what is held, for good, and move the publisher one step up the ladder:
throttled, quarantined, listed. "weir unban" undoes the step.`,
		Example: "  weir spam confirm watches\n  weir spam confirm watches --type chat",
	}, func(s *session, query admin.SpamQuery) error {
		return decide(s, admin.SpamConfirm, query, func(d admin.SpamDecision) string {
			done := fmt.Sprintf("Discarded %s of %s from %s.", events(d.Events), d.Type, partyOf(d.Name, d.Publisher))
			switch v := d.Verdict; {
			case v == nil:
				return done + " It has no new penalty; `weir why " + d.Publisher.String() + "` shows its standing."
			case v.Observed:
				return done + fmt.Sprintf(" It would be %s until %s, but the policy only observes.", v.Step, timestamp(v.Until))
			default:
				return done + fmt.Sprintf(" It is %s until %s; `weir unban %s` undoes that.", v.Step, timestamp(v.Until), d.Publisher)
			}
		})
	})
}

func decide(s *session, method admin.Method[admin.SpamQuery, admin.SpamDecision], query admin.SpamQuery, describe func(admin.SpamDecision) string) error {
	decisions, err := callAboutHeld(s, method, query)
	if err == nil && len(decisions) == 0 {
		note("Nothing of %s awaits a decision; `weir spam list` shows what does.", printable(query.Target))
	}
	for _, d := range decisions {
		if err := report(s.globals, d, "%s", describe(d)); err != nil {
			return err
		}
	}
	return err
}
