package home

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/internal/safefile"
	"github.com/weir-relay/weir/internal/wire"
)

// patternSlack is how much a small pattern file may grow before it is written anew.
const patternSlack = 1 << 20

// A PatternFile is the places and partial matches of a durable pattern. It lies beside the cursor's
// file, and counts only while that names it, so deleting the cursor starts anew.
type PatternFile struct {
	// Cursor and History are set if the name has so far been used without a pattern.
	Cursor  *wire.Cursor
	History []byte

	cursor *CursorFile
	path   string

	mu              sync.Mutex
	file            *os.File // nil until this process has written it
	size, rewriteAt int64
	closed          bool
}

// OpenPattern opens a durable name for a pattern.
func (c *Client) OpenPattern(name, eventType string) (*PatternFile, error) {
	if c.home == nil {
		return nil, errNoHome
	}
	file, cursor, err := c.home.openCursor(name, eventType, true)
	if err != nil {
		return nil, err
	}
	return &PatternFile{Cursor: cursor, History: file.ReadHistory(), cursor: file, path: strings.TrimSuffix(file.path, ".json") + ".pattern"}, nil
}

// Read calls read with what was saved, unless the name has had no pattern.
func (f *PatternFile) Read(read func(io.Reader) error) error {
	if !f.cursor.hasPattern {
		return nil
	}
	file, err := os.Open(f.path)
	if err == nil {
		err = errors.Join(read(file), file.Close())
	}
	if err != nil {
		return fmt.Errorf("cannot read %s: %w; delete %s, and start the subscription again with --since", f.path, err, f.cursor.path)
	}
	return nil
}

// Save returns once what write gives is on disk. That is added to the file, unless write is told
// to give the whole: the first time, after a failure, and whenever the file has doubled.
func (f *PatternFile) Save(write func(w io.Writer, whole bool) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return os.ErrClosed
	}
	save := f.append
	if f.file == nil || f.size >= f.rewriteAt {
		save = f.rewrite
	}
	err := save(func(w io.Writer, whole bool) error {
		buffered := bufio.NewWriterSize(w, 64<<10)
		return errors.Join(write(buffered, whole), buffered.Flush())
	})
	if err == nil {
		f.size, err = f.file.Seek(0, io.SeekEnd)
	}
	if err != nil {
		return errors.Join(cannotWrite(f.path, err), f.closeFile())
	}
	if f.rewriteAt == 0 {
		f.rewriteAt = 2*f.size + patternSlack
	}
	return nil
}

func (f *PatternFile) append(write func(io.Writer, bool) error) error {
	if err := write(f.file, false); err != nil {
		return err
	}
	return f.file.Sync()
}

func (f *PatternFile) rewrite(write func(io.Writer, bool) error) (err error) {
	if err := f.closeFile(); err != nil {
		return err
	}
	if err := safefile.ReplaceWith(f.path, func(w io.Writer) error { return write(w, true) }); err != nil {
		return err
	}
	if err := f.claimCursor(); err != nil {
		return err
	}
	f.file, err = os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND, fileMode)
	return err
}

func (f *PatternFile) claimCursor() error {
	if f.cursor.hasPattern {
		return nil
	}
	text, err := json.Marshal(savedCursor{Format: patternFormat, Type: f.cursor.eventType})
	if err != nil {
		return err
	}
	if err := safefile.Replace(f.cursor.path, append(text, '\n')); err != nil {
		return err
	}
	f.cursor.hasPattern = true
	return f.cursor.WriteHistory(nil)
}

func (f *PatternFile) closeFile() error {
	file := f.file
	f.file, f.rewriteAt = nil, 0
	if file == nil {
		return nil
	}
	return file.Close()
}

// Close lets another process open the name. Any goroutine may call it.
func (f *PatternFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	return errors.Join(f.closeFile(), f.cursor.Close())
}
