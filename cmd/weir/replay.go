package main

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
)

func policyReplayCommand(g *globals) *cobra.Command {
	var source, against string
	cmd := &cobra.Command{
		Use:   "replay TRACE",
		Short: "Show what a policy would have refused of past traffic",
		Long: `Run past traffic through a relay's admission chain, on the traffic's own clock,
and show who would be refused and why. It needs no home and no network.

TRACE is the folder of ` + "`weir relay --record`" + `, one of its files, or - for standard
input. It can also be a plain trace, gzipped or not, in time order, with lines like
  {"time": "2024-05-01T12:00:00Z", "publisher": "NAME", "type": "TYPE", "event": {...}}
Its publishers are unrelated, unless their lines give the same "invite" or "address".`,
		Example: `  weir policy replay recording --policy site.toml
  weir policy replay recording --policy new.toml --against old.toml
  weir policy replay quakes.jsonl.gz --json`,
		Args: checkArgs,
		RunE: func(_ *cobra.Command, args []string) error {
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
			return replay(g, args[0], policy, old)
		},
	}
	cmd.Flags().StringVar(&source, "policy", "default", "the policy to try: a `FILE` or a preset's name")
	cmd.Flags().StringVar(&against, "against", "", "show only who fares differently than under the policy `OLD`")
	return cmd
}

func replay(g *globals, name string, policy, old *policies.Policy) error {
	in, err := openTrace(name)
	if err != nil {
		return badInputf("%w; name a trace, a recording's folder, or - for standard input", err)
	}
	defer in.Close()
	after, before, err := replayBoth(in, policy, old)
	if name == "-" {
		name = "standard input"
	}
	if err != nil {
		return badInputf("%s: %s", name, printable(err.Error()))
	}
	for _, warning := range after.Warnings {
		note("warning: %s", warning)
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
	if term.IsTerminal(int(os.Stdin.Fd())) {
		note("Reading a trace from the terminal; end with Ctrl-D.")
	}
	return os.Stdin, nil
}

// replayBoth reads the trace once, since it may be a pipe or still growing.
func replayBoth(in io.Reader, policy, old *policies.Policy) (after, before *relay.Replayed, err error) {
	if old == nil {
		after, err = relay.Replay(in, policy)
		return after, nil, err
	}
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

// printSorted prints an object a line, with the keys of maps in order.
func printSorted[Item any](items []Item) error {
	out := bufio.NewWriterSize(os.Stdout, bufferSize)
	for _, item := range items {
		if err := json.MarshalWrite(out, item, json.Deterministic(true)); err != nil {
			return err
		}
		_ = out.WriteByte('\n') // Flush reports it
	}
	return out.Flush()
}
