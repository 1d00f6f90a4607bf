package home

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/internal/safefile"
)

// ErrExists is wrapped by the error of making a home, or writing a root's key,
// where that would overwrite or mix with what is already there.
var ErrExists = errors.New("refusing to overwrite")

// A home is built in a folder within its own, which may be a mount point, and then moved up.
// The settings mark a folder as a home, so they move last. Until they have, nothing uses the
// home or its root, and the next attempt may undo what a killed one did.
const (
	stagingDir  = ".weir-new"
	stagingLock = stagingDir + "/lock"
	stagedHome  = stagingDir + "/home"
	planFile    = stagingDir + "/plan.json"
)

// A plan is what an attempt is about to put outside the staging folder.
type plan struct {
	Names   []string `json:"names"`
	RootSum []byte   `json:"root_sha256"`
}

// unfinished returns the plan of an attempt that has not made its home, or an empty one.
func unfinished(dir string) (p plan) {
	text, err := readText(filepath.Join(dir, planFile))
	if err != nil || json.Unmarshal([]byte(text), &p) != nil || !exists(filepath.Join(dir, stagedHome, settingsFile)) {
		return plan{}
	}
	return p
}

// CheckVacant fails unless dir is missing, or has only what an unfinished attempt left.
func CheckVacant(dir string) error {
	if dir == "" {
		return errors.New("the new home's folder has no name; give one")
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return cannotWrite(dir, err)
	}
	// A freshly formatted volume comes with lost+found.
	harmless := append([]string{"lost+found"}, unfinished(dir).Names...)
	if exists(filepath.Join(dir, settingsFile)) {
		return fmt.Errorf("%w the home in %s; use it as it is, or choose another folder", ErrExists, dir)
	}
	for _, entry := range entries {
		if name := entry.Name(); !strings.HasPrefix(name, stagingDir) && !slices.Contains(harmless, name) {
			return fmt.Errorf("%w %s, which holds %q; choose a new or empty folder", ErrExists, dir, name)
		}
	}
	return nil
}

func cannotWrite(path string, err error) error {
	return fmt.Errorf("cannot write %s: %w; check the path, its permissions and the free space", path, err)
}

// place makes dir the home that d describes, or else leaves it as it was.
func (d *draft) place(dir string) error {
	if err := CheckVacant(dir); err != nil {
		return err
	}
	isNew := !exists(dir)
	if err := safefile.MkdirAll(dir); err != nil {
		return cannotWrite(dir, err)
	}
	folder, err := safefile.OpenFolder(dir)
	if err != nil {
		return cannotWrite(dir, err)
	}
	unlock, err := lockStaging(folder)
	if err != nil {
		return errors.Join(err, folder.Close())
	}
	if err = CheckVacant(dir); err == nil {
		err = d.fill(folder)
	}
	unlock()
	folder.Close()
	if err != nil && isNew {
		os.Remove(dir)
	}
	return err
}

// lockStaging keeps other processes from making a home in folder. A killed one holds no lock.
func lockStaging(folder *os.Root) (unlock func(), _ error) {
	dir := folder.Name()
	made := safefile.MkdirAll(filepath.Join(dir, stagingDir))
	lock, err := safefile.NewLock(filepath.Join(dir, stagingLock))
	if err = cmp.Or(made, err); err == nil {
		_, err = lock.TryLock()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, cannotWrite(dir, err)
	}
	// Whoever had the lock removes its file, maybe after this process has opened it.
	held, _ := lock.Stat()
	named, _ := folder.Stat(stagingLock)
	if !lock.Locked() || !os.SameFile(held, named) {
		lock.Close()
		return nil, fmt.Errorf("%w %s, where another process is making a home; wait for it, or choose another folder", ErrExists, dir)
	}
	return func() {
		open := folder.Remove(stagingLock) != nil // Windows removes no open file
		lock.Close()
		if open {
			_ = folder.Remove(stagingLock)
		}
		_ = folder.Remove(stagingDir)
	}, nil
}

// fill needs the staging lock.
func (d *draft) fill(folder *os.Root) error {
	if err := d.undo(folder); err != nil {
		return cannotWrite(folder.Name(), err)
	}
	defer d.undo(folder) //nolint:errcheck // what it leaves, the next attempt takes away
	p, err := d.stage(folder.Name())
	if errors.Is(err, ErrNotBackup) {
		return err
	} else if err != nil {
		return cannotWrite(folder.Name(), err)
	}
	// The root goes first: a home without it could never replace its issuer.
	if d.rootPath != "" {
		if err := writeRoot(d.rootPath, d.rootKey); err != nil {
			return err
		}
	}
	for _, name := range append(p.Names, settingsFile) {
		if err := folder.Rename(filepath.Join(stagedHome, name), name); err != nil {
			return cannotWrite(folder.Name(), err)
		}
		safefile.SyncDir(folder.Name())
	}
	return nil
}

// stage writes the whole home in the staging folder, and then its plan.
func (d *draft) stage(dir string) (p plan, _ error) {
	staged := filepath.Join(dir, stagedHome)
	for name, data := range d.files {
		if err := safefile.WriteNew(filepath.Join(staged, name), data); err != nil {
			return p, err
		}
	}
	if d.unpack != nil {
		if err := d.unpack(staged); err != nil {
			return p, err
		}
	}
	entries, err := os.ReadDir(staged)
	if err != nil {
		return p, err
	}
	for _, entry := range entries {
		if entry.Name() != settingsFile {
			p.Names = append(p.Names, entry.Name())
		}
	}
	if d.rootPath != "" {
		p.RootSum = digest(d.rootKey)
	}
	text, err := json.Marshal(p)
	if err != nil {
		return p, err
	}
	return p, safefile.Replace(filepath.Join(dir, planFile), text)
}

// undo takes away what an unfinished attempt has placed, and empties the staging folder but for
// its lock. The plan goes after what it names, so undoing can itself be cut short.
func (d *draft) undo(folder *os.Root) error {
	p := unfinished(folder.Name())
	if key, err := os.ReadFile(d.rootPath); err == nil && slices.Equal(digest(key), p.RootSum) {
		if err := os.Remove(d.rootPath); err != nil {
			return err
		}
		safefile.SyncDir(filepath.Dir(d.rootPath))
	}
	names := slices.Concat(p.Names, []string{planFile})
	entries, err := fs.ReadDir(folder.FS(), stagingDir)
	for _, entry := range entries {
		if name := stagingDir + "/" + entry.Name(); name != stagingLock {
			names = append(names, name)
		}
	}
	for _, name := range names {
		if err == nil {
			err = folder.RemoveAll(name)
		}
	}
	return err
}

func digest(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:]
}

// writeRoot writes a root's key into a folder that may hold other things.
func writeRoot(path string, key []byte) error {
	if err := safefile.WriteNew(path, key); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w the key in %s, which a home may rest on; choose another folder for the root", ErrExists, path)
	} else if err != nil {
		return cannotWrite(path, err)
	}
	return nil
}
