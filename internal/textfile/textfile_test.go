package textfile

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text)) // a buffer takes it all
	_ = w.Close()
	return b.String()
}

func TestEveryFormGivesTheSameText(t *testing.T) {
	for _, form := range []string{"é\n", "\ufeffé\n", "\xff\xfe\xe9\x00\n\x00", "\xfe\xff\x00\xe9\x00\n"} {
		for _, file := range []string{form, zipped(form), zipped(form[:1]) + zipped(form[1:])} {
			if got, err := io.ReadAll(Unpack(iotest.OneByteReader(strings.NewReader(file)))); string(got) != "é\n" || err != nil {
				t.Errorf("%q reads as %q, %v", file, got, err)
			}
		}
	}
}

func TestGzipThatIsCutShortIsAnError(t *testing.T) {
	file := zipped("some text")
	for size := 1; size < len(file); size++ {
		if got, err := io.ReadAll(Unpack(strings.NewReader(file[:size]))); err == nil {
			t.Errorf("its first %d bytes read as %q", size, got)
		}
	}
}

func TestPlainTextIsNotHeldBack(t *testing.T) {
	// Its second read fails, where a pipe's would wait.
	src := iotest.TimeoutReader(strings.NewReader("{}\n"))
	r, got := Unpack(src), make([]byte, 8)
	if n, err := r.Read(got); string(got[:n]) != "{}\n" || err != nil {
		t.Errorf("got %q, %v", got[:n], err)
	}
	if _, err := src.Read(got); !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("the source was read twice: %v", err)
	}
}
