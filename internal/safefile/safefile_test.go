package safefile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFileIsWholeOrUnchanged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "file")
	holds := func(want string) {
		t.Helper()
		if got, err := os.ReadFile(path); string(got) != want {
			t.Fatalf("the file holds %q, %v; want %q", got, err, want)
		}
	}
	must(t, WriteNew(path, []byte("first")))
	if err := WriteNew(path, []byte("second")); !errors.Is(err, fs.ErrExist) {
		t.Fatalf("writing it anew: %v", err)
	}
	err := ReplaceWith(path, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		holds("first")
		return io.ErrUnexpectedEOF
	})
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("a failed replacement: %v", err)
	}
	holds("first")
	must(t, Replace(path, []byte("third")))
	holds("third")
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
}
