package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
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
				_, err := Open(dir)
				wantError(t, err, "restore the home from a backup")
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
	if s = open(t, dir); len(contents(t, s)) != 1 || len(s.damage) != 1 {
		t.Errorf("records %v, damage %q", contents(t, s), s.damage)
	}
}

func openLog(t *testing.T, s *Store) *Log {
	t.Helper()
	l, err := s.OpenLog("a", Limits{time.Hour, 4 << 20})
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
