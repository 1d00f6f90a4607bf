package journal_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay/internal/journal"
)

// image copies the store. That of a running relay is what SIGKILL would leave.
func (s *bed) image() string {
	dir := s.t.TempDir()
	check(s.t, os.CopyFS(dir, os.DirFS(filepath.Join(s.Home, "store"))))
	return dir
}

// putBack replaces the store with an image.
func (s *bed) putBack(image string) {
	dir := filepath.Join(s.Home, "store")
	check(s.t, os.RemoveAll(dir))
	check(s.t, os.CopyFS(dir, os.DirFS(image)))
}

// logFile returns the path of a file of the relay's only log.
func (s *bed) logFile(name string) string {
	logs, _ := filepath.Glob(filepath.Join(s.Home, "store", "jetstream", "*", "streams", "weir-log-"+journal.LogName("order")))
	return filepath.Join(logs[0], name)
}

func TestDamageIsAGap(t *testing.T) {
	const events, block = 5, "msgs/1.blk"
	// Each batch starts with its length, of which the top bit is a flag, and its number.
	start := func(b []byte, batch int) (at int) {
		for range batch {
			at += int(binary.LittleEndian.Uint32(b[at:]) &^ (1 << 31))
		}
		return at
	}
	flip := func(batch, offset int) func([]byte) []byte {
		return func(b []byte) []byte { b[start(b, batch)+offset] ^= 0x81; return b }
	}
	cut := func(batch, offset int) func([]byte) []byte {
		return func(b []byte) []byte { return b[:start(b, batch)+offset] }
	}
	cases := []struct {
		name, file string
		damage     func([]byte) []byte
		want       []int
	}{
		{"event flipped in the middle", block, flip(3, -20), []int{0, 1, gap, 3, 4}},
		{"cut between batches", block, cut(4, 0), []int{0, 1, 2, 3, gap}},
		{"event flipped at the start", block, flip(1, -20), []int{gap, 1, 2, 3, 4}},
		{"event flipped at the end", block, flip(5, -20), []int{0, 1, 2, 3, gap}},
		{"first byte flipped", block, flip(0, 0), []int{gap, 1, 2, 3, 4}},
		{"number flipped", block, flip(2, 6), []int{0, 1, gap, 3, 4}},
		{"last byte cut", block, cut(5, -1), []int{0, 1, 2, 3, gap}},
		{"cut in the middle", block, cut(2, 100), []int{0, 1, gap}},
		{"cut at the start", block, cut(0, 0), []int{gap}},
		{"settings flipped", "meta.inf", flip(0, 100), []int{0, 1, 2, 3, 4}},
	}
	if testing.Short() {
		cases = cases[:1]
	}
	s := newBed(t, retaining)
	s.follow("behind", "").leave()
	s.publish("order", 0, events)
	killed := s.image()
	s.Stop()
	for end, image := range map[string]string{"killed": killed, "stopped": s.image()} {
		for _, c := range cases {
			t.Log(end, c.name)
			s.putBack(image)
			path, logged := s.logFile(c.file), len(s.Log())
			b, err := os.ReadFile(path)
			check(t, err)
			check(t, os.WriteFile(path, c.damage(b), 0o600))
			s.Run(retaining)

			// A lost end is reported at once, and the log goes on after it.
			r := s.follow("behind", "").expect(c.want...)
			s.publish("order", 9, 10)
			check(t, r.expect(9).Close())
			check(t, r.client.Close())
			if slices.Contains(c.want, gap) && !strings.Contains(s.Log()[logged:], "level=WARN") {
				t.Errorf("the operator is not told:\n%s", s.Log()[logged:])
			}
			s.Stop()
		}
	}
}

func TestLostEndIsNoGapForWhoHasReadIt(t *testing.T) {
	testbed.Long(t)
	s := newBed(t, retaining)
	r := s.follow("d", "")
	s.publish("order", 0, 3)
	r.expect(0, 1, 2).leave()
	s.Stop()
	check(t, os.Truncate(s.logFile("msgs/1.blk"), 0))
	s.Run(retaining)
	// These take the numbers in the store that the lost batches had.
	s.publish("order", 3, 5)
	testbed.ExpectCount(t, s.follow("d", "").Subscription, 3, 5)
}
