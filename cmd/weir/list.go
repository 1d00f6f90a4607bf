package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"regexp"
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
	cmd := withSession(g, &cobra.Command{
		Use:   "list",
		Short: "Show, import and export the blocklists that the relay enforces and serves",
		Long: `Print the relay's own lists. Beside the imported ones, "manual" holds the bans, "allowed"
the exemptions, and "ladder" the identities that verdicts have listed.`,
		Example: "  weir list\n  weir list import drop.txt --replace\n  weir list export drop",
	}, func(s *session, _ []string) error {
		return callTable(s, admin.Lists, admin.None{}, "LIST ENTRIES CHANGED BY", func(l admin.List) []string {
			return []string{l.Name, strconv.Itoa(l.Entries), timestamp(l.Changed), l.By}
		})
	})
	cmd.AddCommand(listImportCommand(g), listExportCommand(g), listRemoveCommand(g))
	return cmd
}

func formatFlag(cmd *cobra.Command, format *string, formats []string, usage string) {
	names := strings.Join(formats, ", ")
	cmd.Flags().StringVar(format, "format", *format, "the file's `FORMAT`: "+names+usage)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if cmd.Flags().Changed("format") && !slices.Contains(formats, *format) {
			return badInputf("%.40q is not a list format; use one of %s", *format, names)
		}
		return nil
	}
}

func listExportCommand(g *globals) *cobra.Command {
	format := "plain"
	cmd := withSession(g, &cobra.Command{
		Use:   "export [LIST]",
		Short: "Print one list, or all that the relay lists",
		Long: `Print one list. With no LIST, print all that the relay lists as one, less what is
allowed. It warns of whatever the format cannot hold. Only --json has private reasons.`,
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
		if slices.ContainsFunc(listings, func(l lists.Listing) bool { return l.Note != "" }) {
			note("Private reasons are left out; --json has them.")
		}
		return err
	})
	formatFlag(cmd, &format, listfile.Formats, "")
	return cmd
}

func fetchList(s *session, list admin.Target) ([]lists.Listing, error) {
	batches, err := longExchange(s, func(ctx context.Context, conn *adminclient.Conn) ([]admin.Batch, error) {
		return adminclient.Do(ctx, conn, admin.ListExport, list)
	})
	if err != nil {
		return nil, err
	}
	return lists.Unpack(batches)
}

func printListings(listings []lists.Listing) error {
	for _, l := range listings {
		err := printJSON(struct {
			Entry  string `json:"entry"`
			Except bool   `json:"except,omitzero"`
			Code   uint8  `json:"code,omitzero"`
			admin.Reasons
			Until time.Time `json:"until,omitzero"`
		}{l.String(), l.Except, l.Code, l.Reasons(), l.Until})
		if err != nil {
			return err
		}
	}
	return nil
}

func listRemoveCommand(g *globals) *cobra.Command {
	return withSession(g, &cobra.Command{
		Use:     "remove LIST",
		Short:   "Drop a whole list",
		Example: "  weir list remove drop",
	}, func(s *session, args []string) error {
		l, err := callOne(s, admin.ListRemove, admin.Target{Target: args[0]})
		if err != nil {
			return err
		}
		return report(g, l, "Removed the list %s, with its %s.", l.Name, plural(l.Entries, "entry", "entries"))
	})
}

// unnamedList takes what is imported from standard input without --name.
const unnamedList = "imported"

func listImportCommand(g *globals) *cobra.Command {
	var (
		request admin.Import
		format  string
	)
	cmd := withSession(g, &cobra.Command{
		Use:   "import [FILE]",
		Short: "Load a blocklist, which the relay then enforces and serves",
		Long: `Load a blocklist from FILE or standard input, gzipped or not. It takes effect whole or
not at all. The list is called after the file. Entries are added to those of an earlier
import of that name, unless --replace puts them in their place.`,
		Example: "  weir list import drop.txt --replace\n  weir list import zone.txt --name partners --format rbldnsd",
	}, func(s *session, args []string) (err error) {
		path := cmp.Or(cmp.Or(args...), "-")
		if request.List, err = listName(request.List, path); err != nil {
			return err
		}
		file, err := readList(path, format)
		if err != nil {
			return err
		}
		noteWarnings(file.Warnings)
		done, err := upload(s, request, file.Listings)
		if err != nil {
			return err
		}
		err = report(g, struct {
			admin.Imported
			Format   string   `json:"format"`
			Warnings []string `json:"warnings"`
		}{done, file.Format, file.Warnings}, "Imported %s, read as %s. The list %s had %d and now has %d.",
			plural(done.Read, "entry", "entries"), file.Format, done.Name, done.Before, done.Entries)
		noteMode(done.Mode)
		return err
	})
	cmd.Flags().StringVar(&request.List, "name", "", "the list's `NAME` (default the file's, or \""+unnamedList+"\")")
	cmd.Flags().BoolVar(&request.Replace, "replace", false, "drop what the list had before")
	formatFlag(cmd, &format, listfile.ReadFormats, " (default by its content)")
	return cmd
}

var notInListName = regexp.MustCompile(`[^a-z0-9_-]+`)

func listName(given, path string) (string, error) {
	name := given
	if name == "" && path == "-" {
		return unnamedList, nil
	} else if name == "" {
		name = strings.TrimSuffix(strings.ToLower(filepath.Base(path)), ".gz")
		name = strings.Trim(notInListName.ReplaceAllString(strings.TrimSuffix(name, filepath.Ext(name)), "-"), "-_")
		if name == lists.Allowed || name == lists.Manual {
			return "", badInputf("the list %q has a meaning of its own; give --name %[1]s if you mean that one, or else another name", name)
		}
	}
	if err := admin.CheckListName(name); err != nil {
		return "", badInput{err}
	}
	return name, nil
}

func readList(path, format string) (file listfile.List, err error) {
	in, err := openInput(path, "name a blocklist file, or - for standard input")
	if err != nil {
		return file, err
	}
	defer in.Close()
	prompt(in, "a list")
	if format == "" && strings.Contains(filepath.Base(path), ".dnset") {
		format = "dnset"
	}
	file, err = listfile.Read(in, format)
	if _, ok := errors.AsType[*listfile.BadLines](err); ok {
		return file, badInputf("%s: %w\nnothing was imported; mend those lines, or name the right --format", in.Name(), err)
	} else if err != nil {
		return file, badInputf("nothing was imported from %s: %w", in.Name(), err)
	}
	return file, nil
}

func upload(s *session, request admin.Import, listings []lists.Listing) (admin.Imported, error) {
	request.Upload = rand.Text()
	return longExchange(s, func(ctx context.Context, conn *adminclient.Conn) (admin.Imported, error) {
		request.Parts = 0
		for batch := range lists.Pack(slices.Values(listings)) {
			if _, err := adminclient.Do(ctx, conn, admin.ListStage, admin.Part{Upload: request.Upload, Number: request.Parts, Batch: batch}); err != nil {
				return admin.Imported{}, err
			}
			request.Parts++
		}
		return doOne(ctx, conn, admin.ListImport, request)
	})
}
