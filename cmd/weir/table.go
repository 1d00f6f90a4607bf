package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/textfile"
)

// printTable prints a row for each item, or with --json the items themselves.
func printTable[Item any](g *globals, items []Item, heading string, row func(Item) []string) error {
	if g.json {
		for _, item := range items {
			if err := printJSON(item); err != nil {
				return err
			}
		}
		return nil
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
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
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

func when(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func (d duration) seconds() admin.Seconds { return admin.Seconds(time.Duration(d).Seconds()) }
