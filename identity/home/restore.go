package home

import (
	"archive/tar"
	"bufio"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/safefile"
)

// ErrNotBackup is wrapped by the error of restoring from a file that is of no use.
var ErrNotBackup = errors.New("not a whole weir backup")

// Restore makes a home in dir, which must be new or empty, from what [Home.Backup]
// wrote. The lock both opens the backup and locks the new home.
func Restore(dir string, backup io.Reader, lock Lock) (*Home, error) {
	dir, err := Locate(dir)
	if err != nil {
		return nil, err
	}
	if err := CheckVacant(dir); err != nil {
		return nil, err
	}
	keys := newKeyring(lock)
	plain, err := keys.unseal(backup)
	if err != nil {
		return nil, err
	}
	archive := tar.NewReader(plain)
	if err := checkBackupFormat(archive); err != nil {
		return nil, err
	}
	d, err := emptyDraft(keys)
	if err != nil {
		return nil, err
	}
	d.unpack = func(staged string) error {
		if err := d.unpackBackup(staged, archive); err != nil {
			return err
		}
		// Only its last chunk shows that an age file is whole.
		if _, err := io.Copy(io.Discard, backupReader{plain}); err != nil {
			return err
		}
		return checkUnpacked(staged)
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

// A backupReader tells a backup that cannot be read from a disk that cannot be written.
type backupReader struct{ r io.Reader }

func (b backupReader) Read(p []byte) (int, error) {
	n, err := b.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = notBackup(err)
	}
	return n, err
}

// checkBackupFormat reads the first entry.
func checkBackupFormat(archive *tar.Reader) error {
	header, err := archive.Next()
	if err != nil {
		return notBackup(err)
	}
	switch version, err := io.ReadAll(io.LimitReader(archive, 16)); {
	case err != nil:
		return notBackup(err)
	case header.Name != formatEntry:
		return notBackup("it has no format version")
	case string(version) != backupFormat && string(version) != "1\n":
		return fmt.Errorf("the backup has format %.8q, and this weir reads formats up to %s; upgrade weir",
			strings.TrimSpace(string(version)), strings.TrimSpace(backupFormat))
	}
	return nil
}

// unpackBackup writes each entry as it is read, since any may be too much to hold.
func (d *draft) unpackBackup(staged string, archive *tar.Reader) error {
	var records *os.File // stays open for the events, which continue it
	defer func() { records.Close() }()
	for contents := (backupReader{archive}); ; {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && records != nil:
			return records.Sync()
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return notBackup(err)
		case header.Name == filesPrefix+restoreFile && records == nil:
			path := filepath.Join(staged, restoreFile)
			if err := safefile.MkdirAll(filepath.Dir(path)); err != nil {
				return err
			}
			if records, err = safefile.Create(path); err == nil {
				_, err = io.Copy(records, contents)
			}
		case strings.HasPrefix(header.Name, eventsPrefix) && records != nil:
			_, err = io.Copy(records, contents)
		default:
			err = d.unpackEntry(staged, header.Name, contents)
		}
		if err != nil {
			return err
		}
	}
}

func (d *draft) unpackEntry(staged, entry string, contents io.Reader) error {
	kind, name, _ := strings.Cut(entry, "/")
	name, err := filepath.Localize(name)
	switch path := filepath.Join(staged, name); {
	case name == ".":
	case err == nil && kind+"/" == filesPrefix:
		if err := safefile.MkdirAll(filepath.Dir(path)); err != nil {
			return err
		}
		return safefile.ReplaceWith(path, func(w io.Writer) error {
			_, err := io.Copy(w, contents)
			return err
		})
	case err == nil && kind+"/" == keysPrefix:
		data, err := io.ReadAll(io.LimitReader(contents, maxTextSize))
		if err != nil {
			return err
		}
		if block, _ := pem.Decode(data); block != nil {
			parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
			if key, ok := parsed.(ed25519.PrivateKey); ok {
				sealed, err := identity.EncryptKey(key, d.recipients...)
				if err != nil {
					return err
				}
				return safefile.WriteNew(filepath.Join(filepath.Dir(path), keyFile), sealed)
			}
		}
	}
	return notBackup(fmt.Sprintf("its entry %.80q does not belong in a home", entry))
}

func checkUnpacked(staged string) error {
	for _, name := range []string{settingsFile, rootsFile, keyFile, credentialFile} {
		if !exists(filepath.Join(staged, name)) {
			return notBackup("it lacks " + name)
		}
	}
	settings, err := readText(filepath.Join(staged, settingsFile))
	if err == nil {
		_, err = parseSettings(settings)
	}
	if err != nil {
		return notBackup(fmt.Errorf("its %s: %w", settingsFile, err))
	}
	return nil
}
