package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/weir-relay/weir/internal/safefile"
	"github.com/weir-relay/weir/internal/textfile"
)

const (
	fileMode    = 0o600
	maxTextSize = 8 << 20
	maxSettings = 256 << 10 // parsing TOML can take 300 times its size
)

// readText reads a small file that an editor or a mail program may have given
// a byte order mark or CRLF line ends.
func readText(path string) (string, error) {
	text, err := textfile.ReadFile(path, maxTextSize)
	return strings.ReplaceAll(text, "\r\n", "\n"), err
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
	if err := safefile.Replace(path, data); err != nil {
		return cannotWrite(path, err)
	}
	return nil
}

// writeOnce writes a file whole, unless it exists.
func writeOnce(path string, data []byte) error {
	// Of two racing processes, the loser goes on to read the winner's whole file.
	if err := safefile.WriteNew(path, data); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// GiveBack hands to the home's owner those of weir's files in it that belong to root.
// It does nothing unless this is root.
func (h *Home) GiveBack() (err error) {
	for _, name := range []string{
		keyFile, credentialFile, relayDir, issuerDir, devicesDir, issuedDir, storeDir, cursorDir, statementsFile, revokedFile, retiredFile,
		pendingFile, proxyTokenFile, restoreFile, runFile, runLock, changeLock, namesFile, namesLock,
	} {
		err = errors.Join(err, safefile.Give(h.path(name)))
	}
	return err
}
