package recording

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/weir-relay/weir/internal/safefile"
)

const (
	segmentName = "segment-%010d.jsonl"
	// maxSegments bounds the files that restarts leave, all of which a replay holds open.
	maxSegments = 128
)

// A folder keeps a recording's segments within a limit. It touches no other file there.
type folder struct {
	dir      string
	limit    int64
	lock     *flock.Flock
	segments []segment // oldest first
	total    int64
	latest   uint64
	file     *os.File // the last segment, while it is being written
}

type segment struct {
	number uint64
	size   int64
}

func (s segment) path(dir string) string {
	return filepath.Join(dir, fmt.Sprintf(segmentName, s.number))
}

func listSegments(dir string) (found []segment, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		var s segment
		if _, err := fmt.Sscanf(entry.Name(), segmentName, &s.number); err != nil || entry.Name() != s.path("") {
			continue
		}
		if info, err := entry.Info(); err == nil {
			s.size = info.Size()
			found = append(found, s)
		}
	}
	return found, err
}

func openFolder(dir string, limit int64) (*folder, error) {
	made := safefile.MkdirAll(dir)
	lock, err := safefile.NewLock(filepath.Join(dir, ".lock"))
	f, err := &folder{dir: dir, limit: limit, lock: lock}, cmp.Or(made, err)
	var locked bool
	if err == nil {
		locked, err = f.lock.TryLock()
	}
	if locked {
		f.segments, err = listSegments(dir)
	}
	switch {
	case err != nil:
		f.close()
		return nil, fmt.Errorf("cannot record: %w; name a folder that the relay can write to", err)
	case !locked:
		return nil, fmt.Errorf("another relay records in %s; give each a folder of its own", dir)
	}
	for _, s := range f.segments {
		f.total, f.latest = f.total+s.size, s.number
	}
	return f, nil
}

func (f *folder) close() {
	f.finish()
	f.lock.Close()
}

func (f *folder) finish() {
	if f.file != nil {
		f.file.Close()
		f.file = nil
	}
}

// begin starts a segment, and returns its number.
func (f *folder) begin() (_ uint64, err error) {
	f.finish()
	f.latest++
	s := segment{number: f.latest}
	if f.file, err = safefile.Create(s.path(f.dir)); err != nil {
		return 0, err
	}
	f.segments = append(f.segments, s)
	return s.number, nil
}

// write drops old segments to make room. A failure ends the segment.
func (f *folder) write(lines []byte) error {
	err := f.prune(int64(len(lines)))
	last := &f.segments[len(f.segments)-1]
	if err == nil {
		var n int
		n, err = f.file.Write(lines)
		if err == nil || f.file.Truncate(last.size) != nil {
			last.size, f.total = last.size+int64(n), f.total+int64(n)
		}
	}
	if err == nil {
		return nil
	}
	// Empty segments would push the good ones out while the disk stays full.
	f.finish()
	if last.size == 0 && os.Remove(last.path(f.dir)) == nil {
		f.segments = f.segments[:len(f.segments)-1]
	}
	return err
}

func (f *folder) prune(room int64) error {
	for len(f.segments) > 1 && (f.total+room > f.limit || len(f.segments) > maxSegments) {
		if err := os.Remove(f.segments[0].path(f.dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		f.total, f.segments = f.total-f.segments[0].size, f.segments[1:]
	}
	return nil
}

// A snapshot reads a folder's segments as they were when it was opened.
type snapshot struct {
	io.Reader
	files []*os.File
}

// Open opens a file, or a recording's folder as the sum of its segments.
func Open(name string) (io.ReadCloser, error) {
	if info, err := os.Stat(name); err != nil || !info.IsDir() {
		return os.Open(name)
	}
	found, err := listSegments(name)
	if err != nil {
		return nil, err
	}
	s := new(snapshot)
	var parts []io.Reader
	for _, each := range found {
		file, err := os.Open(each.path(name))
		if errors.Is(err, fs.ErrNotExist) {
			continue // the relay has just dropped it
		} else if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		// The line break keeps a torn record apart from the next segment.
		s.files, parts = append(s.files, file), append(parts, io.LimitReader(file, each.size), strings.NewReader("\n"))
	}
	if len(parts) == 0 {
		return nil, fmt.Errorf("the folder %s holds no recording", name)
	}
	s.Reader = io.MultiReader(parts...)
	return s, nil
}

func (s *snapshot) Close() (err error) {
	for _, file := range s.files {
		err = errors.Join(err, file.Close())
	}
	return err
}
