package store

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/weir-relay/weir/internal/records"
)

var quiet = slog.New(slog.DiscardHandler)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(dir, quiet)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func contents(t testing.TB, s *Store) map[string]string {
	t.Helper()
	records, err := s.All()
	check(t, err)
	values := map[string]string{}
	for _, r := range records {
		values[r.Key] = string(r.Value)
	}
	return values
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

func TestReopen(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	if got := contents(t, s); len(got) > 0 {
		t.Errorf("a new store holds %v", got)
	}
	want := map[string]string{"a": "new", "a.b": "", "back": "again"}
	for i := range 12 { // more than one read ahead
		want[fmt.Sprint("large.", i)] = strings.Repeat("x", records.MaxValue)
	}
	check(t, errors.Join(s.Put("a", []byte("old")), s.Put("gone", nil), s.Put("back", nil), s.Delete("back")))
	for key, value := range want {
		check(t, s.Put(key, []byte(value)))
	}
	check(t, errors.Join(s.Delete("gone"), s.Delete("never")))
	for _, entry := range []string{"1", "2", "3"} {
		check(t, s.Append([]byte(entry)))
	}
	check(t, s.Close())

	s = open(t, dir)
	if got := contents(t, s); !reflect.DeepEqual(got, want) {
		t.Errorf("the store holds %.9q", got)
	}
	for n, want := range map[int]string{-1: "", 0: "", 2: "23", 3: "123", 99: "123"} {
		if got, err := s.Last(n); err != nil || string(bytes.Join(got, nil)) != want {
			t.Errorf("Last(%d) = %q, %v", n, got, err)
		}
	}
}

func TestBadInput(t *testing.T) {
	s := open(t, t.TempDir())
	for _, key := range []string{"", "A", "a..b", ".a", "a.", "a.*", ">", "a b", "a\n", strings.Repeat("a", maxKey+1)} {
		wantError(t, s.Put(key, nil), "cannot be a key")
		wantError(t, s.Delete(key), "cannot be a key")
	}
	wantError(t, s.Put("a", make([]byte, records.MaxValue+1)), "too many")
	wantError(t, s.Append(make([]byte, records.MaxValue+1)), "too many")
}

func TestCallsAfterClose(t *testing.T) {
	s := open(t, t.TempDir())
	check(t, s.Close())
	_, all := s.All()
	_, last := s.Last(1)
	for _, err := range []error{all, last, s.Put("a", nil), s.Delete("a"), s.Append(nil)} {
		if !errors.Is(err, ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
}

func TestConcurrentCallsSeeTheirOwnWrites(t *testing.T) {
	s := open(t, t.TempDir())
	var wg sync.WaitGroup
	for writer := range 4 {
		check(t, s.Put(strconv.Itoa(writer), nil))
	}
	for writer := range 4 {
		wg.Go(func() {
			for i := range byte(20) {
				written := errors.Join(s.Put(strconv.Itoa(writer), []byte{i}), s.Append([]byte{i}))
				records, all := s.All()
				entries, last := s.Last(1)
				if err := errors.Join(written, all, last); err != nil || len(records) != 4 || records[writer].Value[0] != i || len(entries) != 1 {
					t.Errorf("writer %d, round %d: %v, %v, %v", writer, i, records, entries, err)
				}
			}
		})
	}
	wg.Wait()
}
