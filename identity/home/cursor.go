package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"

	"github.com/weir-relay/weir/internal/safefile"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	cursorDir    = "cursors"
	cursorFormat = 1
	// patternFormat says that the place is in a [PatternFile].
	patternFormat = 2
)

var errNoHome = errors.New("a durable subscription keeps its cursor in a home; set Config.Home")

var cursorName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$`)

// A CursorFile is how far a durable subscription has read. Only one process can have it open.
type CursorFile struct {
	path, eventType string
	lock            *flock.Flock
	forPattern      bool // it is opened for one
	hasPattern      bool // it was saved by one

	history   *os.File // nil until this process has written one
	sum       historySum
	rewriteAt int64
}

type savedCursor struct {
	Format  int         `json:"format"`
	Type    string      `json:"type"`
	Cursor  wire.Cursor `json:"cursor,omitzero"`
	History historySum  `json:"history,omitzero"`
}

// CheckCursorName reports whether a durable subscription can have a name.
func CheckCursorName(name string) error {
	if !cursorName.MatchString(name) {
		return fmt.Errorf("%.40q cannot name a durable subscription; use up to 100 letters, digits, _, - and dots", name)
	}
	return nil
}

// OpenCursor returns a durable subscription's file, and its cursor unless the name is new.
func (h *Home) OpenCursor(name, eventType string) (*CursorFile, *wire.Cursor, error) {
	return h.openCursor(name, eventType, false)
}

func (h *Home) openCursor(name, eventType string, forPattern bool) (*CursorFile, *wire.Cursor, error) {
	if err := CheckCursorName(name); err != nil {
		return nil, nil, err
	}
	dir := filepath.Join(h.Dir(), cursorDir)
	if err := safefile.MkdirAll(dir); err != nil {
		return nil, nil, cannotWrite(dir, err)
	}
	lock, err := safefile.NewLock(filepath.Join(dir, name+".lock"))
	if err != nil {
		return nil, nil, cannotWrite(dir, err)
	}
	f := &CursorFile{path: filepath.Join(dir, name+".json"), eventType: eventType, lock: lock, forPattern: forPattern}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, nil, cannotWrite(dir, err)
	} else if !locked {
		return nil, nil, fmt.Errorf("the durable subscription %q is being read already; stop that reader, or choose another name", name)
	}
	cursor, err := f.read()
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, cursor, nil
}

func (f *CursorFile) read() (*wire.Cursor, error) {
	text, err := readText(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var saved savedCursor
	switch err := json.Unmarshal([]byte(text), &saved); {
	case saved.Format > patternFormat:
		return nil, fmt.Errorf("%s has format %d, and this weir reads format %d; upgrade weir", f.path, saved.Format, patternFormat)
	case err != nil || saved.Format < cursorFormat:
		return nil, fmt.Errorf("%s is damaged; delete it, and start the subscription again with --since", f.path)
	case saved.Type != f.eventType:
		return nil, fmt.Errorf("this durable subscription reads the type %s; choose another name, or delete %s to start anew", saved.Type, f.path)
	case saved.Format == patternFormat && !f.forPattern:
		return nil, fmt.Errorf("this durable subscription keeps the partial matches of a pattern; give --pattern, choose another name, or delete %s to start anew", f.path)
	case saved.Format == patternFormat:
		f.hasPattern = true
		return nil, nil
	}
	f.sum = saved.History
	return &saved.Cursor, nil
}

// Save returns once the cursor is on disk.
func (f *CursorFile) Save(cursor wire.Cursor) error {
	text, err := json.Marshal(savedCursor{cursorFormat, f.eventType, cursor, f.sum})
	if err != nil {
		return err
	}
	return writeFile(f.path, append(text, '\n'))
}

// Close lets another process open the file.
func (f *CursorFile) Close() error {
	f.closeHistory()
	return f.lock.Unlock()
}
