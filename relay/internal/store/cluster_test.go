package store

import (
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
)

// outside starts a lone server, and returns its address.
func outside(t *testing.T, users ...*server.User) string {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), Users: users})
	check(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	return s.Addr().String()
}

// join is a process of one relay, with a home that has never run.
func join(t *testing.T, c Servers) (*Store, error) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	s, err := Join(c, key, t.TempDir(), "", slog.New(slog.DiscardHandler))
	if err == nil {
		t.Cleanup(func() { check(t, s.Close()) })
	}
	return s, err
}

func TestJoinSaysWhatIsWrong(t *testing.T) {
	needed := []string{"weir.>", "$JS.>", "_INBOX.>"}
	user := func(name string, noPublish, noSubscribe []string) *server.User {
		return &server.User{Username: name, Password: "marmalade", Permissions: &server.Permissions{
			Publish:   &server.SubjectPermission{Allow: append(needed, "$KV.weir-leases.>"), Deny: noPublish},
			Subscribe: &server.SubjectPermission{Allow: needed, Deny: noSubscribe},
		}}
	}
	bus := []string{"weir.site.>"}
	at := "@" + outside(t, user("weir", nil, nil), user("deaf", nil, bus), user("mute", bus, nil), user("plain", []string{"$JS.>"}, nil),
		user("leaseless", []string{"$KV.>"}, nil))
	for c, want := range map[Servers]string{
		{URL: "nats://deaf:marmalade" + at}:              "let this user",
		{URL: "nats://mute:marmalade" + at}:              "let this user",
		{URL: "nats://plain:marmalade" + at}:             "let this user",
		{URL: "nats://leaseless:marmalade" + at}:         "publish to $KV.weir-leases.>",
		{URL: "nats://weir:marmalade2" + at}:             "Authorization",
		{URL: "nats://weir:marmalade%" + at}:             "cannot be read",
		{URL: "https://weir:marmalade" + at}:             "cannot be read",
		{URL: "nats://weir:marmalade" + at, Replicas: 3}: "--nats-replicas",
	} {
		if _, err := join(t, c); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "marmalade") {
			t.Errorf("%+v gave %v, want %q and no password", c, err, want)
		}
	}
	_, err := join(t, Servers{URL: "weir:marmalade" + at})
	check(t, err)
}

func TestAnOlderClusterIsClosedToItsOldVersion(t *testing.T) {
	c := Servers{URL: outside(t)}
	old, err := join(t, c)
	check(t, err)
	check(t, old.Put("a", []byte("1")))
	record, err := old.lastOf(recordPrefix + clusterKey)
	check(t, err)
	formatOne := strings.Replace(string(record.Data), `"format":2`, `"format":1`, 1)
	check(t, old.lock.write(records.Record{Key: clusterKey, Value: []byte(formatOne)}, sealer{}))

	var joining sync.WaitGroup
	for range 2 {
		joining.Go(func() {
			s, err := join(t, c)
			if err == nil {
				err = s.Put("b", []byte("2"))
			}
			if err != nil {
				t.Error(err)
			} else if value, _ := s.Get("a"); string(value) != "1" {
				t.Errorf("the record is %q", value)
			}
		})
	}
	joining.Wait()
	if now, err := old.lastOf(record.Subject); err != nil || string(now.Data) != string(record.Data) {
		t.Errorf("the cluster's record is %v, %v", now, err)
	}
}

