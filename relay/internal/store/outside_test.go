package store

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/testing/natstest"
)

// account is the configuration of a server whose clients are in an account with the given limits.
func account(limits string) string {
	return fmt.Sprintf("accounts { WEIR { jetstream { %s }, users: [{user: weir}] } }\nno_auth_user: weir\n", limits)
}

func mustJoin(t *testing.T, c Servers) *Store {
	t.Helper()
	s, err := join(t, c)
	check(t, err)
	return s
}

func wantWarning(t *testing.T, s *Store, part string) {
	t.Helper()
	if all := strings.Join(s.Bus.Warnings(), "\n"); !strings.Contains(all, part) {
		t.Errorf("the warnings lack %q:\n%s", part, all)
	}
}

// reserve opens the logs of some types as a policy does. A size of 0 is left to the store.
func reserve(s *Store, sizes map[string]int64) (map[string]*Log, error) {
	logs, wanted := map[string]*Log{}, map[*Log]Limits{}
	for name, size := range sizes {
		l, err := s.FindLog(name)
		if err != nil {
			return nil, err
		}
		l.Type, logs[name], wanted[l] = name, l, Limits{time.Hour, size, false}
		if size == 0 {
			wanted[l] = Limits{time.Hour, 4 << 30, true}
		}
	}
	err := s.Reserve(wanted, func() error { return nil })
	for l, limits := range wanted {
		if err == nil {
			err = l.Trim(limits)
		}
	}
	return logs, err
}

func TestAStoreSaysWhetherItsServersSync(t *testing.T) {
	t.Parallel()
	const sharing = `
		system_account: SYS
		no_auth_user: weir
		accounts {
			SYS { exports: [{service: "$SYS.REQ.SERVER.PING.STATSZ", response_type: stream, accounts: [WEIR]}] }
			WEIR {
				jetstream: enabled, users: [{user: weir}]
				imports: [{service: {account: SYS, subject: "$SYS.REQ.SERVER.PING.STATSZ"}, to: "weir.servers"}]
			}
		}`
	for _, c := range []struct{ config, sync, warning string }{
		{"jetstream {}", "unknown", "cannot confirm that NATS syncs"},
		{"server_name: n0\njetstream {}" + sharing, "periodic", "set sync_interval: always on n0"},
		{"jetstream { sync_interval: always }" + sharing, "always", ""},
	} {
		s := mustJoin(t, Servers{URL: natstest.Start(t, c.config).ClientURL()})
		if got := s.ServersBySync(); got[c.sync] != 1 || (c.warning == "") != (s.Bus.Warnings() == nil) {
			t.Errorf("want %s, got %v and %q", c.sync, got, s.Bus.Warnings())
		}
		wantWarning(t, s, c.warning)
	}
}

func TestLogsFitTheRoomThatThereIs(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"a small account":       "jetstream {}\n" + account("max_file: 64MB"),
		"one that needs sizes":  "jetstream {}\n" + account("max_file: 64MB, max_bytes_required: true"),
		"one with small logs":   "jetstream {}\n" + account("disk_max_stream_bytes: 20MB, max_bytes_required: true"),
		"a small server":        "jetstream { max_file_store: 64MB }",
		"one with that account": "jetstream { max_file_store: 64MB }\n" + account("max_bytes_required: true"),
	} {
		t.Run(name, func(t *testing.T) {
			s := mustJoin(t, Servers{URL: natstest.Start(t, config).ClientURL()})
			logs, err := reserve(s, map[string]int64{"a": 0})
			check(t, err)
			wantWarning(t, s, "a keeps "+roughly(logs["a"].limits.Size))
			const entries = 20
			for seq := range uint64(entries) {
				check(t, logs["a"].Append(seq+1, make([]byte, MaxBatch)))
			}

			before, err := s.Logs()
			check(t, err)
			_, err = reserve(s, map[string]int64{"a": 0, "huge": 1 << 30})
			wantError(t, err, "the log of huge")
			wantError(t, err, "1GiB")
			if after, err := s.Logs(); err != nil || len(after) != 1 || after[0] != before[0] {
				t.Errorf("a refusal made %v of %v (error %v)", after, before, err)
			}

			// a gives up room, but none of its entries.
			for _, sizes := range []map[string]int64{{"b": 0, "c": 0}, {"d": 8 << 20}} {
				_, err = reserve(s, sizes)
				check(t, err)
			}
			if span, err := logs["a"].Span(); err != nil || span != (Span{1, entries}) {
				t.Errorf("a has %v (error %v)", span, err)
			}
		})
	}
}

func TestAFullLogLeavesRoomForRecords(t *testing.T) {
	t.Parallel()
	for _, config := range []string{"jetstream {}\n" + account("max_file: 16MB"), "jetstream { max_file_store: 16MB }"} {
		s := mustJoin(t, Servers{URL: natstest.Start(t, config).ClientURL()})
		logs, err := reserve(s, map[string]int64{"a": 0})
		check(t, err)
		for seq := range uint64(30) {
			check(t, logs["a"].Append(seq+1, make([]byte, MaxBatch)))
		}
		check(t, s.Put("large", make([]byte, records.MaxValue)))
	}
}

