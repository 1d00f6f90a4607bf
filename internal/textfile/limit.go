package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// ErrTooLarge is wrapped by the error of reading past a limit.
var ErrTooLarge = errors.New("larger than the limit")

// Limit returns a reader that fails if r has more than most bytes, which is a number of whole KiB.
func Limit(r io.Reader, most int64) io.Reader { return &limiter{r: r, most: most} }

type limiter struct {
	r          io.Reader
	most, read int64
}

func (l *limiter) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	l.read += int64(n)
	switch {
	case l.read <= l.most:
		return n, err
	case l.most < 1<<20:
		return 0, fmt.Errorf("it is %w of %d KiB", ErrTooLarge, l.most>>10)
	default:
		return 0, fmt.Errorf("it is %w of %d MiB", ErrTooLarge, l.most>>20)
	}
}

// ReadFile returns a text file as UTF-8, unless it has more than most bytes.
func ReadFile(path string, most int64) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(Decode(Limit(f, most)))
	if errors.Is(err, ErrTooLarge) {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return string(text), err
}
