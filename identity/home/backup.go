package home

import (
	"archive/tar"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"

	"github.com/weir-relay/weir/internal/safefile"
)

// A backup is a tar file inside an age file. It starts with formatEntry, and has the
// home's files under filesPrefix and its keys, as PEM, under keysPrefix. It ends with the
// store's logs under eventsPrefix, in parts that continue the file of records.
const (
	formatEntry  = "weir-backup"
	backupFormat = "2\n" // differs from 1 only in what its store may hold
	filesPrefix  = "home/"
	keysPrefix   = "keys/"
	eventsPrefix = "events/"
	plainKeyFile = "key.pem"

	restoredPolicy = "restored-policy.toml"
)

// BackupOptions are what goes into a backup beside the home, and what opens it.
type BackupOptions struct {
	// Lock, if it has recipients or uses a passphrase, takes the place of the home's.
	Lock    Lock
	Records []byte // the contents of [Home.RestorePath] after a restore
	// Events, if set, yields more of that file, which may be too much to hold.
	Events iter.Seq2[[]byte, error]
	Policy []byte // the relay's policy, if the home does not hold it
}

// Backup writes the home as one age file, and says in a phrase what opens it.
func (h *Home) Backup(w io.Writer, opts BackupOptions) (opensWith string, _ error) {
	recipients, opensWith, err := h.backupLock(opts.Lock)
	if err != nil {
		return "", err
	}
	entries, large := map[string][]byte{}, map[string]bool{}
	if err := h.change(func(h *Home) error { return errors.Join(h.collectFiles(entries, large), h.collectKeys(entries)) }); err != nil {
		return "", err
	}
	if len(opts.Records) > 0 || opts.Events != nil {
		entries[filesPrefix+restoreFile] = opts.Records
		delete(large, restoreFile)
	}
	if len(opts.Policy) > 0 {
		settings := h.settings
		settings.Serve.Policy = restoredPolicy
		entries[filesPrefix+restoredPolicy] = opts.Policy
		if entries[filesPrefix+settingsFile], err = settings.encode(); err != nil {
			return "", err
		}
	}

	sealed, err := age.Encrypt(w, recipients...)
	if err != nil {
		return "", err
	}
	archive := tar.NewWriter(sealed)
	names := append([]string{formatEntry}, slices.Sorted(maps.Keys(entries))...)
	entries[formatEntry] = []byte(backupFormat)
	write := func(name string, data []byte) error {
		err := archive.WriteHeader(&tar.Header{Name: name, Mode: fileMode, Size: int64(len(data))})
		if err == nil {
			_, err = archive.Write(data)
		}
		return err
	}
	for _, name := range names {
		if err := write(name, entries[name]); err != nil {
			return "", err
		}
	}
	for name := range large {
		if err := copyFile(archive, filesPrefix+name, h.path(name)); err != nil {
			return "", fmt.Errorf("copying %s: %w", h.path(name), err)
		}
	}
	if opts.Events != nil {
		part := 0
		for data, err := range opts.Events {
			if err != nil {
				return "", err
			}
			part++
			if err := write(fmt.Sprintf("%s%08d.jsonl", eventsPrefix, part), data); err != nil {
				return "", err
			}
		}
	}
	return opensWith, errors.Join(archive.Close(), sealed.Close())
}

func (h *Home) backupLock(lock Lock) (recipients []age.Recipient, opensWith string, err error) {
	switch {
	case lock.UsePassphrase:
		recipients, err = newKeyring(lock).recipients()
		return recipients, "the passphrase", err
	case len(lock.Recipients) > 0:
		recipients, err = parseRecipients(lock.Recipients)
		return recipients, "a recipient's age identity", err
	case byPassphrase(h.path(keyFile)):
		opensWith = "the home's passphrase"
	case exists(h.path(recipientsFile)):
		opensWith = "the age identity of one of the home's recipients"
	default:
		source, _ := h.keys.source()
		opensWith = "the age identity in " + source.path
	}
	recipients, err = h.recipients()
	return recipients, opensWith, err
}

func copyFile(archive *tar.Writer, entry, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err == nil {
		err = archive.WriteHeader(&tar.Header{Name: entry, Mode: fileMode, Size: info.Size()})
	}
	if err == nil {
		_, err = io.CopyN(archive, f, info.Size())
	}
	return err
}

// collectFiles reads the home's files, and only names those that are too large to hold.
func (h *Home) collectFiles(entries map[string][]byte, large map[string]bool) error {
	folder, err := os.Stat(h.dir)
	if err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(h.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name == storeDir || name == stagingDir || name == "lost+found":
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		case err != nil:
			return damaged(h.path(name), err)
		case entry.Name() == keyFile || isStagedKey(entry.Name()), isRecorded(entry.Name()), safefile.IsTemporary(entry.Name()),
			slices.Contains([]string{runFile, runLock, changeLock, namesLock, pendingFile, recipientsFile}, name):
			return nil
		}
		info, err := os.Stat(h.path(name))
		if err != nil || !info.Mode().IsRegular() {
			return nil //nolint:nilerr // a dangling link, or a file that has just gone, holds nothing
		}
		if entry.Type() == fs.ModeSymlink && !safefile.OwnerMayRead(folder, info) {
			return fmt.Errorf("%s links to a file that the home's owner cannot read; remove the link, or give that user the file", h.path(name))
		}
		if info.Size() > maxTextSize && entry.Type().IsRegular() {
			large[name] = true
			return nil
		}
		entries[filesPrefix+name], err = os.ReadFile(h.path(name))
		return err
	})
}

// isRecorded reports whether a file is a segment of a relay's recording, which is
// large and holds other people's events.
func isRecorded(name string) bool {
	return strings.HasPrefix(name, "segment-") && strings.HasSuffix(name, ".jsonl")
}

func (h *Home) collectKeys(entries map[string][]byte) error {
	keys := map[string]ed25519.PrivateKey{}
	for _, sub := range identityDirs {
		if exists(h.path(sub)) {
			id, err := h.load(sub)
			if err != nil {
				return err
			}
			keys[sub] = id.Key
		}
	}
	if root, err := h.RootKey(""); err == nil {
		keys[rootDir] = root
	} else if !errors.Is(err, ErrNoRoot) {
		return err
	}
	if exists(h.path(devicesDir, keyFile)) {
		secret, err := h.keys.decrypt(h.path(devicesDir, keyFile))
		if err != nil {
			return err
		}
		keys[devicesDir] = secret
	}
	for sub, key := range keys {
		der, err := x509.MarshalPKCS8PrivateKey(key)
		if err != nil {
			return err
		}
		name := strings.TrimPrefix(filepath.ToSlash(sub)+"/"+plainKeyFile, "./")
		entries[keysPrefix+name] = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
	}
	return nil
}
