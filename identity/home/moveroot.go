package home

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/weir-relay/weir/internal/safefile"
)

// MoveRoot copies the root's key to dir, opens the copy, and only then removes the home's.
// If it is cut short, running it again finishes the job.
func (h *Home) MoveRoot(dir string) error {
	if h.holds(filepath.Join(dir, keyFile)) {
		return fmt.Errorf("the folder for the root, %s, is inside the home; choose one elsewhere", dir)
	}
	return h.change(func(h *Home) error {
		root, err := h.currentRoot("")
		if errors.Is(err, ErrNoRoot) {
			if _, err := h.currentRoot(dir); err != nil {
				return fmt.Errorf("%w in the home %s, so there is none to move", ErrNoRoot, h.dir)
			}
			return h.removeRoot()
		} else if err != nil {
			return err
		}
		if copied, err := h.RootKey(dir); err == nil && copied.Equal(root) {
			return h.removeRoot()
		}
		file, err := h.encrypt(root)
		if err != nil {
			return err
		}
		if err := writeRoot(filepath.Join(dir, keyFile), file); err != nil {
			return err
		}
		if _, err := h.currentRoot(dir); err != nil {
			return fmt.Errorf("the copy does not open, so the key stays in the home: %w", err)
		}
		return h.removeRoot()
	})
}

func (h *Home) removeRoot() error {
	if err := os.RemoveAll(h.path(rootDir)); err != nil {
		return cannotWrite(h.path(rootDir), err)
	}
	safefile.SyncDir(h.dir)
	return nil
}

// holds reports whether a path, which need not exist, leads into the home, also through links.
func (h *Home) holds(path string) bool {
	for !exists(path) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	resolve := func(path string) (string, error) {
		path, err := filepath.Abs(path)
		if err != nil {
			return "", err
		}
		return filepath.EvalSymlinks(path)
	}
	dir, dirErr := resolve(h.dir)
	path, pathErr := resolve(path)
	return dirErr == nil && pathErr == nil && within(dir, path)
}
