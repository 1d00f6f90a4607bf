package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/weir-relay/weir/internal/safefile"
)

// ErrExists is wrapped by the error of making a home, or writing a root's key,
// where that would overwrite or mix with what is already there.
var ErrExists = errors.New("refusing to overwrite")

// stagingDir is where a home is built inside a folder that already exists.
// Only one process can make it, so it also serves as a lock.
const stagingDir = ".weir-new"

// checkVacant fails unless dir is missing or has nothing in it but ours.
func checkVacant(dir, ours string) (exists bool, err error) {
	if dir == "" {
		return false, errors.New("the new home's folder has no name; give one")
	}
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, cannotWrite(dir, err)
	}
	var names []string
	for _, entry := range entries {
		// A freshly formatted volume comes with lost+found.
		if name := entry.Name(); name != ours && name != "lost+found" {
			names = append(names, name)
		}
	}
	switch {
	case len(names) == 0:
		return true, nil
	case slices.Contains(names, settingsFile):
		return true, fmt.Errorf("%w the home in %s; use it as it is, or choose another folder", ErrExists, dir)
	case slices.Contains(names, stagingDir):
		return true, errBusy(dir)
	}
	return true, fmt.Errorf("%w %s, which holds %q; choose a new or empty folder", ErrExists, dir, names[0])
}

func errBusy(dir string) error {
	return fmt.Errorf("%w %s, where a home is being made; if that was interrupted, remove %s and whatever lies beside it", ErrExists, dir, filepath.Join(dir, stagingDir))
}

func cannotWrite(path string, err error) error {
	return fmt.Errorf("cannot write %s: %w; check the path, its permissions and the free space", path, err)
}

// place makes dir a folder with what write puts in a staging folder, or else leaves dir as it was.
func place(dir string, write func(staging string) error) error {
	exists, err := checkVacant(dir, "")
	if err != nil {
		return err
	}
	if exists {
		err = fillFolder(dir, write)
	} else {
		err = newFolder(filepath.Clean(dir), write)
	}
	if err != nil && !errors.Is(err, ErrExists) && !errors.Is(err, ErrNotBackup) {
		return cannotWrite(dir, err)
	}
	return err
}

func newFolder(dir string, write func(staging string) error) error {
	parent := filepath.Dir(dir)
	if err := os.MkdirAll(parent, dirMode); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(parent, stagingDir)
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := write(staging); err != nil {
		return err
	}
	if err := os.Rename(staging, dir); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w %s, which another process has just made; use it as it is, or choose another folder", ErrExists, dir)
	} else if err != nil {
		return err
	}
	safefile.SyncDir(parent)
	return nil
}

// fillFolder moves the files in rather than replacing dir, which may be a
// mount point or someone's working folder.
func fillFolder(dir string, write func(staging string) error) error {
	staging := filepath.Join(dir, stagingDir)
	if err := os.Mkdir(staging, dirMode); errors.Is(err, fs.ErrExist) {
		return errBusy(dir)
	} else if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if _, err := checkVacant(dir, stagingDir); err != nil {
		return err
	}
	if err := write(staging); err != nil {
		return err
	}
	entries, err := os.ReadDir(staging)
	if err != nil {
		return err
	}
	// The settings mark a folder as a home, so they go last.
	var names []string
	for _, entry := range entries {
		if entry.Name() != settingsFile {
			names = append(names, entry.Name())
		}
	}
	names = append(names, settingsFile)
	for i, name := range names {
		if err := os.Rename(filepath.Join(staging, name), filepath.Join(dir, name)); err != nil {
			for _, moved := range names[:i] {
				os.RemoveAll(filepath.Join(dir, moved))
			}
			return err
		}
		safefile.SyncDir(dir)
	}
	return nil
}

func (d *draft) write(dir string) error {
	for name, data := range d.files {
		if err := safefile.WriteNew(filepath.Join(dir, name), data); err != nil {
			return err
		}
	}
	safefile.SyncDir(dir)
	return nil
}

// writeRoot writes a root's key into a folder that may hold other things.
func writeRoot(path string, key []byte) error {
	if err := safefile.WriteNew(path, key); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w the key in %s; choose another folder for the root", ErrExists, path)
	} else if err != nil {
		return cannotWrite(path, err)
	}
	return nil
}
