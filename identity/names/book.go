package names

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/internal/safefile"
)

const lockWait = 3 * time.Second

// A Book is the entries in a file, and an index of them. The file's first line changes whenever it
// is rewritten. Each further line is an entry, so that a process reads only what is new to it.
// A Book is not safe for concurrent use.
type Book struct {
	path    string
	entries []*Entry
	byLook  map[string][]*Entry

	edition string // the file's first line
	read    int64  // bytes of it
	lines   int
	locked  bool
}

// New returns an empty book that [Book.Read] or [Book.Lock] fills from path.
func New(path string) *Book { return &Book{path: path, byLook: map[string][]*Entry{}} }

// Exists reports whether there was a file when the book was last read or written.
func (b *Book) Exists() bool { return b.edition != "" }

// Like returns the entries whose names could be taken for this one.
func (b *Book) Like(name string) (like []Entry) {
	looks := LooksOf(name)
	for _, look := range slices.Compact(looks[:]) {
		for _, e := range b.byLook[look] {
			like = append(like, *e)
		}
	}
	return like
}

// Holders returns the set of all holders.
func (b *Book) Holders() map[string]bool {
	holders := make(map[string]bool, len(b.entries))
	for _, e := range b.entries {
		holders[e.Holder] = true
	}
	return holders
}

// take reports whether the entry is news.
func (b *Book) take(e Entry) bool {
	e.Until = e.Until.UTC().Truncate(time.Second)
	looks := LooksOf(e.Name)
	for _, old := range b.byLook[looks[0]] {
		if old.Name == e.Name && old.Holder == e.Holder {
			changed := *old != e
			*old = e
			return changed
		}
	}
	b.entries = append(b.entries, &e)
	for _, look := range slices.Compact(looks[:]) {
		b.byLook[look] = append(b.byLook[look], &e)
	}
	return true
}

// Read takes in what other processes have written. It passes over a line that a crash cut short.
func (b *Book) Read() error {
	f, err := os.Open(b.path)
	if errors.Is(err, fs.ErrNotExist) {
		b.edition = ""
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	edition, err := bufio.NewReader(f).ReadString('\n')
	if errors.Is(err, io.EOF) {
		b.edition = ""
		return nil
	} else if err != nil {
		return err
	}
	if edition != b.edition {
		b.edition, b.read, b.lines = edition, int64(len(edition)), 0
	}
	if _, err := f.Seek(b.read, io.SeekStart); err != nil {
		return err
	}
	text, err := io.ReadAll(f)
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	b.read += int64(len(text))
	for line := range bytes.Lines(text) {
		var e Entry
		if len(line) > 1 && json.Unmarshal(line, &e) == nil {
			b.lines++
			b.take(e)
		}
	}
	return err
}

// Lock keeps other processes from writing, and reads what they have written. Calls may be
// nested. Call unlock also after an error.
func (b *Book) Lock() (unlock func(), _ error) {
	lock, err := safefile.NewLock(b.path + ".lock")
	if b.locked || err != nil { // in a read-only home nobody writes
		return func() {}, b.Read()
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return func() {}, fmt.Errorf("another process holds %s: %w; try again", lock.Path(), err)
	}
	b.locked = true
	return func() {
		b.locked = false
		lock.Close()
	}, b.Read()
}

// Has reports whether the book already says what e does.
func (b *Book) Has(e Entry) bool {
	e.Until = e.Until.UTC().Truncate(time.Second)
	return slices.ContainsFunc(b.byLook[LooksOf(e.Name)[0]], func(old *Entry) bool { return *old == e })
}

// Add writes the entries that are news. The book has them even if the file cannot be written.
func (b *Book) Add(entries ...Entry) error {
	unlock, err := b.Lock()
	defer unlock()
	var news []*Entry
	for _, e := range entries {
		if b.take(e) {
			news = append(news, &e)
		}
	}
	switch {
	case err != nil:
		return err
	case !b.Exists():
		return b.rewrite()
	case len(news) == 0:
		return nil
	}
	text, err := encode("\n", news) // the line before may have been cut short
	if err != nil {
		return err
	}
	return safefile.Append(b.path, text)
}

// Prune forgets the entries that keep does not report, and those that later ones have replaced.
func (b *Book) Prune(keep func(Entry) bool) error {
	unlock, err := b.Lock()
	defer unlock()
	kept := slices.DeleteFunc(slices.Clone(b.entries), func(e *Entry) bool { return !keep(*e) })
	if len(kept) == len(b.entries) && len(kept) == b.lines {
		return err
	}
	b.entries, b.byLook = nil, map[string][]*Entry{}
	for _, e := range kept {
		b.take(*e)
	}
	if err != nil {
		return err
	}
	return b.rewrite()
}

func (b *Book) rewrite() error {
	edition := fmt.Sprintf("{\"edition\":%q}\n", rand.Text())
	text, err := encode(edition, b.entries)
	if err == nil {
		err = safefile.Replace(b.path, text)
	}
	if err == nil {
		b.edition, b.read, b.lines = edition, int64(len(text)), len(b.entries)
	}
	return err
}

func encode(start string, entries []*Entry) (text []byte, err error) {
	text = []byte(start)
	for _, e := range entries {
		line, failed := json.Marshal(e)
		text, err = append(append(text, line...), '\n'), cmp.Or(err, failed)
	}
	return text, err
}
