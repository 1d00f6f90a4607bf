// Package safefile makes and replaces private files. A file is replaced whole or not at all, on
// every system. What root makes in another user's folder belongs to that user.
package safefile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	fileMode = 0o600
	dirMode  = 0o700

	temporaryPrefix = ".weir-tmp-"
)

// Replace returns once path holds data on disk. Readers see the old file or the new, also after a crash.
func Replace(path string, data []byte) error {
	return ReplaceWith(path, writing(data))
}

func writing(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

// ReplaceWith is [Replace] for contents that are too large to hold.
func ReplaceWith(path string, write func(io.Writer) error) error {
	return writeBeside(path, write, func(dir *os.Root, temporary, name string) error {
		// On Windows the rename fails for as long as a reader has the old file open.
		err := dir.Rename(temporary, name)
		for try := 0; err != nil && runtime.GOOS == "windows" && try < 100; try++ {
			time.Sleep(20 * time.Millisecond)
			err = dir.Rename(temporary, name)
		}
		return err
	})
}

// WriteNew returns once path holds data on disk, and makes its folder if need be. No crash leaves a part
// of the file. If path exists, it stays as it is and the error wraps [fs.ErrExist].
func WriteNew(path string, data []byte) error {
	if err := MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return writeBeside(path, writing(data), func(dir *os.Root, temporary, name string) error {
		// A link, unlike a rename, never replaces.
		err := dir.Link(temporary, name)
		if _, absent := dir.Lstat(name); err != nil && errors.Is(absent, fs.ErrNotExist) {
			return dir.Rename(temporary, name) // the FAT of a USB stick has no links
		}
		return err
	})
}

// writeBeside writes and syncs a temporary file in the folder of path, for move to put in its place.
func writeBeside(path string, write func(io.Writer) error, move func(dir *os.Root, temporary, name string) error) error {
	dir, err := OpenFolder(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	temporary, name := temporaryPrefix+rand.Text(), filepath.Base(path)
	f, err := create(dir, temporary)
	if err != nil {
		return about(path, err)
	}
	defer dir.Remove(temporary) //nolint:errcheck // a rename has taken it away
	if old, err := dir.Lstat(name); err == nil && old.Mode().IsRegular() {
		_ = f.Chmod(old.Mode().Perm()) // not every file system has modes
	}
	if err := cmp.Or(write(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := move(dir, temporary, name); err != nil {
		return about(path, err)
	}
	SyncDir(filepath.Dir(path))
	return nil
}

// IsTemporary reports whether a file of this name is being written, or was left by a crash.
func IsTemporary(name string) bool { return strings.HasPrefix(name, temporaryPrefix) }

// Create opens a file for writing that must not exist.
func Create(path string) (*os.File, error) {
	dir, err := OpenFolder(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	f, err := create(dir, filepath.Base(path))
	return f, about(path, err)
}

func create(dir *os.Root, name string) (*os.File, error) {
	f, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return nil, err
	}
	if err := give(dir, f); err != nil {
		return nil, errors.Join(err, f.Close(), dir.Remove(name))
	}
	return f, nil
}

// MkdirAll makes a folder and those above it that are missing, so that they outlast a power cut.
func MkdirAll(path string) error {
	path = filepath.Clean(path)
	if info, err := os.Stat(path); err == nil && info.IsDir() || path == filepath.Dir(path) {
		return err
	}
	if err := MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	dir, err := OpenFolder(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Mkdir(filepath.Base(path), dirMode); err != nil {
		if info, _ := os.Stat(path); info != nil && info.IsDir() {
			return nil // another process came first
		}
		return about(path, err)
	}
	SyncDir(filepath.Dir(path))
	return about(path, giveByName(dir, filepath.Base(path)))
}

// NewLock returns a lock that is not yet held, and makes its file if there is none.
func NewLock(path string) (*flock.Flock, error) {
	f, err := Create(path)
	if err == nil {
		err = f.Close()
	} else if errors.Is(err, fs.ErrExist) {
		err = Give(path)
	}
	// To open it for creation would follow a link to anywhere.
	return flock.New(path, flock.SetFlag(os.O_RDONLY)), err
}

// SyncDir makes new names in dir outlast a power cut. It reports nothing,
// because Windows and some network file systems cannot sync a folder.
func SyncDir(dir string) {
	if f, err := os.Open(dir); err == nil {
		_ = f.Sync()
		f.Close()
	}
}

// about makes an error name the whole path, where [os.Root] names only its last part.
func about(path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: "write", Path: path, Err: cmp.Or(errors.Unwrap(err), err)}
}
