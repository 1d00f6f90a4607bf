package home

import (
	"io/fs"
	"os"
	"runtime"
	"slices"

	"github.com/weir-relay/weir/identity"
)

// Identities decrypts every identity in the home: its own, then any issuer's and relay's.
func (h *Home) Identities() ([]*identity.Identity, error) { return readEach(h, h.load) }

// Credentials is [Home.Identities] without the keys.
func (h *Home) Credentials() ([]*identity.Credential, error) { return readEach(h, h.readCredential) }

func readEach[T any](h *Home, read func(sub string) (T, error)) (all []T, _ error) {
	for _, sub := range []string{".", issuerDir, relayDir} {
		if exists(h.path(sub)) {
			one, err := read(sub)
			if err != nil {
				return nil, err
			}
			all = append(all, one)
		}
	}
	return all, nil
}

// HasRoot reports whether the root's key is in the home.
func (h *Home) HasRoot() bool { return exists(h.path(rootDir, keyFile)) }

// HasStore reports whether a relay has run in the home, and loaded any backup that was restored there.
func (h *Home) HasStore() bool { return exists(h.StoreDir()) && !exists(h.RestorePath()) }

// Exposed returns the home's files that others than their owner may read or write.
func (h *Home) Exposed() (paths []string) {
	if runtime.GOOS == "windows" {
		return nil // its modes say nothing about other users
	}
	_ = fs.WalkDir(os.DirFS(h.dir), ".", func(name string, entry fs.DirEntry, _ error) error {
		info, err := os.Stat(h.path(name))
		// The home's own folder may be a mount point, which others must be able to enter.
		if err == nil && name != "." && info.Mode().Perm()&0o077 != 0 {
			paths = append(paths, h.path(name))
		}
		if slices.Contains([]string{storeDir, "lost+found"}, name) && entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return paths
}

// RootPEM returns the public key of the root of the home's credential.
func (h *Home) RootPEM() ([]byte, error) {
	keys := h.roots.Keys()
	for _, key := range keys {
		if identity.IDOf(key) == h.credential.Root() {
			return encodeRoots(identity.NewRoots(key))
		}
	}
	return encodeRoots(identity.NewRoots(keys[0]))
}
