package relay_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/testing/natstest"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

func TestAProcessGetsOnlyWhatItsSubscribersWant(t *testing.T) {
	tb.Long(t)
	const policy, sampled, unwanted, size = "floodwatch.mode = 'off'\n[[type]]\nname = 'order'\nretain = '1h'", 2000, 300, 4000
	url := natstest.Start(t, "jetstream {}").ClientURL()
	open := func(cfg relay.Config) (*relay.Relay, error) {
		cfg.NATS.URL = url
		return relay.New(cfg)
	}
	first := tb.StartAtHome(t, tb.Memory(), policy, open)
	second := first.Start(first.Identity, tb.Memory(), policy, func(cfg relay.Config) (*relay.Relay, error) {
		cfg.Home, cfg.Identity = first.Home, nil
		return open(cfg)
	})
	tap, err := nats.Connect(url)
	tb.Check(t, err)
	defer tap.Close()
	direct, err := tap.SubscribeSync("weir.site.to.*")
	tb.Check(t, err)
	tb.Check(t, tap.Flush())
	ctx, writer := tb.Context(t), first.Dial(first.Issue("writer", tb.Publish("*"), tb.Rate(1e6, 1e6)))
	natstest.Await(t, func() bool { // until then the first process is new, and sends all to all
		tb.Check(t, writer.Publish(ctx, "tick", tb.Event(`{}`)))
		count, _, _ := direct.Pending()
		return count > 0
	})
	for _, e := range tb.Count(0, sampled) {
		_, err := writer.Send(ctx, "order", e)
		tb.Check(t, err)
	}
	tb.Check(t, writer.Flush(ctx))

	// What is sent of these is a sample, of one in 10 ms.
	large, err := tb.Event(`{}`).WithPayload(make([]byte, size))
	tb.Check(t, err)
	reader := second.Dial(first.Issue("reader", tb.Subscribe("*"), tb.Wide))
	_, err = reader.Subscribe(ctx, "other", "") // its confirmation follows all that was sent so far
	tb.Check(t, err)
	tb.Check(t, tap.Flush())
	_, before, _ := direct.Pending()
	began := time.Now()
	for range unwanted {
		tb.Check(t, writer.Publish(ctx, "order", large))
	}
	live, err := reader.Subscribe(ctx, "order", "n >= 0")
	tb.Check(t, err)
	tb.Check(t, tap.Flush())
	_, after, _ := direct.Pending()
	if most := 2 + int(time.Since(began)/(10*time.Millisecond)); after-before > most*(size+1000) {
		t.Errorf("%d bytes were sent, which is more than %d packets", after-before, most)
	}

	for _, e := range tb.Count(sampled, sampled+50) {
		tb.Check(t, writer.Publish(ctx, "order", e))
	}
	tb.ExpectCount(t, live, sampled, sampled+50)
	stored, err := reader.Follow(ctx, "order", "n >= 0", client.From{Since: time.Hour})
	tb.Check(t, err)
	tb.ExpectCount(t, stored, 0, sampled+50)
}
