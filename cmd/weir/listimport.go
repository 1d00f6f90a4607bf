package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weir-relay/weir/blacklist/listfile"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/internal/admin"
)

// unnamedList takes what is imported from standard input without --name.
const unnamedList = "imported"

func listImportCommand(g *globals) *cobra.Command {
	var (
		request admin.Import
		format  string
	)
	cmd := calling(g, &cobra.Command{
		Use:   "import [FILE]",
		Short: "Load a blocklist, which the relay then enforces and serves",
		Long: `Load a blocklist from FILE or standard input, gzipped or not. It takes effect whole or
not at all. The list is called after the file. Entries are added to those of an earlier
import of that name, unless --replace puts them in their place.`,
		Example: "  weir list import drop.txt --replace\n  weir list import zone.txt --name partners --format rbldnsd",
	}, func(s *session, args []string) (err error) {
		var path string
		if len(args) > 0 && args[0] != "-" {
			path = args[0]
		}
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
		}{done, file.Format, file.Warnings}, "Imported %s, read as %s. The list %s had %d and now has %d.", entries(done.Read), file.Format, done.Name, done.Before, done.Entries)
		noteMode(done.Mode)
		return err
	})
	cmd.Flags().StringVar(&request.List, "name", "", "the list's `NAME` (default the file's, or \""+unnamedList+"\")")
	cmd.Flags().BoolVar(&request.Replace, "replace", false, "drop what the list had before")
	formatFlag(cmd, &format, " (default by its content)")
	return cmd
}

var notInListName = regexp.MustCompile(`[^a-z0-9_-]+`)

func listName(given, path string) (string, error) {
	name := given
	if name == "" && path == "" {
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

// readList reads standard input if path is "".
func readList(path, format string) (file listfile.List, err error) {
	in := os.Stdin
	if path != "" {
		if in, err = os.Open(path); err != nil {
			return file, badInputf("%w; name a blocklist file, or - for standard input", err)
		}
		defer in.Close()
	} else if term.IsTerminal(int(in.Fd())) {
		note("Reading a list from the terminal; end with Ctrl-D.")
	}
	file, err = listfile.Read(in, format)
	if _, ok := errors.AsType[*listfile.BadLines](err); ok {
		return file, badInputf("%s: %w\nnothing was imported; mend those lines, or name the right --format", in.Name(), err)
	} else if err != nil {
		return file, badInputf("nothing was imported from %s: %w", in.Name(), err)
	}
	return file, nil
}

func upload(s *session, request admin.Import, listings []lists.Listing) (done admin.Imported, err error) {
	request.Upload = rand.Text()
	err = s.atLength(func(ctx context.Context, conn *adminclient.Conn) error {
		request.Parts = 0
		for batch := range lists.Pack(slices.Values(listings)) {
			if _, err := adminclient.Do(ctx, conn, admin.ListStage, admin.Part{Upload: request.Upload, Number: request.Parts, Batch: batch}); err != nil {
				return err
			}
			request.Parts++
		}
		items, err := adminclient.Do(ctx, conn, admin.ListImport, request)
		if err == nil && len(items) == 0 {
			return fmt.Errorf("the relay gave an empty answer to %q; check that it runs this version of weir", admin.ListImport)
		} else if err == nil {
			done = items[0]
		}
		return err
	})
	return done, err
}
