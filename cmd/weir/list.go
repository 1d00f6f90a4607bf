package main

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/blacklist/listfile"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/internal/admin"
)

func listCommand(g *globals) *cobra.Command {
	cmd := calling(g, &cobra.Command{
		Use:   "list",
		Short: "Show, import and export the blocklists that the relay enforces and serves",
		Long: `Print the relay's own lists. Beside the imported ones, "manual" holds the bans, "allowed"
the exemptions, and "ladder" the identities that verdicts have listed.`,
		Example: "  weir list\n  weir list import drop.txt --replace\n  weir list export drop",
	}, func(s *session, _ []string) error {
		lists, err := call(s, admin.Lists, admin.None{})
		if err != nil {
			return err
		}
		return printTable(g, lists, "LIST ENTRIES CHANGED BY", func(l admin.List) []string {
			return []string{l.Name, strconv.Itoa(l.Entries), when(l.Changed), l.By}
		})
	})
	cmd.AddCommand(listImportCommand(g), listExportCommand(g), listRemoveCommand(g))
	return cmd
}

func formatFlag(cmd *cobra.Command, format *string, usage string) {
	names := strings.Join(listfile.Formats, ", ")
	cmd.Flags().StringVar(format, "format", *format, "the file's `FORMAT`: "+names+usage)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if cmd.Flags().Changed("format") && !slices.Contains(listfile.Formats, *format) {
			return badInputf("%.40q is not a list format; use one of %s", *format, names)
		}
		return nil
	}
}

func listExportCommand(g *globals) *cobra.Command {
	format := "plain"
	cmd := calling(g, &cobra.Command{
		Use:   "export [LIST]",
		Short: "Print one list, or all that the relay lists",
		Long: `Print one list. With no LIST, print all that the relay lists as one, less what is
allowed. It warns of whatever the format cannot hold.`,
		Example: "  weir list export > all.txt\n  weir list export manual --format rbldnsd",
	}, func(s *session, args []string) error {
		listings, err := fetchList(s, admin.Target{Target: strings.Join(args, "")})
		if err != nil {
			return err
		}
		if g.json {
			return printListings(listings)
		}
		lost, err := listfile.Write(os.Stdout, format, listings)
		noteWarnings(lost)
		return err
	})
	formatFlag(cmd, &format, "")
	return cmd
}

func fetchList(s *session, list admin.Target) ([]lists.Listing, error) {
	var batches []admin.Batch
	err := s.atLength(func(ctx context.Context, conn *adminclient.Conn) (err error) {
		batches, err = adminclient.Do(ctx, conn, admin.ListExport, list)
		return err
	})
	if err != nil {
		return nil, err
	}
	return lists.Unpack(batches)
}

func printListings(listings []lists.Listing) error {
	for _, l := range listings {
		err := printJSON(struct {
			Entry  string    `json:"entry"`
			Except bool      `json:"except,omitzero"`
			Code   uint8     `json:"code,omitzero"`
			Reason string    `json:"reason,omitempty"`
			Until  time.Time `json:"until,omitzero"`
		}{l.String(), l.Except, l.Code, l.Reason, l.Until})
		if err != nil {
			return err
		}
	}
	return nil
}

func noteWarnings(warnings []string) {
	for _, warning := range warnings {
		note("warning: %s", printable(warning))
	}
}

func listRemoveCommand(g *globals) *cobra.Command {
	return calling(g, &cobra.Command{
		Use:     "remove LIST",
		Short:   "Drop a whole list",
		Example: "  weir list remove drop",
	}, func(s *session, args []string) error {
		l, err := callOne(s, admin.ListRemove, admin.Target{Target: args[0]})
		if err != nil {
			return err
		}
		return report(g, l, "Removed the list %s, with its %s.", l.Name, entries(l.Entries))
	})
}

func entries(n int) string {
	if n == 1 {
		return "1 entry"
	}
	return strconv.Itoa(n) + " entries"
}