func TestRecordsThatFillTheirSizeAreRefusedAndNotDropped(t *testing.T) {
	t.Parallel()
	s := mustJoin(t, Servers{URL: natstest.Start(t, "jetstream {}\n"+account("max_file: 8MB, max_bytes_required: true")).ClientURL()})
	check(t, s.Put("first", make([]byte, records.MaxValue)))
	wantError(t, s.Put("second", make([]byte, records.MaxValue)), "weir-records has reached its max_bytes")
	if got := contents(t, s); len(got) != 1 || got["first"] == "" {
		t.Errorf("the store has %d records, or not the first", len(got))
	}
}

func TestARefusalNamesTheAccountsLimit(t *testing.T) {
	t.Parallel()
	s := mustJoin(t, Servers{URL: natstest.Start(t, "jetstream {}\n"+account("max_streams: 3")).ClientURL()})
	_, err := reserve(s, map[string]int64{"a": 0})
	wantError(t, err, "max_streams")
}

func TestEveryStreamFollowsTheCopies(t *testing.T) {
	t.Parallel()
	url := natstest.Cluster(t, "jetstream {}\n"+account("max_file: 256MB")).ClientURL()
	wantCopies := func(s *Store, want, streams int) {
		t.Helper()
		all, err := s.streams()
		check(t, err)
		for name, info := range all {
			if info.Config.Replicas != want || len(all) != streams {
				t.Fatalf("%s, one of %d streams, has %d copies; want %d", name, len(all), info.Config.Replicas, want)
			}
		}
	}
	retry := func(step func() error) { t.Helper(); check(t, RetryStart(slog.New(slog.DiscardHandler), step)) }
	old := mustJoin(t, Servers{URL: url, Replicas: 1})
	logs, err := reserve(old, map[string]int64{"retired": 0})
	check(t, err)
	check(t, errors.Join(logs["retired"].Append(1, []byte("kept")), old.Put("a", []byte("kept"))))

	raised := mustJoin(t, Servers{URL: url, Replicas: 3})
	wantCopies(raised, 3, 4)
	retry(func() error { _, err := reserve(old, map[string]int64{"retired": 8 << 20, "new": 0}); return err })
	wantCopies(mustJoin(t, Servers{URL: url}), 3, 5)

	running, stop := context.WithCancel(t.Context())
	var heartbeats sync.WaitGroup
	heartbeats.Go(func() {
		for async.Sleep(running, 50*time.Millisecond) {
			raised.Bus.Send("", []byte("a heartbeat"))
		}
	})
	restarted, err := join(t, Servers{URL: url, Replicas: 1})
	stop()
	heartbeats.Wait()
	check(t, err)
	wantCopies(restarted, 3, 5)
	wantWarning(t, restarted, "keeps its 3 copies")

	check(t, errors.Join(old.Close(), raised.Close(), restarted.Close()))
	lowered := mustJoin(t, Servers{URL: url, Replicas: 1})
	wantCopies(lowered, 1, 5)
	wantWarning(t, lowered, "from 3 to 1")
	retry(func() error {
		entry, err := lowered.newLog("retired").Get(1)
		value, getErr := lowered.Get("a")
		if err = errors.Join(err, getErr); err == nil && string(entry)+string(value) != "keptkept" {
			t.Errorf("the store has %q and %q", entry, value)
		}
		return err
	})
}

func TestAllIsReadThroughALeafNode(t *testing.T) {
	t.Parallel()
	port := natstest.Address(t)
	hub := natstest.Start(t, fmt.Sprintf("jetstream { domain: hub }\nleafnodes { listen: %q }\n", port)+account(""))
	leaf := func(more string) Servers {
		s := natstest.Start(t, fmt.Sprintf("accounts { WEIR { users: [{user: weir}] } }\nno_auth_user: weir\n"+
			"leafnodes { remotes: [{url: \"nats://weir@%s\", account: WEIR}] }\n%s", port, more))
		natstest.Await(t, func() bool { return s.NumLeafNodes() == 1 })
		return Servers{URL: s.ClientURL()}
	}

	// The log is as a release made it.
	direct := mustJoin(t, Servers{URL: hub.ClientURL()})
	_, err := direct.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: logPrefix + "a", Subjects: []string{"weir.log.a"}, MaxBytes: 8 << 20})
	check(t, err)
	largest, record := bytes.Repeat([]byte{1}, MaxEntry), bytes.Repeat([]byte{2}, records.MaxValue)
	check(t, errors.Join(direct.newLog("a").Append(1, largest), direct.Put("large", record)))

	s := mustJoin(t, leaf("default_js_domain { WEIR: hub }"))
	l := s.newLog("a")
	check(t, errors.Join(l.Append(2, largest[:MaxBatch]), l.Append(3, largest)))
	for _, seq := range []uint64{1, 3} {
		if entries, err := l.Range(seq, 3); err != nil || !bytes.Equal(entries[0], largest) {
			t.Errorf("cannot read entry %d: %v", seq, err)
		}
	}
	if entries, err := l.askLeader(t.Context(), 2); err != nil || len(entries[0]) < MaxBatch {
		t.Errorf("the leader did not give the largest new entry: %v", err)
	}
	if value, err := s.Get("large"); err != nil || !bytes.Equal(value, record) || contents(t, s)["large"] != string(record) {
		t.Errorf("cannot read the largest record: %v", err)
	}
	direct.Bus.Send(s.Bus.Name(), largest)
	if got := s.Bus.Next(t.Context()); len(got) != 1 || !got[0].Direct || !bytes.Equal(got[0].Data, largest) {
		t.Errorf("the bus gave %d messages, and not the largest", len(got))
	}
}

