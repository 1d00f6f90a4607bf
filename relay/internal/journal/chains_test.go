package journal_test

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/testing/natstest"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
	"github.com/weir-relay/weir/relay/internal/journal"
)

// sizeOf returns the bytes of all files in a folder, but for the relay's records, which do not grow with events.
func sizeOf(t *testing.T, dir string) (size int) {
	check(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasPrefix(entry.Name(), "KV_") {
			return fs.SkipDir
		}
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += int(info.Size())
			}
		}
		return nil
	}))
	return size
}

// chainEntries returns how many the chains of the log q have.
func (r *rig) chainEntries() int {
	stream, err := r.store.FindLog(journal.LogName("q") + "-chains")
	check(r.t, err)
	span, err := stream.Span()
	check(r.t, err)
	return int(span.Last + 1 - span.First)
}

func TestALoneEventTakesLittleRoom(t *testing.T) {
	testbed.Long(t)
	const publishers, rounds = 30, 12
	for _, place := range []string{"embedded", "on NATS"} {
		t.Run(place, func(t *testing.T) {
			var dir, url string
			if place == "on NATS" {
				server := natstest.Start(t, "jetstream {}")
				dir, url = server.StoreDir(), server.ClientURL()
			}
			b := testbed.StartAtHome(t, testbed.Memory(), retaining, func(cfg relay.Config) (*relay.Relay, error) {
				cfg.NATS.URL = url
				return relay.New(cfg)
			})
			if dir == "" {
				dir = filepath.Join(b.Home, "store")
			}
			var conns []*testbed.Raw
			for n := range publishers {
				conns = append(conns, b.Raw(b.Issue(fmt.Sprint("device-", n), testbed.Publish("order")), "order"))
			}
			before, own := sizeOf(t, dir), 0
			for n := range publishers * rounds {
				c, e := conns[n%publishers], testbed.Event(`{"n":%d,"pad":%q}`, n, strings.Repeat("x", 80))
				c.Publish(c.Header("order"), e)
				own += len(e.Bytes())
			}
			for _, c := range conns {
				c.NetConn().Close()
			}
			b.Stop()
			each := (sizeOf(t, dir) - before - own) / (publishers * rounds)
			if t.Log(each, "bytes beyond its own"); each > 500 {
				t.Error("that is too many")
			}
			b.Run(retaining)
			(&bed{Bed: b, t: t, reader: b.Issue("reader", testbed.Subscribe("*"), testbed.Wide)}).expectLog(publishers * rounds)
		})
	}
}

func TestAChainLastsAsLongAsItsEvents(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(rules(2*time.Hour, "q"))
		r.publish("q", 0, 1)
		time.Sleep(119 * time.Minute)
		began := r.now()
		r.publish("q", 1, 2)
		if n := r.chainEntries(); n != 1 {
			t.Errorf("one chain is stored %d times", n)
		}
		// A restart leaves no chain in memory.
		r.start(rules(10*time.Minute, "q"))
		time.Sleep(9 * time.Minute)
		r.start(rules(3*time.Hour, "q"))
		time.Sleep(160 * time.Minute)
		r.start(rules(3*time.Hour, "q"))
		r.expect("q", began, 1)

		began = r.now()
		r.publish("q", 2, 3)
		time.Sleep(2 * time.Hour)
		if n := r.chainEntries(); n != 1 {
			t.Errorf("%d chains are kept for one event", n)
		}
		r.start(nil)
		r.expect("q", began, 2)
		time.Sleep(3 * time.Hour)
		if n := r.chainEntries(); n != 0 {
			t.Errorf("%d chains outlast their events", n)
		}
	})
}

func TestALostChainIsAGap(t *testing.T) {
	const chains = logStreams + "-chains"
	for name, lose := range map[string]func(*rig) []int{
		"all": func(r *rig) []int { r.remove(chains); return []int{gap, gap, gap, 3} },
		"one": func(r *rig) []int {
			blocks, _ := filepath.Glob(filepath.Join(r.home.StoreDir(), chains, "msgs/1.blk"))
			data, err := os.ReadFile(blocks[0])
			check(r.t, err)
			data[len(data)/4]++
			check(r.t, os.WriteFile(blocks[0], data, 0o600))
			return []int{gap, 1, gap, 3}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(r *rig) {
				r.start(rules(time.Hour, "q"))
				other := r.org.Issue("other", testbed.Publish("q"))
				r.publish("q", 0, 1)
				r.put("q", entryOf(other, newStream(other, "q"), testbed.Count(1, 2)...))
				r.publish("q", 2, 3)
				r.stop()
				want := lose(r)
				r.start(rules(time.Hour, "q"))
				r.publish("q", 3, 4)
				r.start(nil)
				r.expect("q", 0, want...)
			})
		})
	}
}

