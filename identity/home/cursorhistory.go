package home

import (
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/weir-relay/weir/internal/safefile"
)

// A cursor's history is a file beside it, which tells the events that its reader has had. The cursor
// names a size and a checksum, so only what was written before it was saved counts, and an older
// cursor that is put back never goes with a later history. The file is not synced: without
// it, an event that is in two logs comes twice, and none is lost.

const (
	// historySlack is how much a small history may grow before it is written anew.
	historySlack = 256 << 10
	maxHistory   = 256 << 20
)

// A historySum names the start of a history file.
type historySum struct {
	Size int64  `json:"size"`
	CRC  uint32 `json:"crc"`
}

func (f *CursorFile) historyPath() string { return strings.TrimSuffix(f.path, ".json") + ".history" }

// ReadHistory returns the history that was saved with the cursor, or nil if that is gone or damaged.
func (f *CursorFile) ReadHistory() []byte {
	file, err := os.Open(f.historyPath())
	if err != nil {
		return nil
	}
	defer file.Close()
	history, err := io.ReadAll(io.LimitReader(file, min(f.sum.Size, maxHistory)))
	if err != nil || crc32.ChecksumIEEE(history) != f.sum.CRC {
		return nil
	}
	return history
}

// WriteHistory replaces the history. Like AppendHistory, it counts from the next [CursorFile.Save].
func (f *CursorFile) WriteHistory(history []byte) (err error) {
	f.closeHistory()
	f.sum, f.rewriteAt = historySum{}, 2*int64(len(history))+historySlack
	if err := os.Remove(f.historyPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return cannotWrite(f.historyPath(), err)
	}
	if len(history) == 0 {
		return nil
	}
	if f.history, err = safefile.Create(f.historyPath()); err != nil {
		return cannotWrite(f.historyPath(), err)
	}
	return f.AppendHistory(history)
}

// CanAppendHistory is false until the history has been written, and again once it has doubled.
func (f *CursorFile) CanAppendHistory() bool { return f.history != nil && f.sum.Size < f.rewriteAt }

// AppendHistory adds to the history.
func (f *CursorFile) AppendHistory(more []byte) error {
	if _, err := f.history.Write(more); err != nil {
		f.closeHistory()
		return cannotWrite(f.historyPath(), err)
	}
	f.sum = historySum{f.sum.Size + int64(len(more)), crc32.Update(f.sum.CRC, crc32.IEEETable, more)}
	return nil
}

func (f *CursorFile) closeHistory() {
	if f.history != nil {
		f.history.Close()
		f.history = nil
	}
}
