package listfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/weir-relay/weir/internal/textfile"
)

// maxHeld is how much of a pipe is kept in memory. A longer one goes to a temporary file.
const maxHeld = 8 << 20

// A source is a file that can be read several times.
type source struct {
	file  io.ReadSeeker
	start int64
	spool *os.File // if the file is a temporary one
}

func (s *source) open(r io.Reader) error {
	if file, ok := r.(io.ReadSeeker); ok {
		if start, err := file.Seek(0, io.SeekCurrent); err == nil {
			s.file, s.start = file, start
			return nil
		}
	}
	head, err := io.ReadAll(io.LimitReader(r, maxHeld))
	if err != nil || len(head) < maxHeld {
		s.file = bytes.NewReader(head)
		return err
	}
	s.spool, err = os.CreateTemp("", "weir-list-")
	if err == nil {
		s.file = s.spool
		_ = os.Remove(s.spool.Name()) // where an open file can go, a crash leaves nothing
		_, err = io.Copy(s.spool, textfile.Limit(io.MultiReader(bytes.NewReader(head), r), maxText))
	}
	if err != nil && !errors.Is(err, textfile.ErrTooLarge) {
		return fmt.Errorf("cannot keep a copy of the input: %w; save the list, and name its file", err)
	}
	return err
}

func (s *source) close() {
	if s.spool != nil {
		s.spool.Close()
		_ = os.Remove(s.spool.Name()) // it may be gone
	}
}

// pass hands read the lines from the start.
func (s *source) pass(read func(*textfile.Lines) error) error {
	if _, err := s.file.Seek(s.start, io.SeekStart); err != nil {
		return err
	}
	lines := textfile.NewLines(textfile.Limit(textfile.Unpack(s.file), maxText), maxRecord>>20)
	err := read(lines)
	if lines.Err() != nil {
		return lines.Err()
	}
	return err
}
