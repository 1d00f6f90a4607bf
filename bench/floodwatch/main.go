// Command floodwatch measures the default policy against its targets: whom it troubles among
// honest publishers, how far spam reaches, and how soon sweeps are found. It prints Markdown.
// docs/reference/floodwatch.md says how.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/internal/testing/sweeps"
	"github.com/weir-relay/weir/relay"
)

// minLines is enough for a model to be fitted before the first abuse.
const minLines = sweeps.Prelude

// A trace is honest traffic.
type trace struct {
	name  string
	lines []sweeps.Line
}

// A study is the traces, and how abuse is drawn for them.
type study struct {
	traces    []trace
	seed      uint64
	campaigns int
}

var tables = map[string]func(*study) *table{
	"honest": (*study).honestTraces, "jobs": (*study).honestJobs, "spam": (*study).tactics,
	"forms": (*study).forms, "reworded": (*study).reworded, "sweeps": (*study).sweeps, "cost": (*study).costs,
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("floodwatch: ")
	var s study
	only := flag.String("tables", "honest,jobs,spam,forms,reworded,sweeps", "print these `tables`; there is also cost")
	flag.IntVar(&s.campaigns, "campaigns", 12, "spam campaigns of each kind, dealt over the traces; each trace gets at least one")
	flag.Uint64Var(&s.seed, "seed", 1, "chooses all that is made up")
	flag.Parse()
	if flag.NArg() == 0 {
		log.Fatal("name traces of honest traffic: JSON lines with time, publisher, type and event, gzipped or not")
	}
	for _, path := range flag.Args() {
		lines, err := sweeps.ReadFile(path)
		if err != nil {
			log.Fatalf("%s: %v", path, err)
		}
		if len(lines) < minLines {
			log.Fatalf("%s has %d events; use a trace of at least %d", path, len(lines), minLines)
		}
		name, _, _ := strings.Cut(filepath.Base(path), ".")
		s.traces = append(s.traces, trace{name, lines})
	}
	missed := 0
	for name := range strings.SplitSeq(*only, ",") {
		if tables[name] == nil {
			log.Fatalf("there is no table %q; choose among %v", name, slices.Sorted(maps.Keys(tables)))
		}
		t := tables[name](&s)
		fmt.Println(t)
		missed += t.missed
	}
	fmt.Printf("Figures that miss their target, in bold: %d.\n", missed)
}

// A table is figures under a heading, in Markdown.
type table struct {
	strings.Builder
	missed int
}

func newTable(title string, columns ...string) *table {
	t := new(table)
	fmt.Fprintf(t, "### %s\n\n", title)
	t.row(columns...)
	fmt.Fprintf(t, "%s|\n", strings.Repeat("|---", len(columns)))
	return t
}

func (t *table) row(cells ...string) { fmt.Fprintf(t, "| %s |\n", strings.Join(cells, " | ")) }

// judged returns a figure, in bold if it misses its target.
func (t *table) judged(figure string, met bool) string {
	if met {
		return figure
	}
	t.missed++
	return "**" + figure + "**"
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

// replay runs lines through the default policy.
func replay(lines []sweeps.Line) *relay.Replayed {
	var text bytes.Buffer
	if err := sweeps.Write(&text, lines); err != nil {
		log.Fatal(err)
	}
	replayed, err := relay.ReplayEvents(&text, nil)
	if err != nil {
		log.Fatal(err)
	}
	return replayed
}

// invited returns the lines with other invites. A publisher that has none is named.
func invited(lines []sweeps.Line, invite func(sweeps.Line) string) []sweeps.Line {
	lines = slices.Clone(lines)
	for i, l := range lines {
		lines[i].Invite = invite(l)
	}
	return lines
}

func named(sweeps.Line) string { return "" }

// each measures the items on all cores, and returns the results in order.
func each[Item, Result any](items []Item, measure func(Item) Result) []Result {
	results := make([]Result, len(items))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, item := range items {
		workers.Go(func() error {
			results[i] = measure(item)
			return nil
		})
	}
	_ = workers.Wait() // none fails
	return results
}
