package home

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2/maybe"

	"github.com/weir-relay/weir/internal/textfile"
)

const (
	fileMode    = 0o600
	dirMode     = 0o700
	maxTextSize = 8 << 20
)

// readText reads a small file that an editor or a mail program may have given
// a byte order mark or CRLF line ends.
func readText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(textfile.Decode(f), maxTextSize+1))
	if err != nil {
		return "", err
	}
	if len(text) > maxTextSize {
		return "", fmt.Errorf("%s is larger than 8 MiB", path)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n"), nil
}

// damaged explains why a file that a home must have is of no use.
func damaged(path string, cause error) error {
	switch {
	case errors.Is(cause, fs.ErrPermission):
		return fmt.Errorf("%w; run as the user who owns the home, or change its owner", cause)
	case errors.Is(cause, fs.ErrNotExist):
		return fmt.Errorf("%s is missing; restore it from a copy, or get a new home from your issuer", path)
	}
	return fmt.Errorf("%s is damaged: %w; restore it from a copy, or get a new home from your issuer", path, cause)
}

// writeFile replaces a file so that readers see the old one or the new.
func writeFile(path string, data []byte) error {
	if err := maybe.WriteFile(path, data, fileMode); err != nil {
		return cannotWrite(path, err)
	}
	syncDir(filepath.Dir(path))
	return nil
}

// writeNew writes and syncs a file that must not exist, making its folder.
func writeNew(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), dirMode); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		os.Remove(path)
		return err
	}
	syncDir(filepath.Dir(path))
	return nil
}

// writeOnce writes a file whole, unless it exists.
func writeOnce(path string, data []byte) error {
	temporary := path + "." + rand.Text()
	if err := writeNew(temporary, data); err != nil {
		return err
	}
	defer os.Remove(temporary)
	// A link, unlike a rename, never replaces: of two racing processes, the
	// loser goes on to read the winner's whole file.
	if err := os.Link(temporary, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	syncDir(filepath.Dir(path))
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// syncDir makes new names in dir outlast a power cut. It reports nothing,
// because Windows and some network file systems cannot sync a folder.
func syncDir(dir string) {
	if f, err := os.Open(dir); err == nil {
		_ = f.Sync()
		f.Close()
	}
}
