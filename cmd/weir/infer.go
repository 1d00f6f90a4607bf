package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client/eventfile"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/schema"
)

func inferCommand(g *globals) *cobra.Command {
	var name string
	var strict bool
	var input inputFlags
	cmd := &cobra.Command{
		Use:   "infer [FILE]",
		Short: "Draft a JSON Schema from sample events, with no relay and no home",
		Long: `Draft a JSON Schema that accepts every sample, and leaves room for events unlike them.

It sets no bounds and requires nothing. Each attribute's "$comment" says what the samples
showed, so that you can add those yourself.`,
		Example: "  weir type infer quakes.jsonl --name quake > quake.json",
		RunE: func(_ *cobra.Command, args []string) error {
			title, err := draftTitle(name, args)
			if err != nil {
				return err
			}
			samples, err := surveyInput(&input, args)
			if err != nil {
				return err
			}
			draft, err := samples.Draft(title, strict)
			if err != nil {
				return err
			}
			if err := printDraft(draft.Text, g.json); err != nil {
				return err
			}
			note("Drafted from %s. Add the bounds, enums and required attributes that you know to hold.", events(samples.Events()))
			if draft.Partial {
				note("Some keys are left undeclared, since they are too many or look like data.")
			}
			if title == "" {
				note(`The draft has no "title", which names the type; add one, or use --name.`)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&name, "name", "", "the type's `NAME`, for the schema's title (default: the file's name)")
	cmd.Flags().BoolVar(&strict, "strict", false, "require what every sample has, and refuse attributes and types that none has")
	input.register(cmd)
	return cmd
}

func draftTitle(name string, args []string) (string, error) {
	if name != "" {
		if err := event.CheckType(name); err != nil {
			return "", badInputf("--name: %w", err)
		}
		return name, nil
	}
	if len(args) == 0 || args[0] == "-" {
		return "", nil
	}
	if info, err := os.Stat(args[0]); err == nil && info.Mode().IsRegular() {
		base := filepath.Base(args[0])
		if strings.EqualFold(filepath.Ext(base), ".gz") {
			base = base[:len(base)-len(".gz")]
		}
		if stem := strings.TrimSuffix(base, filepath.Ext(base)); event.CheckType(stem) == nil {
			name = stem
		}
	}
	return name, nil
}

func surveyInput(input *inputFlags, args []string) (*schema.Survey, error) {
	in, err := input.open(args)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	var count atomic.Int64
	defer showProgress(&count, "read")()
	samples := new(schema.Survey)
	for r := eventfile.Open(in, input.Options); ; count.Add(1) {
		e, err := readEvent(r)
		switch {
		case errors.Is(err, io.EOF) && samples.Events() == 0:
			return nil, badInputf("there are no events to draft a schema from; give some JSON objects, or rows below a header")
		case errors.Is(err, io.EOF):
			return samples, nil
		case err != nil:
			return nil, err
		}
		samples.Add(e)
		if samples.Events() == 1 {
			if _, enveloped := unwrap(e); enveloped {
				note("These look like lines of a trace or of `sub --signed`; to draft from the events in them, pipe them through `jq -c .event`.")
			}
		}
	}
}

func printDraft(text []byte, oneLine bool) error {
	if oneLine {
		d, err := schema.Parse(text)
		if err != nil {
			return err
		}
		text = []byte(string(d.JSON) + "\n")
	}
	_, err := os.Stdout.Write(text)
	return err
}
