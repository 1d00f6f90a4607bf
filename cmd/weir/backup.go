package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/google/renameio/v2/maybe"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/home"
)

func backupCommand(g *globals) *cobra.Command {
	var (
		lock lockFlags
		out  string
	)
	cmd := calling(g, &cobra.Command{
		Use:   "backup",
		Short: "Write this home and its relay's store to one encrypted file",
		Long: `Write one age file with this home's keys, credentials and settings, and its relay's
policy, store and audit log. A relay's home is backed up while the relay runs. The file
opens as the home does, unless --recipient or --passphrase says otherwise.`,
		Example: "  weir backup --out weir.age\n  weir backup --passphrase > weir.age",
		PreRunE: func(*cobra.Command, []string) error {
			if (out == "" || out == "-") && term.IsTerminal(int(os.Stdout.Fd())) {
				return badInputf("a backup is not for a terminal; name a file with --out")
			}
			return lock.check()
		},
	}, func(s *session, _ []string) error { return backup(s, lock.lock(g), out) })
	f := cmd.Flags()
	f.StringVar(&out, "out", "", "the `FILE` to write, replaced only once the new one is whole (default standard output)")
	f.StringArrayVar(&lock.recipients, "recipient", nil, "encrypt the backup to this `AGE` public key; may be repeated")
	f.BoolVar(&lock.passphrase, "passphrase", false, "encrypt the backup with a passphrase (asked for, or $WEIR_PASSPHRASE)")
	return cmd
}

func backup(s *session, lock home.Lock, out string) (err error) {
	opts := home.BackupOptions{Lock: lock}
	if s.home.HasStore() {
		if opts.Records, err = fetchRecords(s); err != nil {
			return fmt.Errorf("reading the store, for which this home's relay must be running: %w", err)
		}
	}
	if opts.Policy, err = outsidePolicy(s.home); err != nil {
		return err
	}
	var file bytes.Buffer
	opensWith, err := s.home.Backup(&file, opts)
	if err != nil {
		return err
	}
	toStdout := out == "" || out == "-"
	if toStdout {
		_, err = os.Stdout.Write(file.Bytes())
	} else {
		err = maybe.WriteFile(out, file.Bytes(), 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot write the backup: %w; check the path, its permissions and the free space", err)
	}

	records := bytes.Count(opts.Records, []byte{'\n'})
	note("Backed up %s, with %d records of its store. The backup opens only with %s; keep that apart from this machine.", s.home.Dir(), records, opensWith)
	if s.home.HasRoot() {
		note("The root's key is in the backup.")
	} else {
		note("The root's key is not in the home, so it is not in the backup.")
	}
	if !s.json || toStdout {
		return nil
	}
	return printJSON(struct {
		File    string `json:"file"`
		Records int    `json:"records"`
		Root    bool   `json:"root_key"`
	}{out, records, s.home.HasRoot()})
}

func fetchRecords(s *session) ([]byte, error) {
	ours, err := s.home.Credentials()
	if err != nil {
		return nil, err
	}
	var records []admin.Record
	err = s.atLength(func(ctx context.Context, conn *admin.Conn) error {
		standing, err := admin.Do(ctx, conn, admin.Status, admin.None{})
		if err != nil {
			return err
		}
		if len(standing) == 0 || !slices.ContainsFunc(ours, func(c *identity.Credential) bool { return c.ID() == standing[0].Relay }) {
			return badInputf("the relay at %s belongs to another home; name this one's with --relay", s.address)
		}
		records, err = admin.Do(ctx, conn, admin.Backup, admin.None{})
		return err
	})
	if err != nil {
		return nil, err
	}
	var lines []byte
	for _, record := range records {
		line, err := json.Marshal(record)
		if err != nil {
			return nil, err
		}
		lines = append(append(lines, line...), '\n')
	}
	return lines, nil
}

// outsidePolicy returns the relay's policy, unless the home's files alone lead to it.
func outsidePolicy(h *home.Home) ([]byte, error) {
	inForce, err := homePolicy(h)
	if err != nil {
		return nil, err
	}
	if source := h.Settings().Serve.Policy; source == "" || filepath.IsLocal(source) {
		if kept, err := loadPolicy(keptPolicy(h)); err == nil && bytes.Equal(kept.TOML(), inForce.TOML()) {
			return nil, nil
		}
	}
	return inForce.TOML(), nil
}

func restoreCommand(g *globals) *cobra.Command {
	var lock lockFlags
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a home from a backup",
		Long: `Make a new home from a file that "weir backup" wrote, or from standard input if FILE
is "-". It never overwrites. The relay loads the store when it first starts.`,
		Example: "  weir restore weir.age --home /var/lib/weir --age-identity backup-key.txt",
		Args:    checkArgs,
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if err := lock.check(); err != nil {
				return err
			}
			in := os.Stdin
			if args[0] != "-" {
				if in, err = os.Open(args[0]); err != nil {
					return badInputf("%w; name a file that `weir backup` wrote", err)
				}
				defer in.Close()
			}
			opening := lock.lock(g)
			opening.Passphrase = func() (string, error) { return askPassphrase(lock.passphrase) }
			h, err := home.Restore(g.home, in, opening)
			if errors.Is(err, home.ErrNotBackup) {
				return badInput{err}
			} else if err != nil {
				return err
			}
			note("Restored the home of %q in %s, under the root %s.", h.Credential().Name(), h.Dir(), h.Credential().Root())
			note("%s", h.ProtectedBy())
			if _, err := os.Stat(h.RestorePath()); err == nil {
				note("Start its relay with `%s`, then repeat any revocation made since the backup.", invocation(g, "relay"))
			}
			return printMade(g, h)
		},
	}
	lock.register(cmd)
	return cmd
}