func TestARangeIsBoundedAndHasNoHole(t *testing.T) {
	t.Parallel()
	s := mustJoin(t, Servers{URL: outside(t)})
	l := openLog(t, s)
	const small = rangeEntries + 10
	for seq := uint64(1); seq <= small+3; seq++ {
		entry := fmt.Append(nil, seq)
		if seq > small {
			entry = make([]byte, rangeBytes)
		}
		check(t, l.Append(seq, entry))
	}
	check(t, l.stream.DeleteMsg(t.Context(), 5))
	for _, c := range []struct{ seq, last, want uint64 }{{1, 999, 4}, {2, 3, 2}, {6, 999, rangeEntries}, {small, 999, 2}, {5, 999, 0}, {900, 999, 0}} {
		entries, err := l.Range(c.seq, c.last)
		if uint64(len(entries)) != c.want || errors.Is(err, ErrMissing) != (c.want == 0) || c.want > 0 && string(entries[0]) != fmt.Sprint(c.seq) {
			t.Errorf("%+v gave %d entries (error %v)", c, len(entries), err)
		}
	}
}

func TestLostRecordsAreWrittenAgain(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t, "jetstream {}")
	writer, follower := mustJoin(t, Servers{URL: server.ClientURL()}), mustJoin(t, Servers{URL: server.ClientURL()})
	var followed []string
	follow := func() bool {
		return follower.Sync(func(batch []records.Record) {
			for _, r := range batch {
				followed = append(followed, r.Key)
			}
		}) == nil
	}
	check(t, writer.Put("invite", []byte("open")))
	server.Sync()
	natstest.Await(t, func() bool { return writer.Put("ban", []byte("first")) == nil })
	check(t, errors.Join(writer.Put("ban", []byte("second")), writer.Delete("invite")))
	natstest.Await(t, follow)

	server.CutPower()
	natstest.Await(t, follow)
	wantWarning(t, follower, "wrote them again")
	natstest.Await(t, func() bool { return writer.Put("later", []byte("1")) == nil })
	natstest.Await(t, follow)
	if got := fmt.Sprint(contents(t, follower), followed); got != "map[ban:second later:1] [ban invite later]" {
		t.Errorf("the records, and those that were followed, are %s", got)
	}
}

func TestRecordsThatWereLostWhileNoProcessRanAreReported(t *testing.T) {
	t.Parallel()
	server, dir := natstest.Start(t, "jetstream {}"), t.TempDir()
	start := func() *Store {
		s, err := Join(Servers{URL: server.ClientURL()}, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), dir, "", slog.New(slog.DiscardHandler))
		check(t, err)
		return s
	}
	check(t, start().Close())
	server.Sync()
	s := start()
	check(t, errors.Join(s.Put("ban", []byte("1")), s.Close()))
	server.CutPower()
	s = start()
	defer s.Close()
	check(t, s.Put("later", []byte("1")))
	wantWarning(t, s, "repeat the revocations")
	if at, err := s.Restored(); err != nil || at == 0 {
		t.Errorf("the logs are not told of the loss (error %v)", err)
	}
}

func TestAStoreMovesOnlyWhereAllOfItFits(t *testing.T) {
	t.Parallel()
	const entries = 10
	dir := t.TempDir()
	embedded := open(t, dir)
	l, err := embedded.OpenLog("a", Limits{Age: time.Hour, Size: 4 << 30})
	check(t, err)
	for seq := range uint64(entries) {
		check(t, l.Append(seq+1, make([]byte, MaxEntry)))
	}
	check(t, embedded.Close())
	move := func(limits string) (*Store, error) {
		servers := Servers{URL: natstest.Start(t, "jetstream {}\n"+account(limits)).ClientURL()}
		return Join(servers, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), dir, "", slog.New(slog.DiscardHandler))
	}
	_, err = move("max_file: 8MB")
	wantError(t, err, "room for only 7MiB")
	s, err := move("max_file: 32MB")
	check(t, err)
	defer s.Close()
	if span, err := s.newLog("a").Span(); err != nil || span != (Span{1, entries}) {
		t.Errorf("the log has %v (error %v)", span, err)
	}
}
