package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
)

func policyReplayCommand(g *globals) *cobra.Command {
	var source, against string
	var eachEvent bool
	cmd := &cobra.Command{
		Use:   "replay TRACE",
		Short: "Show what a policy would have refused, marked or held of past traffic",
		Long: `Run past traffic through a relay's admission chain, on the traffic's own clock,
and show who would be refused, marked or held, and why. It needs no home and no network.

TRACE is the folder of ` + "`weir relay --record`" + `, one of its files, or - for standard
input. It can also be a plain trace, gzipped or not, in time order, with lines like
  {"time": "2024-05-01T12:00:00Z", "publisher": "NAME", "type": "TYPE", "event": {...}}
Its publishers are unrelated, unless their lines give the same "invite" or "address".
Those with an "invite" are strangers, and the others are named.`,
		Example: `  weir policy replay recording --policy site.toml
  weir policy replay recording --policy new.toml --against old.toml
  weir policy replay quakes.jsonl.gz --json
  weir policy replay quakes.jsonl.gz --events`,
		RunE: func(_ *cobra.Command, args []string) error {
			if eachEvent && against != "" {
				return badInputf("--events shows one policy; leave out --against, and run it once for each")
			}
			policy, err := loadPolicy(source)
			if err != nil {
				return err
			}
			var old *policies.Policy
			if against != "" {
				if old, err = loadPolicy(against); err != nil {
					return err
				}
			}
			return replay(g, args[0], policy, old, eachEvent)
		},
	}
	cmd.Flags().StringVar(&source, "policy", "default", "the policy to try: a `FILE` or a preset's name")
	cmd.Flags().StringVar(&against, "against", "", "show only the parties that the policy `OLD` treats differently")
	cmd.Flags().BoolVar(&eachEvent, "events", false, "print what became of each line of a plain trace, as JSON")
	return cmd
}

func replay(g *globals, name string, policy, old *policies.Policy, eachEvent bool) error {
	in, err := openTrace(name)
	if err != nil {
		return badInputf("%w; name a trace, a recording's folder, or - for standard input", err)
	}
	defer in.Close()
	var after, before *relay.Replayed
	switch {
	case eachEvent:
		after, err = relay.ReplayEvents(in, policy)
	case old == nil:
		after, err = relay.Replay(in, policy)
	default:
		after, before, err = replayBoth(in, policy, old)
	}
	if name == "-" {
		name = "standard input"
	}
	if err != nil {
		return badInputf("%s: %s", name, printable(err.Error()))
	}
	noteWarnings(after.Warnings)
	if eachEvent {
		defer note("%s", summary(after.Outcomes))
		out := bufio.NewWriterSize(stdout, bufferSize)
		for fate := range after.Fates {
			line, _ := jsonLines(fate) // it has only words and a finite number
			_, _ = out.Write(line)     // Flush has the error
		}
		return out.Flush()
	}
	if old != nil {
		return printChanges(g, before.Outcomes, after.Outcomes)
	}
	return printOutcomes(g, after.Outcomes)
}

func openTrace(name string) (io.ReadCloser, error) {
	if name != "-" {
		return relay.OpenTrace(name)
	}
	prompt(os.Stdin, "a trace")
	return os.Stdin, nil
}

// replayBoth reads the trace once, since it may be a pipe or still growing.
func replayBoth(in io.Reader, policy, old *policies.Policy) (after, before *relay.Replayed, err error) {
	copied, copier := io.Pipe()
	var second sync.WaitGroup
	var oldErr error
	second.Go(func() {
		before, oldErr = relay.Replay(copied, old)
		_, _ = io.Copy(io.Discard, copied) // lets the first reach the same fault
	})
	after, err = relay.Replay(io.TeeReader(in, copier), policy)
	copier.Close()
	second.Wait()
	return after, before, cmp.Or(err, oldErr)
}

func printOutcomes(g *globals, all []relay.Outcome) error {
	defer note("%s", summary(all))
	if g.json {
		return printJSON(all...)
	}
	rows := [][]string{strings.Fields("PUBLISHER EVENTS ACCEPTED FINDINGS WHY")}
	label := labeller(all)
	for _, o := range all {
		if found := findings(o); found != "" {
			rows = append(rows, []string{label(o), strconv.Itoa(o.Events), strconv.Itoa(o.Accepted), found, explanation(o)})
		}
	}
	if len(rows) == 1 {
		_, err := fmt.Println("Nobody would be refused, slowed, marked or held.")
		return err
	}
	return printRows(rows)
}

