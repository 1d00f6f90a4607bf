package store

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

func TestSecondOpenerIsRefused(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir)
	for range 2 { // a refusal must leave the lock as it was
		if _, err := Open(dir, quiet); !errors.Is(err, ErrInUse) {
			t.Fatalf("got %v", err)
		}
	}
	check(t, first.Put("a", nil))
	check(t, first.Close())
	open(t, dir)
}

func TestUnknownFormatIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	for text, want := range map[string]string{"3\n": "upgrade weir", "": "is damaged", "0": "is damaged"} {
		check(t, os.WriteFile(filepath.Join(dir, formatFile), []byte(text), 0o600))
		_, err := Open(dir, quiet)
		wantError(t, err, want)
		if entries, _ := os.ReadDir(dir); len(entries) != 2 {
			t.Errorf("more than the format and the lock: %v", entries)
		}
	}
}

func TestAnOlderStoreIsClosedToItsOldVersion(t *testing.T) {
	dir := t.TempDir()
	old := open(t, dir)
	check(t, old.Put("a", []byte("1")))
	check(t, old.Close())
	check(t, os.WriteFile(filepath.Join(dir, formatFile), []byte("1\n"), 0o600))
	value, err := open(t, dir).Get("a")
	check(t, err)
	if version, err := checkFormat(dir); version != formatVersion || string(value) != "1" {
		t.Errorf("the store has format %d (error %v), and the record %q", version, err, value)
	}
}

func TestLostStreamIsNotReplaced(t *testing.T) {
	dir := t.TempDir()
	check(t, open(t, dir).Close())
	check(t, os.WriteFile(filepath.Join(dir, "jetstream", "$G", "streams", recordStream, "meta.inf"), nil, 0o600))
	_, err := Open(dir, quiet)
	wantError(t, err, "restore the home from a backup")
}

func TestFailedStartGivesItsCause(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "jetstream"), nil, 0o600))
	_, err := Open(dir, quiet)
	wantError(t, err, "not a directory")
}

// fill writes without waiting for each ack.
func fill(t testing.TB, s *Store, n int, subject func(i int) string, value func(i int) []byte) {
	for i := range n {
		_, err := s.js.PublishAsync(subject(i), value(i), jetstream.WithStallWait(timeout))
		check(t, err)
	}
	<-s.js.PublishAsyncComplete()
}

func BenchmarkOpenEmpty(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		check(b, open(b, dir).Close())
	}
}

func BenchmarkOpenAndRead250000(b *testing.B) {
	const n = 250_000
	dir := b.TempDir()
	s := open(b, dir)
	fill(b, s, n, func(i int) string { return recordPrefix + "holder." + strconv.Itoa(i) }, func(int) []byte { return make([]byte, 300) })
	check(b, s.Close())
	for b.Loop() {
		s := open(b, dir)
		if got := len(contents(b, s)); got != n {
			b.Fatalf("%d records", got)
		}
		check(b, s.Close())
	}
}

func TestASnapshotLeavesTheStoreToARelay(t *testing.T) {
	dir, quiet := t.TempDir(), slog.New(slog.DiscardHandler)
	put := func(value string) {
		s, err := Open(dir, quiet)
		if err == nil {
			err = errors.Join(s.Put("key", []byte(value)), s.Close())
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	put("before")
	snapshot, err := Snapshot(t.Context(), dir, true, quiet)
	if err != nil {
		t.Fatal(err)
	}
	defer snapshot.Close()
	put("after")
	if value, err := snapshot.Get("key"); string(value) != "before" {
		t.Errorf("the snapshot has %q, %v", value, err)
	}
	if _, err := Snapshot(meanwhile{t.Context(), sync.OnceFunc(func() { put("during") })}, dir, true, quiet); !errors.Is(err, ErrChanging) {
		t.Errorf("while a relay wrote: %v", err)
	}
}

// meanwhile does something whenever it is asked whether it has ended.
type meanwhile struct {
	context.Context
	do func()
}

func (m meanwhile) Err() error { m.do(); return nil }
