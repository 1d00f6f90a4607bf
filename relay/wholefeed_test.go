package relay_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
)

const (
	quakesLive   = "floodwatch.mode = 'off'\n"
	quakesKept   = quakesLive + "[[type]]\nname = 'quake'\nretain = '2h'\n"
	wholeFeed    = "mag > -99"
	strongQuakes = "mag >= 4.5"
)

// A feedBed is a relay at which identities without a wide grant read quakes.
type feedBed struct {
	*tb.Bed
	t *testing.T
}

func onFeedBed(t *testing.T, policy string, test func(feedBed)) {
	synctest.Test(t, func(t *testing.T) {
		b := feedBed{tb.StartAtHome(t, tb.Memory(), policy, relay.New), t}
		test(b)
		b.Stop()
		time.Sleep(time.Hour) // for the timers that NATS leaves behind
	})
}

// linked starts a relay that dials b.
func (b feedBed) linked(policy string) feedBed {
	id := b.Issue("far", tb.Role(identity.RoleRelay), tb.Publish("*"), tb.Subscribe("*"))
	far := b.Start(id, tb.Memory(), policy, func(cfg relay.Config) (*relay.Relay, error) {
		cfg.Peers = []string{"origin"}
		cfg.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) { return b.Network.Dial(ctx, "") }
		return relay.New(cfg)
	})
	time.Sleep(5 * time.Second)
	return feedBed{far, b.t}
}

// quakes have random magnitudes from low to high.
func quakes(count int, low, high float64) (events []event.Event) {
	chance := rand.New(rand.NewPCG(1, uint64(count)))
	for range count {
		events = append(events, tb.Event(`{"mag":%.2f}`, low+(high-low)*chance.Float64()))
	}
	return events
}

func usualQuakes(count int) []event.Event { return quakes(count, 0, 5) }

func (b feedBed) station() *client.Client { return b.Dial(b.Issue("station", tb.Publish("*"))) }

func (b feedBed) reader() *identity.Identity { return b.Issue("reader", tb.Subscribe("*")) }

func (b feedBed) send(c *client.Client, eventType string, events []event.Event) error {
	for _, e := range events {
		if _, err := c.Send(b.t.Context(), eventType, e); err != nil {
			return err
		}
	}
	return c.Flush(tb.Context(b.t))
}

// post has a new station publish, and leaves time for reviews.
func (b feedBed) post(events []event.Event) {
	b.t.Helper()
	c := b.station()
	defer c.Close()
	tb.Check(b.t, b.send(c, "quake", events))
	time.Sleep(3 * time.Second)
}

func (b feedBed) subscribe(c *client.Client, filterText string) *client.Subscription {
	b.t.Helper()
	sub, err := c.Subscribe(tb.Context(b.t), "quake", filterText)
	tb.Check(b.t, err)
	return sub
}

// drain returns how many events come before a silence or the subscription's end.
func drain(sub *client.Subscription) (events int, end error) {
	for {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		_, err := sub.Next(ctx)
		cancel()
		switch {
		case err == nil:
			events++
		case errors.Is(err, context.DeadlineExceeded):
			return events, nil
		case !errors.Is(err, client.ErrGap):
			return events, err
		}
	}
}

// readLog reads the last hour on a connection of its own.
func (b feedBed) readLog(id *identity.Identity, filterText string) (events int, _ error) {
	c := b.Dial(id)
	defer c.Close()
	sub, err := c.Follow(tb.Context(b.t), "quake", filterText, client.From{Since: time.Hour})
	if err != nil {
		return 0, err
	}
	return drain(sub)
}

// want takes what drain returns. It fails unless there were from least to most events, and then a cut or none.
func (b feedBed) want(cut bool, least, most int) func(int, error) {
	return func(events int, end error) {
		b.t.Helper()
		if events < least || events > most || cut != errors.Is(end, client.ErrBlackHole) || !cut && end != nil {
			b.t.Fatalf("got %d events and then %v; want %d to %d, cut: %v", events, end, least, most, cut)
		}
	}
}

func (b feedBed) claim(id *identity.Identity, eventType, filterText string) *wire.Refusal {
	return b.Raw(id).Claim(pla.KindSubscription, eventType, filterText)
}

func TestASmallFeedOfFewPublishersCannotBeReadWhole(t *testing.T) {
	onFeedBed(t, quakesLive, func(b feedBed) {
		b.post(usualQuakes(120))
		for _, wayOut := range []string{"wide grant", "open = true"} {
			wantRefusal(b.t, b.claim(b.reader(), "quake", wholeFeed), wire.BlackHole, wayOut)
		}
		wantRefusal(b.t, b.claim(b.reader(), "*", wholeFeed), wire.BlackHole, "quake")
		// Stray events of others hide nothing.
		b.post(usualQuakes(2000))
		for range 2 {
			b.post([]event.Event{tb.Event(`{"ping":1}`)})
			wantRefusal(b.t, b.claim(b.reader(), "quake", wholeFeed), wire.BlackHole, "recent traffic")
		}
		b.subscribe(b.Dial(b.reader()), "mag >= 1")
	})
}

