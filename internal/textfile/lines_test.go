package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

func TestLinesEndInAnyWay(t *testing.T) {
	const text = "a\r\n\r\n b \r\ufeffc\n\nd\r"
	for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		var got string
		lines := NewLines(r, 1)
		for lines.Next() {
			got += fmt.Sprintf("%d%s %v,", lines.Number, lines.Text, lines.Indented)
		}
		if want := "1a false,3b true,4c false,6d false,"; got != want || lines.Err() != nil {
			t.Errorf("got %s and %v, want %s", got, lines.Err(), want)
		}
	}
}

// endless gives one byte for ever, and counts it.
type endless struct {
	b    byte
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = e.b
	}
	e.read += len(p)
	return len(p), nil
}

func TestEndlessInputIsRefused(t *testing.T) {
	for b, want := range map[byte]string{'a': "line 1 is longer than 1 MiB", '\n': "larger than the limit of 2 MiB"} {
		in := &endless{b: b}
		lines := NewLines(Limit(Unpack(in), 2<<20), 1)
		if lines.Next() || lines.Err() == nil || !strings.Contains(lines.Err().Error(), want) || in.read > 3<<20 {
			t.Errorf("%q: after %d bytes: %v", b, in.read, lines.Err())
		}
	}
}

func TestAFileIsReadWholeOrRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys")
	for size, want := range map[int]error{1024: nil, 1025: ErrTooLarge} {
		if err := os.WriteFile(path, make([]byte, size), 0o600); err != nil {
			t.Fatal(err)
		}
		if text, err := ReadFile(path, 1024); !errors.Is(err, want) || err == nil && len(text) != size {
			t.Errorf("%d bytes: got %d and %v", size, len(text), err)
		}
	}
}
