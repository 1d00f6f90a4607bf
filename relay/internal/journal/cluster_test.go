package journal_test

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/testing/natstest"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
	"github.com/weir-relay/weir/relay/internal/store"
)

// A natsBed is a relay on a lone NATS server with 100 MiB of storage.
type natsBed struct {
	*testbed.Bed
	relay *relay.Relay
	url   string
	// other is the store as another process of the relay has it.
	other *store.Store
}

// startOnNATS starts a server that refuses requests to the denied subjects.
func startOnNATS(t *testing.T, policy string, denied ...string) *natsBed {
	testbed.Long(t)
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, JetStreamMaxStore: 100 << 20, StoreDir: t.TempDir(),
		Users: []*server.User{{Username: "weir", Permissions: &server.Permissions{Publish: &server.SubjectPermission{Deny: denied}}}}, NoAuthUser: "weir",
	})
	check(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(testbed.Timeout) {
		t.Fatal("the server did not start")
	}
	b := &natsBed{url: s.ClientURL()}
	b.Bed = testbed.StartAtHome(t, testbed.Memory(), policy, func(cfg relay.Config) (*relay.Relay, error) {
		cfg.NATS.URL = b.url
		b.relay, err = relay.New(cfg)
		return b.relay, err
	})
	b.other, err = store.Join(store.Servers{URL: b.url}, b.Identity.Key, t.TempDir(), "", slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(func() { check(t, b.other.Close()) })
	return b
}

func retain(eventType, age, size string) string {
	return fmt.Sprintf("[[type]]\nname = %q\nretain = %q\nretain_size = %q\n", eventType, age, size)
}

func TestAcksDoNotWaitForTheClusterLock(t *testing.T) {
	b := startOnNATS(t, retaining+`retain_size = "4MiB"`)
	c := b.Dial(b.Issue("writer", testbed.Publish("order")))
	unlock, err := b.other.Lock(nil)
	unlock = sync.OnceFunc(unlock)
	defer unlock()
	check(t, err)
	tap, err := nats.Connect(b.url)
	check(t, err)
	defer tap.Close()
	// The holder of the lock reads its lease only to renew it, so many reads mean that the relay waits.
	reads, err := tap.SubscribeSync("$JS.API.DIRECT.GET.KV_weir-leases.>")
	check(t, err)
	renewals, err := tap.SubscribeSync("$KV.weir-leases.lock")
	check(t, err)
	checkpoints, err := tap.SubscribeSync("weir.record.log.*")
	check(t, err)
	check(t, tap.Flush())

	check(t, c.Publish(testbed.Context(t), "order", testbed.Event(`{"n":0}`)))
	for n, renewed := 0, 0; n < renewed+3; n++ {
		_, err := reads.NextMsg(testbed.Timeout)
		check(t, err)
		renewed, _, _ = renewals.Pending()
	}
	check(t, c.Publish(testbed.Context(t), "order", testbed.Event(`{"n":1}`)))

	// The checkpoint that waited is written once the lock is free, so the ack came while it waited.
	unlock()
	_, err = checkpoints.NextMsg(testbed.Timeout)
	check(t, err)
	if strings.Contains(b.Log(), "cannot note") {
		t.Errorf("an ack waited until the relay gave up on the lock:\n%s", b.Log())
	}
}

func TestTheDefaultSizeFitsTheServer(t *testing.T) {
	b := startOnNATS(t, retaining+"[[type]]\nname = \"quake\"\nretain = \"1h\"\n")
	check(t, b.Dial(b.Issue("writer", testbed.Publish("order"))).Publish(testbed.Context(t), "order", testbed.Event(`{"n":0}`)))
	if rules := testbed.Call(b.Bed, admin.Retention, admin.None{}); len(rules) != 2 || rules[0].SizeHere != 28<<20 {
		t.Errorf("the rules are %+v", rules)
	}
	if !strings.Contains(b.Log(), "order keeps 28MiB of 4GiB, quake keeps 28MiB") {
		t.Errorf("the relay does not say what it chose:\n%s", b.Log())
	}
}

func TestAFailedReloadChangesNoRetention(t *testing.T) {
	const events = 50 // of 100 kB, which is more than 4 MiB
	b := startOnNATS(t, `floodwatch.mode = "off"`+"\n"+retain("a", "24h", "8MiB")+retain("b", "24h", "8MiB"))
	c := b.Dial(b.Issue("writer", testbed.Publish("a")))
	for n := range events {
		check(t, c.Publish(testbed.Context(t), "a", padded(n)))
	}
	before, err := b.other.Logs()
	check(t, err)

	// The server has no room for d, which comes after one log that shrinks, one that grows and a new one.
	tooLarge, err := policies.Parse("test", []byte(retain("a", "1h", "4MiB")+retain("b", "48h", "16MiB")+retain("c", "1h", "60MiB")+retain("d", "1h", "60MiB")))
	check(t, err)
	if err := b.relay.SetPolicy(tooLarge); err == nil {
		t.Fatal("the reload succeeded")
	}
	after, err := b.other.Logs()
	check(t, err)
	if !slices.Equal(before, after) {
		t.Errorf("the logs were %+v, and are %+v", before, after)
	}

	// The failed reload keeps no space from a policy that fits.
	b.Reload(retain("a", "1h", "4MiB") + retain("b", "48h", "16MiB") + retain("d", "1h", "70MiB"))
	after, err = b.other.Logs()
	check(t, err)
	for _, size := range []int64{4 << 20, 16 << 20, 70 << 20} {
		if !slices.ContainsFunc(after, func(l admin.Log) bool { return l.Size == size }) {
			t.Errorf("no log of %d bytes is among %+v", size, after)
		}
	}
}

func TestAReloadThatCannotReadALogChangesNoRetention(t *testing.T) {
	logName := func(eventType string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(eventType))) }
	b := startOnNATS(t, retain("a", "1h", "4MiB"), "$JS.API.STREAM.MSG.GET.weir-log-"+logName("b"), "$JS.API.DIRECT.GET.weir-log-"+logName("b"))
	// The other process has a policy that keeps a for longer, and that retains b.
	_, err := b.other.OpenLog(logName("a"), store.Limits{Age: 24 * time.Hour, Size: 8 << 20})
	check(t, err)
	unreadable, err := b.other.OpenLog(logName("b"), store.Limits{Age: time.Hour, Size: 4 << 20})
	check(t, err)
	check(t, unreadable.Append(1, []byte("a batch")))
	before, err := b.other.Logs()
	check(t, err)

	next, err := policies.Parse("test", []byte(retain("a", "48h", "16MiB")+retain("b", "2h", "8MiB")+retain("c", "1h", "4MiB")))
	check(t, err)
	if err := b.relay.SetPolicy(next); err == nil {
		t.Fatal("the reload succeeded")
	}
	after, err := b.other.Logs()
	check(t, err)
	if !slices.Equal(before, after) {
		t.Errorf("the logs were %+v, and are %+v", before, after)
	}
}

func TestANewLogKeepsItsSizeUntilItsRuleHasSpread(t *testing.T) {
	testbed.Long(t)
	useAgeKey(t)
	one := newRig(t)
	one.nats = natstest.Start(t, "jetstream {}").ClientURL()
	two := *one
	one.start(nil)
	defer one.stop()
	two.start(nil)
	defer two.stop()

	wanted := rules(time.Hour, "q")
	one.configure(wanted)
	check(t, two.db.Sync())
	natstest.Await(t, func() bool { return two.log("q") != nil })
	limits, err := one.Limits(time.Now())
	check(t, err)
	if limits["q"].Size != wanted["q"].Size {
		t.Errorf("a process without the rule has left the log %d bytes", limits["q"].Size)
	}
}