func TestAnEarlyFilterIsCutOnceItCanBeJudged(t *testing.T) {
	onFeedBed(t, quakesLive, func(b feedBed) {
		c, station := b.Dial(b.reader()), b.station()
		before, broad, after := b.subscribe(c, strongQuakes), b.subscribe(c, wholeFeed), b.subscribe(c, "mag BETWEEN 0 AND 1")
		everywhere, err := b.Dial(b.reader()).Subscribe(b.t.Context(), "*", wholeFeed)
		tb.Check(b.t, err)
		tb.Check(b.t, b.send(station, "tide", tb.Count(0, 200)))
		for _, e := range usualQuakes(400) {
			time.Sleep(time.Millisecond)
			tb.Check(b.t, station.Publish(b.t.Context(), "quake", e))
		}
		b.want(true, 90, 130)(drain(broad))
		b.want(true, 90, 130)(drain(everywhere))
		b.want(false, 20, 60)(drain(before))
		b.want(false, 50, 110)(drain(after))

		// The samples do not outlast a restart, and neither does the benefit of the doubt.
		b.Stop()
		b.Run(quakesLive)
		broad = b.subscribe(b.Dial(b.reader()), wholeFeed)
		b.post(usualQuakes(150))
		b.post(usualQuakes(150))
		b.want(true, 0, 125)(drain(broad))
	})
}

func TestAnEarlyFilterGetsLittleOfAFeedThatComesAtOnce(t *testing.T) {
	onFeedBed(t, quakesKept, func(b feedBed) {
		far := b.linked("")
		stored, err := b.Dial(b.reader()).Follow(tb.Context(b.t), "quake", wholeFeed, client.From{Since: time.Hour})
		tb.Check(b.t, err)
		var broad, fair []*client.Subscription
		for _, at := range []feedBed{b, far} {
			broad = append(broad, at.subscribe(at.Dial(b.reader()), wholeFeed))
			fair = append(fair, at.subscribe(at.Dial(b.reader()), "mag >= 2.5"))
		}
		time.Sleep(5 * time.Second)
		b.post(slices.Concat(quakes(1000, 0, 2), quakes(1000, 3, 5))[500:])
		for _, sub := range append(broad, stored) {
			b.want(true, 0, 125)(drain(sub))
		}
		for _, sub := range fair {
			b.want(false, 1000, 1000)(drain(sub))
		}
		far.Stop()
	})
}

func TestEventsWithNoRoomToWaitAreDelivered(t *testing.T) {
	onFeedBed(t, quakesLive, func(b feedBed) {
		far := b.linked("subscribers.queue = '1MiB'")
		sub := far.subscribe(far.Dial(b.reader()), "mag >= 2.5")
		time.Sleep(5 * time.Second)
		b.post(quakes(8000, 3, 5))
		b.want(false, 8000, 8000)(drain(sub))
		far.Stop()
	})
}

func TestAnAlarmOutlastsAnIncidentThatIsTheFirstTraffic(t *testing.T) {
	var flood []event.Event
	for i := range 1500 {
		flood = append(flood, tb.Event(`{"level_m":%.3f,"air":-3,"state":"flood","place":"%d km from Elk Ridge"}`, 4.1+float64(i)/500, i))
	}
	incidents := map[string][]event.Event{
		"mag >= 2.5": quakes(1500, 2.5, 6), "level_m > 4": flood, "air < 0": flood, "state = 'flood'": flood, "place LIKE '%Ridge'": flood,
	}
	for _, policy := range []string{quakesKept, "blackhole.standing = 'cut'\n" + quakesKept} {
		onFeedBed(t, policy, func(b feedBed) {
			far := b.linked("")
			for alarm, events := range incidents {
				name := fmt.Sprint("quake.t", len(alarm), alarm[:1])
				var subs []*client.Subscription
				for _, at := range []feedBed{b, far} {
					sub, err := at.Dial(b.reader()).Subscribe(tb.Context(b.t), name, alarm)
					tb.Check(b.t, err)
					subs = append(subs, sub)
				}
				time.Sleep(5 * time.Second)
				tb.Check(b.t, b.send(b.station(), name, events))
				for _, sub := range subs {
					b.want(false, 1500, 1500)(drain(sub))
				}
			}
			far.Stop()
		})
	}
}

