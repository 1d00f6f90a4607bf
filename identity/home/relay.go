package home

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/safefile"
)

// This file is what a relay needs of its home, beside its own identity.

const (
	issuedDir   = "issued"
	storeDir    = "store"
	retiredFile = "retired.toml"
	restoreFile = "restore.jsonl"
	namesFile   = "names.jsonl"
	namesLock   = namesFile + ".lock"

	issuingSuffix = ".issuing" // marks a credential whose home is being made
)

// ErrNoRoot is wrapped by the error of looking for a root's key where there is none.
var ErrNoRoot = errors.New("no root key")

// StoreDir returns the folder of the relay's store.
func (h *Home) StoreDir() string { return h.path(storeDir) }

// NamesPath returns the file of the names that the home's issuer has given.
func (h *Home) NamesPath() string { return h.path(namesFile) }

// RestorePath returns the file of records that a restore leaves for the relay to load.
func (h *Home) RestorePath() string { return h.path(restoreFile) }

// Reopen reads the home again, without asking for any secret again.
func (h *Home) Reopen() (*Home, error) { return open(h.dir, h.keys) }

// Stamp changes when the relay's or the issuer's credential is replaced.
func (h *Home) Stamp() (stamp [2]int64) {
	for i, sub := range []string{relayDir, issuerDir} {
		if sub == relayDir && !exists(h.path(sub)) {
			sub = "." // the home's own identity is the relay
		}
		if info, err := os.Stat(h.path(sub, credentialFile)); err == nil {
			stamp[i] = info.ModTime().UnixNano()
		}
	}
	return stamp
}

// HasIssuer reports whether [Home.Issuer] has one to return.
func (h *Home) HasIssuer() bool {
	_, err := os.Stat(h.path(issuerDir))
	return err == nil || h.credential.Has(identity.RoleIssuer)
}

// RootKey decrypts the root's key in dir, or in the home if dir is "".
func (h *Home) RootKey(dir string) (ed25519.PrivateKey, error) {
	path := filepath.Join(dir, keyFile)
	if dir == "" {
		path = h.path(rootDir, keyFile)
		for _, root := range h.roots.Keys() {
			if staged := h.stagedKey(rootDir, identity.IDOf(root)); exists(staged) {
				path = staged
			}
		}
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s; name the folder that holds it with --root", ErrNoRoot, filepath.Dir(path))
	}
	key, err := h.keys.decrypt(path)
	if err == nil && !h.hasRootOf(key) {
		return nil, fmt.Errorf("%s is not the key of this home's root; name the right folder with --root", path)
	}
	return key, err
}

func (h *Home) hasRootOf(key ed25519.PrivateKey) bool {
	return slices.ContainsFunc(h.roots.Keys(), func(root ed25519.PublicKey) bool { return root.Equal(key.Public()) })
}

// SaveCredential puts a renewed credential beside its key. It does nothing if the
// home no longer has that key, or another process has saved a later credential.
func (h *Home) SaveCredential(c *identity.Credential) error {
	return h.change(func(h *Home) error {
		if _, err := h.roots.Verify(c.String()); err != nil {
			return fmt.Errorf("the home would not open with its renewed credential: %w", err)
		}
		for _, sub := range identityDirs {
			old, err := h.readCredential(sub)
			if err == nil && old.ID() == c.ID() && !old.Claims().IssuedAt.After(c.Claims().IssuedAt) {
				return h.writeCredential(sub, c)
			}
		}
		return nil
	})
}

// RecordIssued notes a credential that this home's issuer made without a relay, so
// that the relay can list it, find it by name, and tell it from a thief's.
func (h *Home) RecordIssued(c *identity.Credential) error {
	path := h.issuedPath(c.ID())
	if err := safefile.WriteNew(path, []byte(c.String()+"\n")); err != nil {
		return err
	}
	os.Remove(path + issuingSuffix)
	return nil
}

// Issue is [Create] for an identity that this home's issuer has signed; call [Home.RecordIssued] next.
// If a kill comes between the two, the next Issue into dir makes up for it.
func (h *Home) Issue(dir string, id *identity.Identity, lock Lock, s Settings) error {
	if made, err := open(dir, h.keys); err == nil && exists(h.issuedPath(made.credential.ID())+issuingSuffix) {
		_ = h.RecordIssued(made.credential) // the kill may have come just after it
	}
	mark := h.issuedPath(id.Credential.ID()) + issuingSuffix
	_ = safefile.WriteNew(mark, nil) // a home that is read-only can still issue
	err := Create(dir, id, lock, s, h.statements...)
	if err != nil {
		os.Remove(mark)
	}
	return err
}

func (h *Home) issuedPath(id identity.ID) string { return h.path(issuedDir, id.String()+".jwt") }

// Issued returns the credentials that RecordIssued noted, other than those that known
// reports. It passes over any that are damaged.
func (h *Home) Issued(known func(identity.ID) bool) (issued []*identity.Credential) {
	entries, _ := os.ReadDir(h.path(issuedDir))
	for _, entry := range entries {
		if id, err := identity.ParseID(strings.TrimSuffix(entry.Name(), ".jwt")); err == nil && !known(id) {
			if c := h.IssuedTo(id); c != nil {
				issued = append(issued, c)
			}
		}
	}
	return issued
}

// IssuedTo returns the credential that RecordIssued noted for id, or nil.
func (h *Home) IssuedTo(id identity.ID) *identity.Credential {
	text, _ := readText(h.issuedPath(id))
	if c, err := h.roots.Verify(strings.TrimSpace(text)); err == nil && c.ID() == id {
		return c
	}
	return nil
}

// A Retired issuer's credentials are taken until a time, and renewed under its
// successor. A stolen one's are taken no more.
type Retired struct {
	ID     identity.ID `toml:"id" json:"id"`
	Until  time.Time   `toml:"until" json:"until"`
	Stolen bool        `toml:"stolen,omitempty" json:"stolen,omitzero"`
}

type retiredList struct {
	Issuers []Retired `toml:"issuer"`
}

// Retired returns the issuers that this home's has replaced.
func (h *Home) Retired() ([]Retired, error) {
	var list retiredList
	text, err := readText(h.path(retiredFile))
	if err == nil {
		err = toml.Unmarshal([]byte(text), &list)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, damaged(h.path(retiredFile), err)
	}
	return list.Issuers, nil
}