func TestAProcessLeavesAStoreThatWasMadeAnew(t *testing.T) {
	c := Servers{URL: outside(t)}
	old, err := join(t, c)
	check(t, err)
	for range 5 {
		check(t, old.Put("early", []byte("1")))
	}
	ignore := func([]records.Record) {}
	check(t, old.Sync(ignore))

	check(t, old.js.DeleteStream(t.Context(), recordStream))
	anew, err := join(t, c)
	check(t, err)
	check(t, anew.Put("revocation", []byte("1")))
	for _, err := range []error{old.Sync(ignore), old.Put("late", []byte("1"))} {
		if !errors.Is(err, errReplaced) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAProcessThatHasLostTheLockChangesNothing(t *testing.T) {
	c := Servers{URL: outside(t)}
	frozen, err := join(t, c)
	check(t, err)
	other, err := join(t, c)
	check(t, err)
	done, err := frozen.Lock(nil)
	check(t, err)
	var applied []records.Record

	frozen.lock.lease.stop() // as if it had frozen, so the lease runs out
	check(t, other.Put("token", []byte("spent by the other")))
	if err := frozen.Put("token", []byte("spent again")); !errors.Is(err, ErrConflict) {
		t.Errorf("got %v", err)
	}
	done()
	done, err = frozen.Lock(func(batch []records.Record) { applied = append(applied, batch...) })
	defer done()
	if check(t, err); len(applied) != 1 || string(applied[0].Value) != "spent by the other" {
		t.Errorf("its next lock began with %q", applied)
	}
}

func TestChangesThatOverlapLetAnotherProcessHaveTheLock(t *testing.T) {
	c := Servers{URL: outside(t)}
	busy, err := join(t, c)
	check(t, err)
	other, err := join(t, c)
	check(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var changes sync.WaitGroup
	defer changes.Wait()
	defer stop()
	begun := make(chan struct{}, 1)
	// Each change begins before the last has ended.
	changes.Go(func() {
		for async.Sleep(ctx, 10*time.Millisecond) {
			changes.Go(func() {
				done, _ := busy.Lock(nil)
				defer done()
				async.Wake(begun)
				async.Sleep(ctx, 100*time.Millisecond)
			})
		}
	})
	<-begun
	check(t, other.Put("ban", []byte("{}")))
}

// awaitRenewals returns once NATS has taken so many writes of a lease.
func awaitRenewals(t *testing.T, s *Store, key string, n int) {
	watcher, err := s.leases.Watch(t.Context(), key, jetstream.UpdatesOnly())
	check(t, err)
	for range n {
		select {
		case <-watcher.Updates():
		case <-time.After(time.Minute):
			t.Fatal("the lease is not renewed")
		}
	}
}

func TestALeaseHasOneHolder(t *testing.T) {
	c := Servers{URL: outside(t)}
	holder, err := join(t, c)
	check(t, err)
	other, err := join(t, c)
	check(t, err)
	lease, err := holder.Acquire("a")
	check(t, err)
	awaitRenewals(t, other, "a", int(leaseTTL/renewEvery)+1)
	if _, err := other.Acquire("a"); !errors.Is(err, records.ErrBusy) {
		t.Fatalf("a lease that is renewed gave %v", err)
	}
	lease.Release()
	lease, err = other.Acquire("a")
	check(t, err)
	defer lease.Release()

	// The key runs out while the NATS servers elect a leader, and nobody else wants it.
	bucket, err := other.js.Stream(t.Context(), "KV_"+leaseBucket)
	check(t, err)
	check(t, bucket.Purge(t.Context()))
	awaitRenewals(t, holder, "a", 1)
	if lease.Lost() {
		t.Fatal("the lease was lost to nobody")
	}

	_, err = holder.leases.PutString(t.Context(), "a", "a third process")
	check(t, err)
	lease.renewer.Wait()
	if !lease.Lost() {
		t.Error("the lease is held by two")
	}
	lease.Release()
	if _, err := holder.Acquire("a"); !errors.Is(err, records.ErrBusy) {
		t.Errorf("after the loser's release, the third process's lease gave %v", err)
	}
}

// All holds s.mu for as long as it reads, which for a large store is longer than a lease lasts.
func TestALeaseOutlastsAReadOfAllRecords(t *testing.T) {
	s, err := join(t, Servers{URL: outside(t)})
	check(t, err)
	lease, err := s.Acquire("a")
	check(t, err)
	defer lease.Release()
	s.mu.Lock()
	defer s.mu.Unlock()
	awaitRenewals(t, s, "a", 2)
}

func TestARetiredRecordIsNoForgery(t *testing.T) {
	s, err := join(t, Servers{URL: outside(t)})
	check(t, err)
	_, err = s.publish(&nats.Msg{Subject: "weir.record.turn", Header: nats.Header{"Weir-Turn": {"GONE"}}})
	check(t, err)
	check(t, s.Put("a", []byte("1")))
	if got := contents(t, s); len(got) != 1 || s.Forged() != 0 {
		t.Errorf("the store holds %v, and %d forgeries", got, s.Forged())
	}
}

func TestSyncGivesOnlyWhatOthersWrote(t *testing.T) {
	c := Servers{URL: outside(t)}
	s, err := join(t, c)
	check(t, err)
	other, err := join(t, c)
	check(t, err)
	check(t, other.Put("loaded", nil))
	unlock, err := s.Lock(nil)
	unlock()
	check(t, err)

	check(t, errors.Join(s.Put("own", nil), other.Put("replaced", nil), s.Put("replaced", nil), s.Put("later", nil)))
	var want, got []string
	unlock, err = other.Lock(nil)
	check(t, err)
	for n := range followBatch + 1 {
		want = append(want, strconv.Itoa(n))
		check(t, other.Put(want[n], nil))
	}
	unlock()
	for range 2 {
		check(t, s.Sync(func(batch []records.Record) {
			for _, r := range batch {
				got = append(got, r.Key)
			}
		}))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAReservationThatIsNotFinishedIsUndone(t *testing.T) {
	s, err := join(t, Servers{URL: outside(t)})
	check(t, err)
	existing := openLog(t, s)
	missing, err := s.FindLog("b")
	check(t, err)
	before, err := s.Logs()
	check(t, err)
	larger, failure := Limits{Age: 48 * time.Hour, Size: 8 << 20}, errors.New("a log cannot be read")
	if err := s.Reserve(map[*Log]Limits{existing: larger, missing: larger}, func() error { return failure }); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	if after, err := s.Logs(); err != nil || !slices.Equal(before, after) {
		t.Errorf("the logs were %+v, and are %+v (error %v)", before, after, err)
	}
}
