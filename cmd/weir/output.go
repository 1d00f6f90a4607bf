package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/textfile"
)

const (
	bufferSize = 64 << 10
	clearLine  = "\r\x1b[K"
)

var stderrIsTerminal = isTerminal(os.Stderr)

// note prints a line on standard error, over any progress that shows there.
func note(format string, args ...any) {
	if stderrIsTerminal {
		format = clearLine + format
	}
	stderr.print(fmt.Sprintf(format+"\n", args...))
}

func plural[N int | int64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

func events[N int | int64](n N) string { return plural(n, "event", "events") }

// jsonLines returns a line for each value, with the keys of maps in order.
func jsonLines[Value any](values ...Value) (lines []byte, _ error) {
	for _, value := range values {
		line, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
		if err != nil {
			return nil, err
		}
		lines = append(append(lines, line...), '\n')
	}
	return lines, nil
}

func printJSON[Value any](values ...Value) error {
	lines, err := jsonLines(values...)
	if len(lines) > 0 {
		_, err = stdout.Write(lines)
	}
	return err
}

// printResult prints a line of text, or with --json the result itself.
func printResult[Result any](g *globals, result Result, text string) error {
	if g.json {
		return printJSON(result)
	}
	_, err := fmt.Fprintln(stdout, text)
	return err
}

// printTable prints a row for each item, or with --json the items themselves.
func printTable[Item any](g *globals, items []Item, heading string, row func(Item) []string) error {
	if g.json {
		return printJSON(items...)
	}
	if len(items) == 0 {
		note("There are none.")
		return nil
	}
	rows := [][]string{strings.Fields(heading)}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return printRows(rows)
}

func printRows(rows [][]string) error {
	w := tabwriter.NewWriter(stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(printable(cell), "-")
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	return w.Flush()
}

var printable = textfile.Printable

// report tells a person what was done, and with --json also prints it.
func report(g *globals, done any, format string, args ...any) error {
	note("%s", printable(fmt.Sprintf(format, args...)))
	if g.json {
		return printJSON(done)
	}
	return nil
}

// partyOf adds the start of the id, if there is one, since names need not be unique.
func partyOf(name string, id identity.ID) string {
	if id == (identity.ID{}) {
		return name
	}
	return name + " (" + id.String()[:8] + ")"
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func noteWarnings(warnings []string) {
	for _, warning := range warnings {
		note("warning: %s", printable(warning))
	}
}

// showProgress keeps a count of events on a terminal up to date, until stop.
func showProgress(count *atomic.Int64, what string) (stop func()) {
	if !stderrIsTerminal {
		return func() {}
	}
	done := make(chan struct{})
	go func() {
		for shown := int64(0); ; {
			select {
			case <-done:
				return
			case <-time.After(200 * time.Millisecond):
			}
			if n := count.Load(); n != shown {
				shown = n
				stderr.print(clearLine + events(n) + " " + what)
			}
		}
	}()
	return func() {
		done <- struct{}{}
		stderr.print(clearLine)
	}
}
