package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/weir-relay/weir/internal/safefile"
)

const (
	// formatVersion is given to an older store before anything is written to it. A weir that reads
	// only format 1 would take a batch with marks for damage.
	formatVersion = 2
	formatFile    = "format"
)

// checkFormat refuses a store that this version cannot read. A store without a
// format file is new, and has the version 0: the file is the last thing to be made.
func checkFormat(dir string) (version int, _ error) {
	path := filepath.Join(dir, formatFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, explain("open", dir, err)
	}
	switch version, err = strconv.Atoi(strings.TrimSpace(string(text))); {
	case err != nil || version < 1:
		return 0, fmt.Errorf("%s is damaged: it holds %.20q, not a format version; restore the home from a backup", path, text)
	case version > formatVersion:
		return 0, fmt.Errorf("the store in %s has format %d, newer than the format %d that this weir reads; upgrade weir, or restore a backup made by this version", dir, version, formatVersion)
	}
	return version, nil
}

func writeFormat(dir string) error {
	syncFolders(dir)
	if err := safefile.Replace(filepath.Join(dir, formatFile), fmt.Appendln(nil, formatVersion)); err != nil {
		return err
	}
	safefile.SyncDir(filepath.Dir(dir))
	return nil
}

// syncFolders is needed since NATS syncs its files, but not the folders that it makes for them.
func syncFolders(dir string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			safefile.SyncDir(path)
		}
		return nil
	})
}

// syncStream makes the folders of a new stream durable.
func syncStream(dir, name string) {
	streams := filepath.Join(dir, streamsFolder)
	syncFolders(filepath.Join(streams, name))
	safefile.SyncDir(streams)
}
