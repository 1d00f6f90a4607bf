package home

import (
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"filippo.io/age"

	"github.com/weir-relay/weir/identity"
)

const pendingFile = "pending.age"

// A Pending key waits for its credential. It is on disk before a relay is asked, so
// that a second run, after a lost reply or a full disk, asks for the same key.
type Pending struct {
	Key  ed25519.PrivateKey
	path string
}

// Discard forgets the key, once it is in a home or has been refused for good.
func (p *Pending) Discard() { os.Remove(p.path) }

func pendingKey(path string, keys *keyring, recipients []age.Recipient) (*Pending, error) {
	if !exists(path) {
		file, err := identity.EncryptKey(newKey(), recipients...)
		if err != nil {
			return nil, err
		}
		if err := writeOnce(path, file); err != nil {
			return nil, cannotWrite(path, err)
		}
	}
	key, err := keys.decrypt(path)
	if err != nil {
		return nil, fmt.Errorf("the key of an unfinished attempt: %w; to start afresh, remove that file", err)
	}
	return &Pending{key, path}, nil
}

// NextKey returns the key that is to succeed the home's own.
func (h *Home) NextKey() (*Pending, error) {
	recipients, err := h.recipients()
	if err != nil {
		return nil, err
	}
	p, err := pendingKey(h.path(pendingFile), h.keys, recipients)
	if err == nil && h.credential.Key().Equal(p.Key.Public()) {
		// The last rotation ended just before it could tidy up.
		p.Discard()
		return pendingKey(p.path, h.keys, recipients)
	}
	return p, err
}

// A PendingHome is a home that lacks only its credential.
type PendingHome struct {
	*Pending
	dir  string
	keys *keyring
}

// Prepare checks that a home can be made in dir, or in the default place if dir is "",
// and returns its key: the same for one token and folder, until it is discarded.
func Prepare(dir string, lock Lock, token string) (*PendingHome, error) {
	dir, err := Locate(dir)
	if err != nil {
		return nil, err
	}
	if err := CheckVacant(dir); err != nil {
		return nil, err
	}
	absolute, err := filepath.Abs(dir)
	if err == nil {
		err = checkWritable(absolute)
	}
	if err != nil {
		return nil, cannotWrite(dir, err)
	}
	config, err := os.UserConfigDir()
	if err != nil {
		return nil, fmt.Errorf("cannot find a place for the new key: %w; set XDG_CONFIG_HOME", err)
	}
	keys := newKeyring(lock)
	if _, err := keys.recipients(); err != nil {
		return nil, err
	}
	// Not to the home's recipients, who may be others: this user must open it again.
	recipients, err := keys.own(lock.UsePassphrase)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("%x.age", sha256.Sum256([]byte(token+"\x00"+absolute)))
	p, err := pendingKey(filepath.Join(config, "weir", "pending", name), keys, recipients)
	if err != nil {
		return nil, err
	}
	return &PendingHome{p, dir, keys}, nil
}

// Create makes the home as [Create] does, and discards the pending key.
func (n *PendingHome) Create(id *identity.Identity, s Settings, statements []string) (*Home, error) {
	if err := create(n.dir, id, n.keys, s, statements); err != nil {
		return nil, err
	}
	n.Discard()
	return open(n.dir, n.keys)
}

// checkWritable tries the nearest folder that exists, from dir upward.
func checkWritable(dir string) error {
	for !exists(dir) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	probe, err := os.MkdirTemp(dir, stagingDir)
	if err != nil {
		return err
	}
	return os.Remove(probe)
}