func TestChainsAreBounded(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(rules(time.Hour, "q"))
		// Together these are more than a quarter of the log's 4 MiB, and less than all.
		var want []int
		for n := range 60 {
			options := make([]testbed.Option, 40)
			for i := range options {
				var noise [350]byte
				rand.Read(noise[:])
				options[i] = testbed.Publish(fmt.Sprintf("q: s = '%x'", noise))
			}
			by := r.org.Issue("writer", options...)
			r.put("q", entryOf(by, newStream(by, "q"), testbed.Count(n, n+1)...))
			want = append(want, n)
		}
		r.start(nil)
		r.expect("q", 0, want...)
		chains, _ := filepath.Glob(filepath.Join(r.home.StoreDir(), logStreams+"-chains"))
		if size, entries := sizeOf(t, chains[0]), r.chainEntries(); size > 1<<20 || entries == len(want) {
			t.Errorf("%d chains take %d bytes", entries, size)
		}
	})
}

// restore puts a backup in the place of the store.
func (r *rig) restore(withEvents bool) {
	items, err := records.Backup(r.store)
	check(r.t, err)
	logs, err := r.store.Logs()
	check(r.t, err)
	for _, l := range logs {
		if withEvents {
			items = append(items, admin.Record{Log: &l})
			check(r.t, r.store.Entries(l, func(_ uint64, entry []byte) bool {
				items = append(items, admin.Record{Entry: entry})
				return true
			}))
		}
	}
	var lines []byte
	for _, item := range items {
		line, err := json.Marshal(item)
		check(r.t, err)
		lines = slices.Concat(lines, line, []byte("\n"))
	}
	r.stop()
	r.remove(".")
	check(r.t, os.WriteFile(r.home.RestorePath(), lines, 0o600))
}

func TestChainsTravelInABackup(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(rules(time.Hour, "q"))
		// The first chain is removed, so a restore gives the others new numbers.
		r.publish("q", 0, 1)
		time.Sleep(3 * time.Hour)
		began := r.now()
		for n, by := range []*identity.Identity{r.org.Issue("a"), r.org.Issue("b"), r.writer} {
			r.put("q", entryOf(by, newStream(by, "q"), testbed.Count(n, n+1)...))
		}
		if n := r.chainEntries(); n != 3 {
			t.Fatalf("the log has %d chains", n)
		}
		time.Sleep(time.Minute)
		r.restore(true)
		r.start(rules(time.Hour, "q"))
		r.publish("q", 3, 4)
		r.expect("q", began, 0, 1, 2, gap, 3)

		r.restore(false)
		r.start(rules(time.Hour, "q"))
		r.publish("q", 4, 5)
		r.start(nil)
		r.expect("q", began, gap, 4)
	})
}

func TestChainsMoveOntoAClusterAndServeAllItsProcesses(t *testing.T) {
	testbed.Long(t)
	useAgeKey(t)
	url, one := natstest.Start(t, "jetstream {}").ClientURL(), newRig(t)
	one.start(rules(time.Hour, "q"))
	one.publish("q", 0, 1)
	one.nats = url
	two := *one
	one.start(rules(time.Hour, "q"))
	defer one.stop()
	two.start(rules(time.Hour, "q"))
	defer two.stop()

	// The second process has no rule for q.a, and learns of that log from its record.
	one.configure(rules(time.Hour, "q", "q.a"))
	one.publish("q.a", 5, 6)
	one.publish("q", 1, 2)
	two.publish("q", 2, 3)
	two.expect("q", 0, 0, 1, 2)
	if n := two.chainEntries(); n != 1 {
		t.Errorf("one chain is stored %d times", n)
	}
	check(t, two.db.Sync())
	natstest.Await(t, func() bool { return two.log("q.a") != nil })
	two.expect("q.a", 0, 5)
}