func TestAReaderOfAnIncidentCanResumeAndNarrowItsFilter(t *testing.T) {
	onFeedBed(t, quakesKept, func(b feedBed) {
		id := b.reader()
		b.post(quakes(300, 5, 7))
		b.want(false, 300, 300)(b.readLog(id, strongQuakes))
		b.post(quakes(1200, 5, 7))
		b.Stop()
		b.Run(quakesKept)
		b.want(false, 1500, 1500)(b.readLog(id, strongQuakes))
		b.want(false, 600, 900)(b.readLog(id, "mag >= 6"))
	})
}

func TestAFilterThatPassedOutlastsAnIncidentAndAReconnection(t *testing.T) {
	onFeedBed(t, quakesKept, func(b feedBed) {
		id, durable := b.reader(), b.reader()
		c := b.Dial(id)
		sub := b.subscribe(c, strongQuakes)
		b.post(quakes(40, 0, 4))
		b.want(false, 0, 0)(b.readLog(durable, strongQuakes))
		for range 4 {
			b.post(quakes(400, 5, 7))
		}
		b.want(false, 1600, 1600)(drain(sub))
		if n := b.Refusals(policies.Observe, "black-hole"); n != 1 {
			b.t.Fatalf("reported %d times", n)
		}
		wantRefusal(b.t, b.claim(b.reader(), "quake", strongQuakes), wire.BlackHole, "recent traffic")

		// The relay may or may not have noticed the end of the old connection.
		twin := b.Dial(id)
		b.subscribe(twin, strongQuakes)
		tb.Check(b.t, errors.Join(c.Close(), twin.Close()))
		time.Sleep(time.Minute)
		c = b.Dial(id)
		tb.Check(b.t, b.subscribe(c, strongQuakes).Close())
		// It did not pass together with another filter, which could be for all the rest.
		b.subscribe(c, "mag < 4.4")
		wantRefusal(b.t, b.claim(id, "quake", strongQuakes), wire.BlackHole, "2 subscriptions")

		b.Stop()
		b.Run(quakesKept)
		b.want(false, 1600, 1600)(b.readLog(durable, strongQuakes))
	})
}

func TestLoudPublishersMakeNoFairFilterABlackHole(t *testing.T) {
	onFeedBed(t, quakesLive+"blackhole.standing = 'cut'", func(b feedBed) {
		early := b.subscribe(b.Dial(b.reader()), strongQuakes)
		b.post(quakes(80, 0, 4))
		for _, eventType := range []string{"quake", "quake.loud"} {
			time.Sleep(time.Minute)
			tb.Check(b.t, b.send(b.station(), eventType, quakes(3000, 5, 9)))
			b.subscribe(b.Dial(b.reader()), strongQuakes)
		}
		b.want(false, 6000, 6000)(drain(early))
	})
}

func TestStoredReadsCountTogetherOverTheLogsLife(t *testing.T) {
	onFeedBed(t, quakesKept, func(b feedBed) {
		b.post(usualQuakes(8))
		id, mistaken := b.reader(), b.reader()
		b.want(false, 8, 8)(b.readLog(mistaken, wholeFeed))
		b.want(false, 1, 7)(b.readLog(id, "mag >= 1.5"))
		b.want(true, 0, 0)(b.readLog(id, "mag < 1.5"))
		b.post(usualQuakes(1500))
		b.want(false, 100, 200)(b.readLog(mistaken, strongQuakes))
		for range 2 {
			b.Stop()
			b.Run(quakesKept)
			b.want(true, 0, 0)(b.readLog(b.reader(), wholeFeed))
			b.want(true, 0, 0)(b.readLog(id, "mag < 1.49"))
			wantRefusal(b.t, b.claim(id, "quake", "mag < 1.49"), wire.BlackHole, "stored events count")
			b.want(false, 900, 1200)(b.readLog(id, "mag >= 1.5"))
		}
		b.Stop()
		time.Sleep(2*time.Hour + 20*time.Minute)
		b.Run(quakesKept)
		b.want(false, 0, 0)(b.readLog(id, "mag < 1.5"))
	})
}

func TestAFeedCannotBeReadWholeAtALinkedRelay(t *testing.T) {
	onFeedBed(t, quakesKept, func(b feedBed) {
		far := b.linked("")
		broad, fair := far.subscribe(far.Dial(b.reader()), wholeFeed), far.subscribe(far.Dial(b.reader()), "mag >= 4")
		for range 5 {
			b.post(usualQuakes(200))
		}
		b.want(true, 0, 200)(drain(broad))
		wantRefusal(b.t, far.claim(b.reader(), "quake", wholeFeed), wire.BlackHole, "recent traffic")
		// All that crosses the link matches this one.
		b.post(usualQuakes(6000))
		b.want(false, 1200, 1600)(drain(fair))

		time.Sleep(5 * time.Minute)
		far.Stop()
		far.Run("")
		time.Sleep(5 * time.Second)
		b.want(true, 0, 0)(far.readLog(b.reader(), wholeFeed))
		id := b.reader()
		b.want(false, 4500, 5300)(far.readLog(id, "mag >= 1.5"))
		b.want(true, 0, 0)(far.readLog(id, "mag < 1.49"))
		far.Stop()
	})
}

