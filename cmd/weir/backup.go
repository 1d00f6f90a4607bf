package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/safefile"
	"github.com/weir-relay/weir/policies"
)

func backupCommand(g *globals) *cobra.Command {
	var (
		lock     lockFlags
		out      string
		noEvents bool
	)
	cmd := withSession(g, &cobra.Command{
		Use:   "backup",
		Short: "Write this home and its relay's store to one encrypted file",
		Long: `Write one age file with this home's keys, credentials and settings, and its relay's
policy, store, audit log, current values and retained events. The relay may be running or
stopped, unless its store is on NATS. The file opens as the home does, unless --recipient
or --passphrase says otherwise.`,
		Example: "  weir backup --out weir.age\n  weir backup --passphrase > weir.age",
		PreRunE: func(*cobra.Command, []string) error {
			if (out == "" || out == "-") && isTerminal(os.Stdout) {
				return badInputf("a backup is not for a terminal; name a file with --out")
			}
			return lock.check()
		},
	}, func(s *session, _ []string) error { return backup(s, lock.lock(g), out, !noEvents) })
	f := cmd.Flags()
	f.StringVar(&out, "out", "", "the `FILE` to write, replaced only once the new one is whole (default standard output)")
	f.BoolVar(&noEvents, "no-events", false, "leave out current values and the events of retained types")
	f.StringArrayVar(&lock.recipients, "recipient", nil, "encrypt the backup to this `AGE` public key; may be repeated")
	f.BoolVar(&lock.passphrase, "passphrase", false, "encrypt the backup with a passphrase (asked for, or $WEIR_PASSPHRASE)")
	return cmd
}

func backup(s *session, lock home.Lock, out string, withEvents bool) (err error) {
	// A prompt may end the program, and a closed pipe must not, while there is a snapshot to remove.
	if lock.Passphrase = sync.OnceValues(lock.Passphrase); lock.UsePassphrase {
		if _, err := lock.Passphrase(); err != nil {
			return err
		}
	}
	ctx := untilSignal()
	signal.Ignore(syscall.SIGPIPE)

	opts := home.BackupOptions{Lock: lock}
	if s.home.HasStore() {
		store := &storeReader{session: s, withEvents: withEvents}
		defer store.close()
		if opts.Records, err = store.readRecords(ctx); err != nil {
			return err
		}
		if withEvents {
			opts.Events = store.events(ctx)
		}
	}
	if opts.Policy, err = outsidePolicy(s.home); err != nil {
		return err
	}
	var opensWith string
	toStdout := out == "" || out == "-"
	if toStdout {
		opensWith, err = s.home.Backup(stdout, opts)
	} else {
		err = safefile.ReplaceWith(out, func(w io.Writer) (err error) { opensWith, err = s.home.Backup(w, opts); return err })
	}
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write the backup: %w; check the path, its permissions and the free space", err)
	} else if err != nil {
		return err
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

// outsidePolicy returns the relay's policy, unless the home's files alone lead to it.
func outsidePolicy(h *home.Home) ([]byte, error) {
	inForce, err := homePolicy(h)
	if last := h.LastRun().Policy; last != "" && h.Settings().Serve.Policy == "" {
		inForce, err = policies.Parse("the relay's last policy", []byte(last)) // it may have stopped, and had --policy
	}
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
is "-". It never overwrites. The relay loads the store when it first starts, and
cancels the invites that were open, since their tokens may have been spent.`,
		Example: "  weir restore weir.age --home /var/lib/weir --age-identity backup-key.txt",
		RunE: func(_ *cobra.Command, args []string) error {
			if err := lock.check(); err != nil {
				return err
			}
			in, err := openInput(args[0], "name a file that `weir backup` wrote")
			if err != nil {
				return err
			}
			defer in.Close()
			opening := lock.lock(g)
			opening.Passphrase = func() (string, error) { return askPassphrase(lock.passphrase) }
			h, err := home.Restore(g.home, in, opening)
			if errors.Is(err, home.ErrNotBackup) {
				return badInput{err}
			} else if err != nil {
				return err
			}
			note("Restored the home of %q in %s, under the root %s.", h.Credential().Name(), h.Dir(), h.Credential().Root())
			noteLock(g, h)
			if _, err := os.Stat(h.RestorePath()); err == nil {
				note("Every invite that is open in the backup is cancelled, since its token may have been spent since. Make new ones with `%s`.", invocation(g, "invite"))
				note("Start its relay with `%s`. It relearns later revocations, trusted roots and bans from a linked relay; if it has none, repeat them.", invocation(g, "relay"))
			}
			return printMade(g, h)
		},
	}
	lock.register(cmd)
	return cmd
}
