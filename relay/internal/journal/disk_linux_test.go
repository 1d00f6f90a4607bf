package journal_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/testing/testbed"
)

func TestFullDiskGivesNoFalseAck(t *testing.T) {
	testbed.Long(t)
	s := newBed(t, retaining)
	s.Stop()
	disk, image := filepath.Join(s.Home, "store"), s.image()
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=2m"); err != nil {
		t.Skipf("cannot mount a tmpfs: %v", err)
	}
	t.Cleanup(func() { s.Stop(); check(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	check(t, os.CopyFS(disk, os.DirFS(image)))
	ballast := filepath.Join(disk, "ballast")
	check(t, os.WriteFile(ballast, make([]byte, 1<<20), 0o600))
	s.Run(retaining)
	r := s.follow("d", "")

	// dial's context ends when its client is told that the relay cannot store events.
	dial := func() (*client.Client, context.Context) {
		ctx, cancel := context.WithCancel(testbed.Context(t))
		t.Cleanup(cancel)
		cfg := s.Config(s.writer, "")
		cfg.Notify = func(refusal error) {
			if refusal != nil && strings.Contains(refusal.Error(), "cannot store events") {
				cancel()
			}
		}
		return testbed.Dial(t, cfg), ctx
	}
	pub, untilRefused := dial()
	acknowledged := 0
	for ; pub.Publish(untilRefused, "order", padded(acknowledged)) == nil; acknowledged++ {
		if acknowledged > 100 {
			t.Fatal("more is acknowledged than the disk holds")
		}
	}
	if !errors.Is(untilRefused.Err(), context.Canceled) || !strings.Contains(s.Log(), "the disk is full") {
		t.Fatalf("no clear error:\n%s", s.Log())
	}
	testbed.ExpectCount(t, r.Subscription, 0, acknowledged)

	// Another publisher is refused too, but only for the retained type.
	other, untilRefused := dial()
	if other.Publish(untilRefused, "order", padded(1000)) == nil {
		t.Fatal("a full disk took an event")
	}
	check(t, other.Publish(testbed.Context(t), "chat", padded(0)))
	other.Close()

	if s.Metric("weir_ready") != 0 {
		t.Error("a relay that cannot write is ready")
	}

	check(t, os.Remove(ballast))
	check(t, pub.Flush(testbed.Context(t)))
	s.publish("order", acknowledged+1, acknowledged+2)
	r.expect(acknowledged, acknowledged+1)
	s.expectLog(acknowledged + 2)
	if s.Metric("weir_ready") != 1 || s.Metric(`weir_log_bytes{type="order"}`) < 100_000*acknowledged {
		t.Errorf("with room again:\n%s", s.Metrics())
	}

	// It knows before any write fails.
	if os.WriteFile(ballast, make([]byte, 2<<20), 0o600) == nil || s.Metric("weir_ready") != 0 || s.Metric("weir_disk_free_bytes") != 0 {
		t.Errorf("on a full disk:\n%s", s.Metrics())
	}
}

// unsynced returns how many pages of a file a power cut would lose.
func unsynced(t *testing.T, path string) uint64 {
	f, err := os.Open(path)
	check(t, err)
	defer f.Close()
	var pages unix.Cachestat_t
	if err := unix.Cachestat(uint(f.Fd()), new(unix.CachestatRange), &pages, 0); err != nil {
		t.Skipf("this system does not tell what is unsynced: %v", err)
	}
	return pages.Dirty + pages.Writeback
}

func TestAckFollowsTheSync(t *testing.T) {
	testbed.Long(t)
	control := filepath.Join(t.TempDir(), "control")
	check(t, os.WriteFile(control, []byte("x"), 0o600))
	if unsynced(t, control) == 0 {
		t.Skip("this file system shows no write as unsynced")
	}
	s := newBed(t, retaining)
	pub := s.Dial(s.writer)
	for n := range 20 {
		check(t, pub.Publish(testbed.Context(t), "order", padded(n)))
		block := s.logFile("msgs/1.blk")
		info, err := os.Stat(block)
		check(t, err)
		if pages := unsynced(t, block); pages > 0 || info.Size() < int64(n+1)*100_000 {
			t.Fatalf("after ack %d the log has %d bytes, with %d pages unsynced", n, info.Size(), pages)
		}
	}
}
