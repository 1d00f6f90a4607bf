package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"

	"github.com/weir-relay/weir/internal/safefile"
)

var (
	// ErrOnCluster is why a store that is kept on NATS has no snapshot.
	ErrOnCluster = errors.New("the store of this home is on a NATS cluster")
	// ErrChanging is why a store that a relay is writing has none.
	ErrChanging = errors.New("a relay is writing to the store")

	errCannotCopy = errors.New("cannot copy the store")
)

const (
	snapshotPrefix = "weir-backup-"
	snapshotLock   = "snapshot.lock"
)

// Snapshot opens a temporary copy of the embedded store in dir. It neither locks nor changes the
// store, so a relay can start meanwhile, and an older store stays as its own version left it.
//
// The copy lies within dir, where it is as private as the store and can share most of its files.
// If it cannot be made there, it lies among the system's temporary files.
func Snapshot(ctx context.Context, dir string, withLogs bool, log *slog.Logger) (*Store, error) {
	if hasJoined(dir) {
		return nil, ErrOnCluster
	}
	// NATS follows links, so root does not run it in a folder that another user can change.
	if os.Geteuid() != 0 || safefile.IsOwn(dir) && safefile.IsOwn(filepath.Dir(dir)) {
		if s, err := snapshotIn(ctx, dir, dir, withLogs, log); !errors.Is(err, errCannotCopy) {
			return s, err
		}
	}
	return snapshotIn(ctx, os.TempDir(), dir, withLogs, log)
}

func snapshotIn(ctx context.Context, parent, dir string, withLogs bool, log *slog.Logger) (s *Store, err error) {
	removeAbandonedSnapshots(parent)
	to, err := os.MkdirTemp(parent, snapshotPrefix)
	if err != nil {
		return nil, cannotCopy(dir, err)
	}
	lock := flock.New(filepath.Join(to, snapshotLock))
	remove := func() error { return errors.Join(lock.Close(), os.RemoveAll(to)) }
	if err = lock.Lock(); err != nil {
		err = cannotCopy(dir, err)
	} else if err = copyUnchanged(ctx, dir, to, withLogs, parent == dir); err == nil {
		s, err = Open(to, log)
	}
	if err != nil {
		return nil, errors.Join(err, remove())
	}
	release := s.release
	s.release = func() error { return errors.Join(release(), remove()) }
	return s, nil
}

// removeAbandonedSnapshots removes what killed backups have left in a folder. What it cannot, it leaves.
func removeAbandonedSnapshots(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		dir := filepath.Join(parent, entry.Name())
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), snapshotPrefix) || !safefile.IsOwn(dir) {
			continue
		}
		lock := flock.New(filepath.Join(dir, snapshotLock))
		abandoned, _ := lock.TryLock()
		lock.Close() // Windows removes no open file
		if abandoned {
			_ = os.RemoveAll(dir)
		}
	}
}

func cannotCopy(dir string, err error) error {
	return fmt.Errorf("%w in %s: %w; run as its owner, and name a folder with room for it in TMPDIR", errCannotCopy, dir, err)
}

// copyUnchanged fails unless the files were the same throughout, which makes the copy what a crash would leave.
func copyUnchanged(ctx context.Context, dir, to string, withLogs, share bool) error {
	from, err := safefile.OpenFolder(dir)
	if err != nil {
		return cannotCopy(dir, err)
	}
	defer from.Close()
	before, err := listFiles(from, withLogs)
	for name := range before {
		target := filepath.Join(to, name)
		if err = cmp.Or(err, ctx.Err(), os.MkdirAll(filepath.Dir(target), 0o700)); err != nil {
			break
		}
		if !share || !isSettled(dir, name, before) || os.Link(filepath.Join(dir, name), target) != nil {
			err = copyFile(from, name, target)
		}
	}
	after, listErr := listFiles(from, withLogs)
	switch err = cmp.Or(err, listErr); {
	case errors.Is(err, fs.ErrNotExist), err == nil && !maps.Equal(before, after):
		return ErrChanging
	case err != nil:
		return cannotCopy(dir, err)
	}
	return nil
}

// isSettled reports whether a file is a block of a log that nothing will write to, so that two stores
// can share it. NATS appends only to the newest block, or to the one before if it drops an empty
// one, and replaces or removes the others whole. A block with damage is mended in place.
func isSettled(dir, name string, files map[string]fileVersion) bool {
	folder, file := path.Split(name)
	stream := path.Base(strings.TrimSuffix(folder, "/"+blocksFolder+"/"))
	number, err := strconv.Atoi(strings.TrimSuffix(file, ".blk"))
	_, hasTwoAfter := files[fmt.Sprint(folder, number+2, ".blk")]
	if err != nil || !hasTwoAfter || !strings.HasPrefix(stream, logPrefix) {
		return false
	}
	b := block{stream: stream, path: filepath.Join(dir, name), number: number}
	return b.check(nil) == nil && len(b.damage) == 0
}

type fileVersion struct{ size, modified int64 }

func listFiles(dir *os.Root, withLogs bool) (map[string]fileVersion, error) {
	files := map[string]fileVersion{}
	err := fs.WalkDir(dir.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case entry != nil && entry.IsDir() && (name == "lost+found" || name == asideFolder || strings.HasPrefix(name, snapshotPrefix)):
			return fs.SkipDir
		case err != nil, entry.IsDir(), !withLogs && strings.Contains(name, logPrefix):
			return err
		case !entry.Type().IsRegular():
			return fmt.Errorf("%s is not a plain file, so only the running relay can read this store", name)
		}
		info, err := entry.Info()
		if err == nil {
			files[name] = fileVersion{info.Size(), info.ModTime().UnixNano()}
		}
		return err
	})
	return files, err
}

func copyFile(dir *os.Root, name, to string) error {
	in, err := dir.Open(name)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}
