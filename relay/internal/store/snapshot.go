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
	"path/filepath"
	"strings"

	"github.com/weir-relay/weir/internal/safefile"
)

var (
	// ErrOnCluster is why a store that is kept on NATS has no snapshot.
	ErrOnCluster = errors.New("the store of this home is on a NATS cluster")
	// ErrChanging is why a store that a relay is writing has none.
	ErrChanging = errors.New("a relay is writing to the store")
)

// Snapshot opens a temporary copy of the embedded store in dir.
// It takes no lock and writes nothing there, so a relay can start meanwhile, and an older store stays
// as its own version left it.
func Snapshot(ctx context.Context, dir string, withLogs bool, log *slog.Logger) (s *Store, err error) {
	if hasJoined(dir) {
		return nil, ErrOnCluster
	}
	to, err := os.MkdirTemp("", "weir-backup-")
	if err != nil {
		return nil, cannotCopy(dir, err)
	}
	if err = copyUnchanged(ctx, dir, to, withLogs); err == nil {
		s, err = Open(to, log)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(to))
	}
	release := s.release
	s.release = func() error { return errors.Join(release(), os.RemoveAll(to)) }
	return s, nil
}

func cannotCopy(dir string, err error) error {
	return fmt.Errorf("cannot copy the store in %s: %w; run as its owner, and name a folder with room for it in TMPDIR", dir, err)
}

// copyUnchanged fails unless the files were the same throughout, which makes the copy what a crash would leave.
func copyUnchanged(ctx context.Context, dir, to string, withLogs bool) error {
	from, err := safefile.OpenFolder(dir)
	if err != nil {
		return cannotCopy(dir, err)
	}
	defer from.Close()
	before, err := listFiles(from, withLogs)
	for name := range before {
		if err = cmp.Or(err, ctx.Err()); err == nil {
			err = copyFile(from, name, filepath.Join(to, name))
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

type fileVersion struct{ size, modified int64 }

func listFiles(dir *os.Root, withLogs bool) (map[string]fileVersion, error) {
	files := map[string]fileVersion{}
	err := fs.WalkDir(dir.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case entry != nil && entry.Name() == "lost+found":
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
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}
