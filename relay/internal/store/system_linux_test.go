package store

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestNoSocketAndOwnerOnlyFiles(t *testing.T) {
	sockets := func() (n int) {
		fds, err := os.ReadDir("/proc/self/fd")
		check(t, err)
		for _, fd := range fds {
			if target, _ := os.Readlink("/proc/self/fd/" + fd.Name()); strings.HasPrefix(target, "socket:") {
				n++
			}
		}
		return n
	}
	defer syscall.Umask(syscall.Umask(0))
	before, dir := sockets(), filepath.Join(t.TempDir(), "store")
	s := open(t, dir)
	check(t, s.Put("a", nil))
	if n := sockets() - before; n > 0 {
		t.Errorf("the store has %d sockets", n)
	}
	check(t, s.Close())
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}))
}

// smallDisk mounts a file system in memory, if this user may.
func smallDisk(t *testing.T, size string) string {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size="+size); err != nil {
		t.Skipf("cannot mount a tmpfs: %v", err)
	}
	t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

func TestFullDisk(t *testing.T) {
	disk := smallDisk(t, "2m")
	dir, ballast := filepath.Join(disk, "store"), filepath.Join(disk, "ballast")
	s := open(t, dir)
	check(t, s.Put("first", nil))
	check(t, os.WriteFile(ballast, make([]byte, 1<<20), 0o600))
	confirmed := 1
	for ; confirmed < 1000; confirmed++ {
		if err := s.Put(fmt.Sprint("k", confirmed), make([]byte, 10_000)); err != nil {
			wantError(t, err, "the disk is full")
			break
		}
	}
	wantError(t, s.Put("more", make([]byte, 10_000)), "the disk is full")
	wantAll := func(s *Store) {
		t.Helper()
		if got := len(contents(t, s)); got != confirmed {
			t.Errorf("%d records, of %d confirmed", got, confirmed)
		}
	}
	wantAll(s)
	wantError(t, os.WriteFile(ballast, make([]byte, 2<<20), 0o600), "no space")
	check(t, s.Close())

	_, err := Open(filepath.Join(disk, "new"), quiet)
	wantError(t, err, "the disk is full")
	fillDisk(t, ballast)
	s = open(t, dir)
	wantAll(s)
	wantError(t, s.Failure(), "the disk is full")
	wantError(t, s.Put("more", make([]byte, 10_000)), "the disk is full")

	check(t, os.Remove(ballast))
	awaitHealth(t, s)
	wantAll(s)
	check(t, s.Put("more", nil))
	check(t, open(t, filepath.Join(disk, "new")).Put("a", nil))
}

func fillDisk(t *testing.T, ballast string) {
	wantError(t, os.WriteFile(ballast, make([]byte, 2<<20), 0o600), "no space")
}

func TestDamageIsSetAsideOnAFullDisk(t *testing.T) {
	disk := smallDisk(t, "2m")
	dir, ballast := filepath.Join(disk, "store"), filepath.Join(disk, "ballast")
	check(t, os.CopyFS(dir, os.DirFS(killedWithBacklog(t))))
	edit(t, blockOf(dir, 6), func(b []byte) []byte { b[4000] = '!'; return b })
	edit(t, blockOf(dir, 12), func(b []byte) []byte { return b[:len(b)-100] })
	fillDisk(t, ballast)
	s := open(t, dir)
	l, err := s.OpenLog("a", roomy)
	check(t, err)
	if got := missing(t, l, backlogEntries); !slices.Equal(got, []uint64{52, 120}) {
		t.Errorf("%v are missing", got)
	}
	check(t, os.Remove(ballast))
	check(t, l.Append(120, backlogEntry(120)))
	check(t, l.Trim(Limits{Age: time.Hour, Size: 4000}))
	if aside := setAside(t, dir); !strings.Contains(aside, " ! ") || !strings.Contains(aside, "120  ") {
		t.Error("the damaged bytes are gone")
	}
}

func TestAuditLogIsBounded(t *testing.T) {
	s := open(t, smallDisk(t, "64m")) // where so many syncs cost nothing
	fill(t, s, 100_002, func(int) string { return auditSubject }, func(i int) []byte { return []byte(strconv.Itoa(i)) })
	entries, err := s.Last(200_000)
	check(t, err)
	if len(entries) != 100_000 || string(entries[0]) != "2" {
		t.Errorf("%d entries, from %q", len(entries), entries[:min(len(entries), 1)])
	}
}
