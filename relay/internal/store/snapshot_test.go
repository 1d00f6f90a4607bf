package store

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir-relay/weir/internal/admin"
)

func TestASnapshotSharesOldBlocksAndChangesNone(t *testing.T) {
	const entries = 40
	dir := t.TempDir()
	s := open(t, dir)
	l, err := s.OpenLog("a", Limits{Age: time.Hour, Size: 120_000}) // NATS gives it small blocks
	check(t, err)
	for seq := range uint64(entries) {
		check(t, l.Append(seq+1, make([]byte, 2900)))
	}
	check(t, s.Close())
	blockIn := func(dir, name string) string {
		return filepath.Join(dir, streamsFolder, logPrefix+"a", blocksFolder, name)
	}
	edit(t, blockIn(dir, "2.blk"), func(b []byte) []byte { b[5000] ^= 1; return b })
	before := files(t, dir)

	snapshot, err := Snapshot(t.Context(), dir, true, quiet)
	check(t, err)
	for name, want := range map[string]bool{"1.blk": true, "2.blk": false, "3.blk": false, "4.blk": false} {
		original, err := os.Stat(blockIn(dir, name))
		check(t, err)
		if copied, err := os.Stat(blockIn(snapshot.dir, name)); err != nil || os.SameFile(original, copied) != want {
			t.Errorf("%s should be shared: %t (error %v)", name, want, err)
		}
	}
	var read int
	check(t, snapshot.Entries(admin.Log{Name: "a", Last: entries}, func(uint64, []byte) bool { read++; return true }))
	check(t, snapshot.Close())
	if read != entries-1 || !maps.Equal(before, files(t, dir)) {
		t.Errorf("%d entries were read, or the store has changed", read)
	}
}

func TestOnlyAbandonedSnapshotsAreRemoved(t *testing.T) {
	dir := t.TempDir()
	check(t, open(t, dir).Close())
	abandoned := filepath.Join(dir, snapshotPrefix+"1")
	check(t, os.MkdirAll(filepath.Join(abandoned, streamsFolder), 0o700))
	var inUse []string
	for range 2 {
		snapshot, err := Snapshot(t.Context(), dir, true, quiet)
		check(t, err)
		defer snapshot.Close()
		inUse = append(inUse, snapshot.dir)
	}
	if exists(abandoned) || !exists(inUse[0]) || filepath.Dir(inUse[0]) != dir {
		t.Errorf("%s should be gone, and %s be there", abandoned, inUse[0])
	}
}
