package home

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/safefile"
)

const (
	changeLock   = ".change.lock"
	stagedPrefix = "key-"
)

// change runs do while no other process changes the home, on the home as it then is.
func (h *Home) change(do func(*Home) error) error {
	lock, err := safefile.NewLock(h.path(changeLock))
	if err == nil {
		err = lock.Lock()
	}
	if err != nil {
		return cannotWrite(lock.Path(), err)
	}
	defer lock.Close()
	fresh, err := h.Reopen()
	if err != nil {
		return err
	}
	return do(fresh)
}

// Replace makes id the home's own identity, under the lock that the home has.
func (h *Home) Replace(id *identity.Identity) error {
	if !id.Credential.Key().Equal(id.Key.Public()) {
		return fmt.Errorf("the new credential is for another key; the home %s is unchanged", h.dir)
	}
	return h.change(func(h *Home) error {
		if _, err := h.roots.Verify(id.Credential.String()); err != nil {
			return fmt.Errorf("the home would not trust its new credential: %w", err)
		}
		return h.replace(".", id)
	})
}

// replace swaps a key and its credential. Two files cannot change at once, so the
// key first goes beside the old one, under a name that its credential leads to.
func (h *Home) replace(sub string, id *identity.Identity) error {
	if err := h.keepDeviceSecret(sub, id.Credential.ID()); err != nil {
		return err
	}
	if err := h.writeKey(h.stagedKey(sub, id.Credential.ID()), id.Key); err != nil {
		return err
	}
	if err := h.writeCredential(sub, id.Credential); err != nil {
		return err
	}
	return h.settleKey(sub, id.Credential.ID())
}

func (h *Home) stagedKey(sub string, id identity.ID) string {
	return h.path(sub, stagedPrefix+id.String()+".age")
}

func isStagedKey(name string) bool {
	_, err := identity.ParseID(strings.TrimSuffix(strings.TrimPrefix(name, stagedPrefix), ".age"))
	return err == nil && strings.HasPrefix(name, stagedPrefix)
}

// keyPath returns the file in sub that should hold the key of id.
func (h *Home) keyPath(sub string, id identity.ID) string {
	if staged := h.stagedKey(sub, id); exists(staged) {
		return staged
	}
	return h.path(sub, keyFile)
}

// settleKey gives a staged key its usual name, and removes any that a crash left.
func (h *Home) settleKey(sub string, id identity.ID) error {
	if err := os.Rename(h.stagedKey(sub, id), h.path(sub, keyFile)); err != nil {
		return cannotWrite(h.path(sub, keyFile), err)
	}
	entries, _ := os.ReadDir(h.path(sub))
	for _, entry := range entries {
		if isStagedKey(entry.Name()) {
			os.Remove(h.path(sub, entry.Name()))
		}
	}
	safefile.SyncDir(filepath.Clean(h.path(sub)))
	return nil
}

func (h *Home) writeCredential(sub string, c *identity.Credential) error {
	return writeFile(h.path(sub, credentialFile), []byte(c.String()+"\n"))
}
