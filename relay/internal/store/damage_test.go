package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func firstBlock(dir, stream string) string {
	return filepath.Join(dir, "jetstream", "$G", "streams", stream, "msgs", "1.blk")
}

func edit(t *testing.T, file string, change func([]byte) []byte) {
	t.Helper()
	b, err := os.ReadFile(file)
	check(t, err)
	check(t, os.WriteFile(file, change(b), 0o600))
}

func TestDamagedRecordsAreNotForgotten(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"first flipped":  func(b []byte) []byte { b[messageHeader+20] ^= 1; return b },
		"length flipped": func(b []byte) []byte { b[2] ^= 1; return b },
		"last flipped":   func(b []byte) []byte { b[len(b)-1] ^= 1; return b },
		"last cut off":   func(b []byte) []byte { return b[:len(b)/2] },
		"emptied":        func([]byte) []byte { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			s := open(t, dir)
			check(t, s.Put("a", make([]byte, 100)))
			check(t, s.Put("b", make([]byte, 100)))
			check(t, s.Close())
			edit(t, firstBlock(dir, recordStream), damage)
			for range 2 { // the first refusal must not hide the damage
				wantRefusal(t, dir, "restore the home from a backup")
			}
		})
	}
}

func TestUnconfirmedWriteMayBeCutShort(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	check(t, s.Put("a", make([]byte, 100)))
	check(t, s.Close())
	edit(t, firstBlock(dir, recordStream), func(b []byte) []byte { return append(b, b[:50]...) })
	if s = open(t, dir); len(contents(t, s)) != 1 || len(setAside(t, dir)) != 50 {
		t.Errorf("records %v, set aside %q", contents(t, s), setAside(t, dir))
	}
}

func openLog(t *testing.T, s *Store) *Log {
	t.Helper()
	l, err := s.OpenLog("a", Limits{Age: time.Hour, Size: 4 << 20})
	check(t, err)
	return l
}

func wantLast(t *testing.T, l *Log, last uint64) {
	t.Helper()
	if span, err := l.Span(); err != nil || span.Last != last {
		t.Errorf("the log has %v (error %v), want it to end at %d", span, err, last)
	}
}

func TestRepeatedAppendIsStoredOnce(t *testing.T) {
	l := openLog(t, open(t, t.TempDir()))
	check(t, l.Append(1, []byte("first")))
	for _, entry := range []string{"first", "another"} {
		if err := l.Append(1, []byte(entry)); !errors.Is(err, ErrConflict) {
			t.Errorf("writing %q in a place that is taken: %v", entry, err)
		}
	}
	wantLast(t, l, 1)
}

func TestEntryCannotPoseAsMessages(t *testing.T) {
	elsewhere, dir := t.TempDir(), t.TempDir()
	l := openLog(t, open(t, elsewhere))
	for seq := range uint64(3) {
		check(t, l.Append(seq+1, []byte("posed")))
	}
	messages, err := os.ReadFile(firstBlock(elsewhere, logPrefix+"a"))
	check(t, err)

	s := open(t, dir)
	l = openLog(t, s)
	check(t, l.Append(1, []byte("sound")))
	check(t, l.Append(2, append(messages, bytes.Repeat([]byte("x"), 100)...)))
	check(t, s.Close())
	edit(t, firstBlock(dir, logPrefix+"a"), func(b []byte) []byte { return b[:len(b)-50] })
	wantLast(t, openLog(t, open(t, dir)), 1)
}

func TestEntryCostsLittleOnDisk(t *testing.T) {
	dir := t.TempDir()
	l := openLog(t, open(t, dir))
	size := func(seq uint64) int64 {
		check(t, l.Append(seq, make([]byte, 100)))
		info, err := os.Stat(firstBlock(dir, logPrefix+"a"))
		check(t, err)
		return info.Size()
	}
	if first, second := size(1), size(2); second-first != 100+31 {
		t.Errorf("an entry of 100 bytes takes %d", second-first)
	}
}

// files returns the contents of every file under dir.
func files(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var b []byte
			b, err = os.ReadFile(path)
			all[path] = string(b)
		}
		return err
	}))
	return all
}

func setAside(t *testing.T, dir string) string {
	return strings.Join(slices.Collect(maps.Values(files(t, filepath.Join(dir, asideFolder)))), "")
}

func wantRefusal(t *testing.T, dir, part string) {
	t.Helper()
	before := files(t, dir)
	_, err := Open(dir, quiet)
	wantError(t, err, part)
	if !maps.Equal(before, files(t, dir)) {
		t.Error("the refusal changed a file")
	}
}

func TestAnotherFormatIsLeftAlone(t *testing.T) {
	for _, streams := range [][]string{{recordStream, auditStream, logPrefix + "a"}, {logPrefix + "a"}} {
		dir := t.TempDir()
		s := open(t, dir)
		l := openLog(t, s)
		for seq := range uint64(3) {
			check(t, errors.Join(s.Put(fmt.Sprint("k", seq), nil), s.Append([]byte("x")), l.Append(seq+1, []byte("x"))))
		}
		check(t, s.Close())
		for _, stream := range streams {
			edit(t, firstBlock(dir, stream), func(b []byte) []byte {
				for at := 0; at < len(b); b[at-1] ^= 1 {
					at += parseHeader(b[at:]).size
				}
				return b
			})
		}
		// This alone would be mended.
		edit(t, firstBlock(dir, auditStream), func(b []byte) []byte { return append(b, 1, 2, 3) })
		wantRefusal(t, dir, "run the version that wrote it")
	}
}

func TestLostFileOfRecordsIsNoticed(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	for i := range 10 {
		check(t, s.Put(fmt.Sprint("k", i), make([]byte, 500_000)))
	}
	check(t, s.Close())
	check(t, os.Remove(firstBlock(dir, recordStream)))
	wantRefusal(t, dir, "records are missing")
}

func TestLogOutlivesItsSettings(t *testing.T) {
	for _, file := range []string{settingsFile, settingsSum} {
		dir := t.TempDir()
		s := open(t, dir)
		check(t, openLog(t, s).Append(1, []byte("kept")))
		check(t, s.Close())
		check(t, os.Remove(filepath.Join(dir, streamsFolder, logPrefix+"a", file)))
		l, err := open(t, dir).FindLog("a")
		check(t, err)
		if !l.Exists() {
			t.Fatalf("without %s the log is gone", file)
		}
		if entry, err := l.Get(1); string(entry) != "kept" {
			t.Errorf("got %q, %v", entry, err)
		}
		check(t, openLog(t, l.store).Append(2, []byte("more")))
	}
}

func TestClockFarAheadDestroysNothing(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) { // whose clock is in the year 2000
		s := open(t, dir)
		chains, err := s.OpenLog("a"+ChainsSuffix, Limits{Size: 1 << 20})
		check(t, err)
		check(t, errors.Join(chains.Append(1, []byte("sender")), openLog(t, s).Append(1, []byte("precious"))))
		t.Cleanup(func() { time.Sleep(time.Second) })
	})
	_, err := openLog(t, open(t, dir)).Get(1)
	if aside := setAside(t, dir); !errors.Is(err, ErrMissing) || !strings.Contains(aside, "precious") || !strings.Contains(aside, "sender") {
		t.Errorf("got %v, and set aside %q", err, aside)
	}
}