// A change is an outcome, with the one that the old policy gave.
type change struct {
	relay.Outcome
	Against relay.Outcome `json:"against"`
}

// printChanges takes two replays of one trace, which have the same identities.
func printChanges(g *globals, before, after []relay.Outcome) error {
	var changes []change
	for i, o := range after {
		if findings(o) != findings(before[i]) {
			changes = append(changes, change{o, before[i]})
		}
	}
	defer note("Old policy: %s\nNew policy: %s\nThe outcome differs for %d of them.", summary(before), summary(after), len(changes))
	if len(changes) == 0 && !g.json {
		_, err := fmt.Println("The two policies treat everyone alike.")
		return err
	}
	label := labeller(after)
	return printTable(g, changes, "PUBLISHER EVENTS ACCEPTED OLD NEW WHY", func(c change) []string {
		accepted := fmt.Sprintf("%d -> %d", c.Against.Accepted, c.Accepted)
		return []string{label(c.Outcome), strconv.Itoa(c.Events), accepted, findings(c.Against), findings(c.Outcome), explanation(c.Outcome)}
	})
}

// labeller adds the id to a name that several identities have.
func labeller(all []relay.Outcome) func(relay.Outcome) string {
	uses := map[string]int{}
	for _, o := range all {
		uses[o.Publisher]++
	}
	return func(o relay.Outcome) string {
		if uses[o.Publisher] > 1 {
			return o.Publisher + " " + o.ID.String()
		}
		return o.Publisher
	}
}

// findings is empty for an identity that the policy left alone.
func findings(o relay.Outcome) string {
	var parts []string
	if o.FlaggedAt != nil {
		parts = append(parts, fmt.Sprintf("flagged at event %d", *o.FlaggedAt))
	}
	if o.Step != "" {
		parts = append(parts, o.Step)
	}
	for _, c := range []struct {
		form   string
		counts map[string]int
	}{
		{"refused %d %s", o.Refused}, {"observed %d %s", o.Observed},
		{"requests refused %d %s", o.RefusedRequests}, {"requests observed %d %s", o.ObservedRequests},
	} {
		for _, reason := range slices.Sorted(maps.Keys(c.counts)) {
			parts = append(parts, fmt.Sprintf(c.form, c.counts[reason], reason))
		}
	}
	for _, c := range []struct {
		form  string
		count int
	}{{"marked %d", o.Marked}, {"held %d", o.Held}, {"delayed %d", o.Delayed}, {"slowed %d", o.Slowed}} {
		if c.count > 0 {
			parts = append(parts, fmt.Sprintf(c.form, c.count))
		}
	}
	return strings.Join(parts, ", ")
}

// explanation is the verdict, or else the sentence of the commonest reason, or else advice.
func explanation(o relay.Outcome) string {
	var why string
	var most int
	for _, reason := range slices.Sorted(maps.Keys(o.Why)) {
		if n := o.Refused[reason] + o.Observed[reason] + o.RefusedRequests[reason] + o.ObservedRequests[reason]; n > most {
			why, most = o.Why[reason], n
		}
	}
	return cmp.Or(o.Verdict, why, o.Advice)
}

func summary(all []relay.Outcome) string {
	var sent, accepted, marked, held, delayed, affected, flagged int
	for _, o := range all {
		sent, accepted = sent+o.Events, accepted+o.Accepted
		marked, held, delayed = marked+o.Marked, held+o.Held, delayed+o.Delayed
		if findings(o) != "" {
			affected++
		}
		if o.FlaggedAt != nil {
			flagged++
		}
	}
	var suspect string
	if marked+held+delayed > 0 {
		suspect = fmt.Sprintf(" (%d marked, %d held, %d delayed)", marked, held, delayed)
	}
	return fmt.Sprintf("%s, %d accepted%s, %d refused. Identities: %d, affected %d, flagged %d.",
		events(sent), accepted, suspect, sent-accepted, len(all), affected, flagged)
}
