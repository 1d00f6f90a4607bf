package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/internal/units"
)

func typeCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "type",
		Short: "Create and find event types, and draft their schemas",
		Example: `  weir type infer quakes.jsonl --name quake > quake.json
  weir type create quake.json --description 'Earthquakes worldwide'
  weir type find earthquake`,
		Args: cobra.NoArgs,
		RunE: needSubcommand,
	}
	cmd.AddCommand(
		inferCommand(g), typeCreateCommand(g), typeUpdateCommand(g), typeExtendCommand(g), typeRetireCommand(g),
		typeFindCommand(g), typeShowCommand(g),
	)
	return cmd
}

// A moment is a flag's value: a time, a date, or a duration from now.
type moment struct {
	time.Time
	past bool // a duration counts back
}

func (m *moment) String() string { return when(m.Time) }
func (m *moment) Type() string   { return "time" }

func (m *moment) Set(text string) error {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			m.Time = t.UTC()
			return nil
		}
	}
	if text == "now" {
		text = "0s"
	}
	d, err := units.ParseDuration(text)
	if err != nil {
		return errors.New("give a time such as 2031-05-01T12:00:00Z, a date, a duration such as 30d, or now")
	}
	if m.past {
		d = -d
	}
	m.Time = time.Now().Add(d).UTC()
	return nil
}
