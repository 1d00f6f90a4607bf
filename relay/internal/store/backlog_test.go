package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A backlog is a log of twelve blocks. NATS makes them small for a small limit, and keeps that size until it restarts.
const perBlock, backlogEntries = 10, 12 * perBlock

var roomy = Limits{Age: time.Hour, Size: 1 << 30}

func backlogEntry(seq uint64) []byte { return fmt.Appendf(nil, "%-3100d", seq) }

// killedWithBacklog returns a store as a kill leaves it.
func killedWithBacklog(t *testing.T) string {
	s := open(t, t.TempDir())
	_, err := s.OpenLog("a", Limits{Age: time.Hour, Size: 100_000})
	check(t, err)
	l, err := s.OpenLog("a", roomy)
	check(t, err)
	for seq := uint64(1); seq <= backlogEntries; seq++ {
		check(t, l.Append(seq, backlogEntry(seq)))
	}
	time.Sleep(duplicateWindow)
	return copyOf(t, s.dir)
}

func copyOf(t *testing.T, dir string) string {
	to := t.TempDir()
	check(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}

func blockOf(dir string, number int) string {
	return filepath.Join(dir, streamsFolder, logPrefix+"a", blocksFolder, fmt.Sprint(number, ".blk"))
}

func missing(t *testing.T, l *Log, last uint64) (seqs []uint64) {
	t.Helper()
	for seq := uint64(1); seq <= last; seq++ {
		if entry, err := l.Get(seq); errors.Is(err, ErrMissing) {
			seqs = append(seqs, seq)
		} else if !bytes.Equal(entry, backlogEntry(seq)) {
			t.Fatalf("entry %d is %.10q: %v", seq, entry, err)
		}
	}
	return seqs
}

func TestStartReadsOnlyTheEndsOfALog(t *testing.T) {
	dir := killedWithBacklog(t)
	streams, err := inspect(dir, false, time.Now())
	check(t, err)
	var read []int
	for _, b := range streams[2].blocks {
		if b.checked {
			read = append(read, b.number)
		}
	}
	if !slices.Equal(read, []int{1, 12}) {
		t.Errorf("read the blocks %v", read)
	}
	// NATS would find this entry gone if it loaded every block.
	edit(t, blockOf(dir, 6), func(b []byte) []byte { return b[:len(b)/perBlock*(perBlock-1)] })
	s := open(t, dir)
	stream, err := s.js.Stream(t.Context(), logPrefix+"a")
	check(t, err)
	if state := stream.CachedInfo().State; state.Msgs != backlogEntries || state.FirstSeq != 1 || state.LastSeq != backlogEntries {
		t.Errorf("NATS did not take the index: %+v", state)
	}
}

func TestDamageInABacklogIsOnlyAGap(t *testing.T) {
	flip := func(entry, offset int) func([]byte) []byte {
		return func(b []byte) []byte { b[len(b)/perBlock*entry+offset] ^= 0x21; return b }
	}
	image := killedWithBacklog(t)
	for name, c := range map[string]struct {
		block  int
		damage func([]byte) []byte
		want   []uint64
	}{
		"payload":           {6, flip(3, 100), []uint64{54}},
		"length":            {6, flip(3, 1), []uint64{54}},
		"number":            {6, flip(3, 9), []uint64{54}},
		"first number":      {6, flip(0, 4), []uint64{51}},
		"first time":        {6, flip(0, 18), []uint64{51}},
		"last entry":        {6, flip(9, 100), []uint64{60}},
		"cut short":         {6, func(b []byte) []byte { return b[:len(b)-4000] }, []uint64{59, 60}},
		"zeroed":            {6, func(b []byte) []byte { return make([]byte, len(b)) }, []uint64{51, 52, 53, 54, 55, 56, 57, 58, 59, 60}},
		"oldest block":      {1, flip(3, 100), []uint64{4}},
		"length at the end": {12, flip(7, 1), []uint64{118}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := copyOf(t, image)
			edit(t, blockOf(dir, c.block), c.damage)
			for last := uint64(backlogEntries); last < backlogEntries+2; last++ {
				s := open(t, dir)
				l, err := s.OpenLog("a", roomy)
				check(t, err)
				if got := missing(t, l, last); !slices.Equal(got, c.want) {
					t.Fatalf("%v are missing, want %v", got, c.want)
				}
				check(t, l.Append(last+1, backlogEntry(last+1)))
				check(t, s.Close())
			}
			if aside := setAside(t, dir); aside == "" || name != "zeroed" && !strings.Contains(aside, fmt.Sprint(c.want[0], "  ")) {
				t.Errorf("set aside %.60q", aside)
			}
			// Retention passes over the damage.
			l, err := open(t, dir).OpenLog("a", Limits{Age: time.Hour, Size: 3 * 3200})
			check(t, err)
			if span, err := l.Span(); span.First < backlogEntries || span.First > span.Last {
				t.Errorf("the log has %v: %v", span, err)
			}
		})
	}
}

func TestBacklogStillExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Second) }) // for the goroutines of NATS to end
		dir := killedWithBacklog(t)
		edit(t, blockOf(dir, 6), func(b []byte) []byte { b[4000] ^= 1; return b })
		l, err := open(t, dir).OpenLog("a", roomy)
		check(t, err)
		time.Sleep(roomy.Age / 2)
		check(t, l.Append(backlogEntries+1, backlogEntry(backlogEntries+1)))
		time.Sleep(roomy.Age * 3 / 4)
		if usage, _ := l.store.Usage(); len(missing(t, l, backlogEntries+1)) != backlogEntries || usage.Logs["a"] > 40_000 {
			t.Errorf("%d entries are gone, and the log takes %d bytes", len(missing(t, l, backlogEntries+1)), usage.Logs["a"])
		}
	})
}
