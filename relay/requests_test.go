package relay_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/testing/natstest"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

func TestRepliesFindTheirAskerAtAnyProcessOfACluster(t *testing.T) {
	tb.Long(t)
	hub, url := tb.StartAtHome(t, tb.Loopback(), "", relay.New), natstest.Start(t, "jetstream {}").ClientURL()
	edge := hub.Issue("edge", tb.Role(identity.RoleRelay), tb.Subscribe("*"))
	places := map[string]*tb.Bed{"hub": hub}
	for _, name := range []string{"first", "second"} {
		dir := tb.MakeHome(t, edge)
		places[name] = hub.Start(edge, tb.Memory(), "", func(cfg relay.Config) (*relay.Relay, error) {
			cfg.Home, cfg.Identity, cfg.NATS.URL, cfg.Peers, cfg.Dial = dir, nil, url, []string{"relay.test:7460"}, hub.Config(nil, "").Dial
			return relay.New(cfg)
		})
	}
	var replying sync.WaitGroup
	defer replying.Wait()
	ctx, stop := context.WithCancel(tb.Context(t))
	defer stop()
	for name, b := range places {
		c := b.Dial(hub.Issue(name, tb.Subscribe("job"), tb.Wide))
		sub, err := c.Subscribe(ctx, "job", "")
		tb.Check(t, err)
		replying.Go(func() {
			for m, err := range sub.All(ctx) {
				if err == nil {
					_ = c.Reply(ctx, m, m.Event) // the asker misses it
				}
			}
		})
	}
	for name, b := range places {
		asker := b.Dial(hub.Issue("asker", tb.Publish("job")))
		var got []string
		for len(got) < len(places) { // a live request is lost until the link is up
			if ctx.Err() != nil {
				t.Fatalf("at %s, only %q replied", name, got)
			}
			got = repliersTo(ctx, t, asker, len(places))
		}
		if want := slices.Sorted(maps.Keys(places)); !slices.Equal(got, want) {
			t.Errorf("at %s, %q replied", name, got)
		}
	}
}

// repliersTo returns the sorted names of up to most who answer a request within half a second.
func repliersTo(ctx context.Context, t *testing.T, asker *client.Client, most int) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	replies, err := asker.Ask(ctx, "job", event.Event{})
	tb.Check(t, err)
	for m, err := range replies.All(ctx) {
		if err == nil {
			names = append(names, m.Publisher.Name())
		}
		if len(names) == most {
			break
		}
	}
	slices.Sort(names)
	return names
}