func TestAFeedCannotBeReadWholeAtAnotherProcess(t *testing.T) {
	tb.Long(t)
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir()})
	tb.Check(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(tb.Timeout) {
		t.Fatal("the server did not start")
	}
	open := func(cfg relay.Config) (*relay.Relay, error) {
		cfg.NATS.URL = s.ClientURL()
		return relay.New(cfg)
	}
	first := feedBed{tb.StartAtHome(t, tb.Memory(), quakesKept, open), t}
	second := feedBed{first.Start(first.Identity, tb.Memory(), quakesKept, func(cfg relay.Config) (*relay.Relay, error) {
		cfg.Home, cfg.Identity = first.Home, nil
		return open(cfg)
	}), t}

	id := first.reader()
	_, err = first.Dial(id).Follow(tb.Context(t), "quake", "mag >= 1.5", client.From{Since: time.Hour})
	tb.Check(t, err)
	broad := second.subscribe(second.Dial(first.reader()), wholeFeed)
	tb.Check(t, first.send(first.station(), "quake", usualQuakes(200)))
	first.want(true, 0, 200)(drain(broad))
	second.Home = first.Home
	// A change brings a process up to date with the store first.
	tb.Call(second.Bed, admin.Revoke, admin.Target{Target: first.reader().Credential.ID().String()})
	first.want(true, 0, 0)(second.readLog(id, "mag < 1.5"))
}

func TestAnAdvertisementIsJudgedOnceItCanBe(t *testing.T) {
	const strict = quakesLive + "blackhole.max_advertised_share = 0.5"
	advertiser := func(b feedBed, filterText string) *client.Client {
		c := b.station()
		tb.Check(b.t, c.Advertise(tb.Context(b.t), "quake", filterText))
		return c
	}
	wantCut := func(b feedBed, c *client.Client, why string) {
		b.t.Helper()
		time.Sleep(3 * time.Second)
		if err := b.send(c, "quake", usualQuakes(1)); !errors.Is(err, client.ErrBlackHole) || !strings.Contains(fmt.Sprint(err), why) {
			b.t.Fatalf("got %v, want a cut for %q", err, why)
		}
	}
	t.Run("of the only publisher", func(t *testing.T) {
		onFeedBed(t, strict, func(b feedBed) {
			vague := advertiser(b, "mag > -100")
			tb.Check(b.t, b.send(vague, "quake", usualQuakes(100)))
			wantCut(b, vague, "far beyond")
			tb.Check(b.t, vague.Advertise(tb.Context(b.t), "quake", "mag BETWEEN -2 AND 10"))
			rival := b.Dial(b.Issue("rival", tb.Publish("quake"), tb.Wide))
			for _, c := range []*client.Client{vague, rival, vague} {
				tb.Check(b.t, b.send(c, "quake", usualQuakes(1500)))
				time.Sleep(time.Minute)
			}
			if n := b.Refusals(policies.Observe, "black-hole"); n != 0 {
				b.t.Fatalf("reported %d times", n)
			}
		})
	})
	t.Run("beside another's traffic", func(t *testing.T) {
		onFeedBed(t, strict, func(b feedBed) {
			vague, squatter, narrow := advertiser(b, "mag > -100"), advertiser(b, "mag > -2"), advertiser(b, strongQuakes)
			tb.Check(b.t, b.send(advertiser(b, "mag >= 0"), "quake", usualQuakes(1500)))
			wantCut(b, vague, "far beyond")
			// The first publisher does not keep out a second like itself.
			tb.Check(b.t, b.send(advertiser(b, "mag >= 0"), "quake", usualQuakes(150)))
			tb.Check(b.t, b.send(b.Dial(b.Issue("third", tb.Publish("quake"), tb.Wide)), "quake", usualQuakes(150)))
			wantCut(b, squatter, "recent traffic")
			tb.Check(b.t, b.send(narrow, "quake", quakes(1, 5, 6)))
		})
	})
	t.Run("from a neighbour", func(t *testing.T) {
		onFeedBed(t, quakesLive, func(b feedBed) {
			far := b.linked(strict)
			sub := far.subscribe(far.Dial(b.Issue("archive", tb.Subscribe("quake"), tb.Wide)), "")
			vague := advertiser(b, "mag > -100")
			for range 2 {
				tb.Check(b.t, b.send(vague, "quake", usualQuakes(150)))
				time.Sleep(time.Minute)
			}
			b.want(false, 150, 150)(drain(sub))
			if !strings.Contains(far.Log(), "far beyond") {
				b.t.Fatalf("the log does not say why:\n%s", far.Log())
			}
			far.Stop()
		})
	})
}
