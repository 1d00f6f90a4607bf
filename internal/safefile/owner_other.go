//go:build !unix

package safefile

import (
	"io/fs"
	"os"
)

// On Windows a new file takes its permissions from its folder, so there is nothing to hand over.

// IsOwn is always true on this system.
func IsOwn(string) bool { return true }

// OpenFolder opens a folder to write in.
func OpenFolder(path string) (*os.Root, error) { return os.OpenRoot(path) }

func give(*os.Root, *os.File) error { return nil }

func giveByName(*os.Root, string) error { return nil }

// Give does nothing on this system.
func Give(string) error { return nil }

// OwnerMayRead is always true on this system.
func OwnerMayRead(_, _ fs.FileInfo) bool { return true }
