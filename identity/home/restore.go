package home

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"filippo.io/age"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/textfile"
)

// ErrNotBackup is wrapped by the error of restoring from a file that is of no use.
var ErrNotBackup = errors.New("not a whole weir backup")

// Restore makes a home in dir, which must be new or empty, from what [Home.Backup]
// wrote. The lock both opens the backup and locks the new home.
func Restore(dir string, backup io.Reader, lock Lock) (*Home, error) {
	dir, err := locate(dir)
	if err != nil {
		return nil, err
	}
	if err := checkVacant(dir); err != nil {
		return nil, err
	}
	keys := newKeyring(lock)
	plain, err := keys.unseal(backup)
	if err != nil {
		return nil, err
	}
	archive := tar.NewReader(plain)
	entries, err := readBackup(archive)
	if err != nil {
		return nil, err
	}
	d, err := emptyDraft(keys)
	if err != nil {
		return nil, err
	}
	for name, data := range entries {
		if err := d.restore(name, data); err != nil {
			return nil, err
		}
	}
	for _, name := range []string{settingsFile, rootsFile, keyFile, credentialFile} {
		if d.files[name] == nil {
			return nil, notBackup("it lacks " + name)
		}
	}
	settings, _ := io.ReadAll(textfile.Decode(bytes.NewReader(d.files[settingsFile]))) // decoding memory cannot fail
	if _, err := parseSettings(string(settings)); err != nil {
		return nil, fmt.Errorf("the backup's %s: %w", settingsFile, err)
	}
	if records, ok := d.files[restoreFile]; ok {
		delete(d.files, restoreFile)
		d.store = func(w io.Writer) error {
			if _, err := w.Write(records); err != nil {
				return err
			}
			return restoreEvents(w, archive, plain)
		}
	} else if err := restoreEvents(io.Discard, archive, plain); err != nil {
		return nil, err
	}
	if err := d.place(dir); err != nil {
		return nil, err
	}
	return open(dir, keys)
}

func notBackup(cause any) error {
	return fmt.Errorf("%w: %v; use a complete copy of a file from `weir backup`", ErrNotBackup, cause)
}

func (k *keyring) unseal(backup io.Reader) (io.Reader, error) {
	const magic = "age-encryption.org/"
	in := bufio.NewReader(backup)
	if start, _ := in.Peek(len(magic)); string(start) != magic {
		// age's own error would quote the first line, which may be a secret.
		return nil, notBackup("it is not an age file")
	}
	o := &opener{keys: k}
	plain, err := age.Decrypt(in, o)
	switch wrong := errors.Is(err, age.ErrIncorrectIdentity); {
	case o.noSecret != nil:
		return nil, fmt.Errorf("cannot open the backup: %w", o.noSecret)
	case wrong && o.byPassphrase:
		return nil, errors.New("wrong passphrase for the backup; try again with the one that it was made with")
	case wrong:
		source, _ := k.source()
		return nil, fmt.Errorf("the age identity in %s does not open the backup; give the one that it was made for with --age-identity", source.path)
	case err != nil:
		return nil, notBackup(err)
	}
	return plain, nil
}

// readBackup reads up to the first part of the events, if there are any.
func readBackup(archive *tar.Reader) (map[string][]byte, error) {
	entries := map[string][]byte{}
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) || err == nil && strings.HasPrefix(header.Name, eventsPrefix) {
			break
		}
		if err == nil {
			entries[header.Name], err = io.ReadAll(archive)
		}
		if err != nil {
			return nil, notBackup(err)
		}
	}
	switch version, ok := entries[formatEntry]; {
	case !ok:
		return nil, notBackup("it has no format version")
	case string(version) != backupFormat && string(version) != "1\n":
		return nil, fmt.Errorf("the backup has format %.8q, and this weir reads formats up to %s; upgrade weir",
			strings.TrimSpace(string(version)), strings.TrimSpace(backupFormat))
	}
	delete(entries, formatEntry)
	return entries, nil
}

// restoreEvents adds the rest of a backup to the file of records.
func restoreEvents(w io.Writer, archive *tar.Reader, plain io.Reader) error {
	const copyStep = 1 << 20
	for {
		part, err := io.ReadAll(io.LimitReader(archive, copyStep))
		if err != nil {
			return notBackup(err)
		}
		if _, err := w.Write(part); err != nil {
			return err
		}
		if len(part) == copyStep {
			continue
		}
		if _, err := archive.Next(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return notBackup(err)
		}
	}
	// Only its last chunk shows that an age file is whole.
	if _, err := io.Copy(io.Discard, plain); err != nil {
		return notBackup(err)
	}
	return nil
}

// restore adds one entry of a backup to the draft.
func (d *draft) restore(entry string, data []byte) error {
	kind, name, _ := strings.Cut(entry, "/")
	name, err := filepath.Localize(name)
	switch {
	case err == nil && kind+"/" == filesPrefix:
		d.files[name] = data
		return nil
	case err == nil && kind+"/" == keysPrefix:
		if block, _ := pem.Decode(data); block != nil {
			parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
			if key, ok := parsed.(ed25519.PrivateKey); ok {
				d.files[filepath.Join(filepath.Dir(name), keyFile)], err = identity.EncryptKey(key, d.recipients...)
				return err
			}
		}
	}
	return notBackup(fmt.Sprintf("its entry %.80q does not belong in a home", entry))
}
