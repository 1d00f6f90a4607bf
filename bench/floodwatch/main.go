// Command floodwatch measures how well the default policy catches sweeps that are mixed
// into honest traces, and whom it flags wrongly. docs/floodwatch.md says how.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir-relay/weir/internal/testing/sweeps"
)

// minLines is enough for a model to be fitted before the first sweep.
const minLines = 3000

// A row is one case on one trace.
type row struct {
	Trace string `json:"trace"`
	Case  string `json:"case"`

	Sweepers int `json:"sweepers,omitzero"`
	Caught   int `json:"caught"`
	// Median is the events that a caught sweeper had sent at its verdict.
	Median int `json:"median,omitzero"`
	// Leaked is the most events that one campaign got accepted.
	Leaked int `json:"leaked,omitzero"`

	Honest  int      `json:"honest"`
	Flagged []string `json:"flagged"`
}

// A cost is one figure of what the detector uses.
type cost struct {
	Trace string  `json:"trace"`
	Case  string  `json:"case"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
}

type options struct {
	json      bool
	only      []string
	campaigns int
	seed      uint64
}

func main() {
	log.SetFlags(0)
	var o options
	flag.BoolVar(&o.json, "json", false, "print one JSON object a line")
	flag.Func("case", "run only these `cases`, separated by commas", func(s string) error { o.only = strings.Split(s, ","); return nil })
	flag.IntVar(&o.campaigns, "campaigns", 12, "sweeps of each kind in a trace")
	flag.Uint64Var(&o.seed, "seed", 1, "chooses the sweeps")
	flag.Parse()
	if flag.NArg() == 0 {
		log.Fatal("floodwatch: name traces of honest traffic: JSON lines with time, publisher, type and event, gzipped or not")
	}
	for _, path := range flag.Args() {
		if err := o.measure(path); err != nil {
			log.Fatalf("floodwatch: %s: %v", path, err)
		}
	}
}

func (o *options) wants(name string) bool { return o.only == nil || slices.Contains(o.only, name) }

func (o *options) measure(path string) error {
	trace, err := sweeps.ReadFile(path)
	if err != nil {
		return err
	}
	if len(trace) < minLines {
		return fmt.Errorf("it has %d events; use a trace of at least %d", len(trace), minLines)
	}
	name, _, _ := strings.Cut(filepath.Base(path), ".")
	for r, err := range o.cases(trace) {
		if err != nil {
			return err
		}
		r.Trace = name
		o.print(r)
	}
	if o.wants("cost") {
		for _, c := range costs(trace) {
			c.Trace = name
			o.print(c)
		}
	}
	return nil
}

func (o *options) print(figure fmt.Stringer) {
	if o.json {
		_ = json.NewEncoder(os.Stdout).Encode(figure) // a closed output ends the program by its signal
	} else {
		fmt.Println(figure)
	}
}

func (r row) String() string {
	text := fmt.Sprintf("%-12s %-14s honest flagged %d of %-5d", r.Trace, r.Case, len(r.Flagged), r.Honest)
	if r.Sweepers > 0 {
		text += fmt.Sprintf(" caught %3d of %-3d median %-3d most leaked %d", r.Caught, r.Sweepers, r.Median, r.Leaked)
	}
	if len(r.Flagged) > 0 {
		text += fmt.Sprintf(" %q", r.Flagged[:min(len(r.Flagged), 4)])
	}
	return text
}

func (c cost) String() string {
	return fmt.Sprintf("%-12s %-14s %.0f %s", c.Trace, c.Case, c.Value, c.Unit)
}
