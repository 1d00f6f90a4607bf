package journal_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
	"github.com/weir-relay/weir/relay/internal/store"
)

func TestAcksDoNotWaitForAnotherProcessesTurn(t *testing.T) {
	testbed.Long(t)
	cluster, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir()})
	check(t, err)
	cluster.Start()
	t.Cleanup(func() { cluster.Shutdown(); cluster.WaitForShutdown() })
	if !cluster.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	b := testbed.StartAtHome(t, testbed.Memory(), retaining, func(cfg relay.Config) (*relay.Relay, error) {
		cfg.NATS.URL = cluster.ClientURL()
		return relay.New(cfg)
	})
	other, err := store.Join(store.Servers{URL: cluster.ClientURL()}, b.Identity.Key, t.TempDir(), slog.New(slog.DiscardHandler), nil)
	check(t, err)
	defer other.Close()
	done, err := other.Lock()
	defer done()
	check(t, err)

	c := b.Dial(b.Issue("writer", testbed.Publish("order")))
	check(t, c.Publish(testbed.Context(t), "order", testbed.Event(`{"n":0}`)))
	time.Sleep(1200 * time.Millisecond) // by now the note of the log's end waits for the turn
	check(t, c.Publish(testbed.Context(t), "order", testbed.Event(`{"n":1}`)))
	if strings.Contains(b.Log(), "cannot note") {
		t.Errorf("an ack waited until the relay gave up on the turn:\n%s", b.Log())
	}
}
