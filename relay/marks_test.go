package relay_test

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay"
)

func TestMarksReachEachKindOfSubscription(t *testing.T) {
	inMarkBed(t, retainingChat, func(b *markBed) {
		live := map[*markReader]string{
			b.subscribe(false, wire.OpSet, wire.SpamMark, ""):        "0 1,2 held×3 6 7",
			b.subscribe(true, wire.OpSet, wire.SpamMark, ""):         "0 1,2:sweep held×3 6 3,4,5:released 7",
			b.subscribe(true, wire.OpSet, wire.SpamMark, "n > 4"):    "held×1 6 5:released 7",
			b.subscribe(true, wire.OpSet, wire.SpamMark, "n IN (7)"): "7",
			b.subscribe(true, wire.OpSet, wire.SpamDrop, ""):         "0 held×2 held×3 6 3,4,5:released 7",
			b.subscribe(true, wire.OpSet, wire.SpamAll, ""):          "0 1,2:sweep 3,4,5:held 6 3,4,5:released 7",
		}
		b.send(0, 0, 1)
		b.send(wire.MarkSweep, 1, 3)
		held := b.send(heldSweep, 3, 6)
		b.send(0, 6, 7)
		b.release(held)
		b.send(0, 7, 8)
		for r, want := range live {
			r.expect(want)
		}
		b.follow(false, wire.SpamMark, wholeLog()).expect("0 1,2 held×3 6 3,4,5 7")
		b.follow(true, wire.SpamMark, wholeLog()).expect("0 1,2:sweep held×3 6 3,4,5:released 7")
		b.follow(true, wire.SpamDrop, wholeLog()).expect("0 held×2 held×3 6 3,4,5:released 7")
		b.follow(true, wire.SpamAll, wholeLog()).expect("0 1,2:sweep 3,4,5:held 6 7")
	})
}

func TestMarksAreChosenOnlyByASubscription(t *testing.T) {
	inMarkBed(t, "", func(b *markBed) {
		for op, kind := range map[byte]pla.Kind{0x11: pla.KindAdvertisement, 0x10: pla.KindSubscription, 0x31: pla.KindSubscription, 0x41: pla.KindSubscription} {
			r := b.Raw(b.reader)
			h := r.Header("chat")
			h.Kind = kind
			r.Send(wire.AppendFrame(nil, wire.KindState, rawclient.SignLeaves(b.reader.Key, h, []byte{op})))
			if refusal := r.Closed(); refusal.Reason != wire.Malformed {
				b.t.Errorf("%x got %v", op, refusal)
			}
		}
	})
}

func TestMarksOfManyHeldEventsAreOneGap(t *testing.T) {
	inMarkBed(t, retainingChat, func(b *markBed) {
		live, stored := b.subscribe(true, wire.OpSet, wire.SpamMark, ""), b.follow(true, wire.SpamMark, new(wire.Cursor))
		for n := range 50 {
			b.send(heldSweep, n, n+1)
		}
		// No other event has to follow.
		live.expect("held×50")
		b.follow(true, wire.SpamMark, wholeLog()).expect("held×1 held×49")
		for n := 0; n < 50; {
			var count int
			_, err := fmt.Sscanf(stored.next(), "held×%d", &count)
			tb.Check(b.t, err)
			n += count
		}
	})
}

func TestMarksLetACursorHaveEachEventOnce(t *testing.T) {
	inMarkBed(t, retainingChat, func(b *markBed) {
		var always, atFirst, atLast, late wire.Cursor
		for _, cursor := range []*wire.Cursor{&always, &atFirst, &atLast} {
			b.run(wire.SpamMark, cursor, "")
		}
		first := b.send(heldSweep, 0, 1)
		b.send(0, 1, 2)
		b.run(wire.SpamAll, &always, "0:held 1")
		b.run(wire.SpamAll, &atFirst, "0:held 1")
		b.run(wire.SpamMark, &atLast, "held×1 1")
		b.run(wire.SpamAll, &late, "")

		second := b.send(heldSweep, 2, 3)
		b.send(0, 3, 4)
		b.run(wire.SpamMark, &atFirst, "held×1 3")
		b.release(first)
		b.release(second)
		b.send(0, 4, 5)
		b.run(wire.SpamAll, &always, "2:held 3 4")
		b.run(wire.SpamMark, &atFirst, "2:released 4")
		b.run(wire.SpamAll, &atLast, "2:held 3 0:released 4")
		b.run(wire.SpamAll, &late, "2:held 3 0:released 4")
	})
}

func TestMarksOfTakenEventsOutlastARunThatMeetsNoHold(t *testing.T) {
	inMarkBed(t, retainingChat, func(b *markBed) {
		cursor, held := wholeLog(), b.send(heldSweep, 0, 1)
		b.run(wire.SpamAll, cursor, "0:held")
		b.send(0, 1, 2)
		b.run(wire.SpamMark, cursor, "1")
		b.release(held)
		b.send(0, 2, 3)
		b.run(wire.SpamAll, cursor, "2")
	})
}

func TestMarksOfTakenEventsOutlastALoss(t *testing.T) {
	inMarkBed(t, `type = [{name = "chat", retain = "1m"}]`, func(b *markBed) {
		cursor, taken := wholeLog(), b.send(heldSweep, 0, 1)
		b.run(wire.SpamAll, cursor, "0:held")
		removed := b.send(heldSweep, 1, 2)
		time.Sleep(2 * time.Minute)
		b.release(taken)
		b.release(removed)
		b.run(wire.SpamAll, cursor, "expired×0 1:released")
	})
}

func TestMarksOutlastTheHeldEntry(t *testing.T) {
	inMarkBed(t, `type = [{name = "chat", retain = "1m"}]`, func(b *markBed) {
		held := b.send(heldSweep, 0, 1)
		time.Sleep(2 * time.Minute)
		b.release(held)
		b.follow(true, wire.SpamAll, wholeLog()).expect("expired×0 0:released")
	})
}

func TestMarksOfAReleaseAreStoredOnce(t *testing.T) {
	inMarkBed(t, retainingChat, func(b *markBed) {
		b.writer = b.Issue("brief", tb.Publish("chat"), tb.Lasting(time.Hour))
		b.stream.Credential = b.writer.Credential.Hash()
		held := b.send(heldSweep, 0, 2)
		b.release(held)
		b.release(held)
		b.send(0, 2, 3)
		b.Stop()
		time.Sleep(5 * time.Hour) // the credential expires too
		b.Run(retainingChat)
		b.release(held)
		b.send(0, 3, 4)
		b.follow(true, wire.SpamMark, wholeLog()).expect("held×2 0,1:released 2 3")
	})
}

// A relay that crashes before its ack judges the events anew when they are sent again.
func TestMarksMayDifferInAResend(t *testing.T) {
	inMarkBed(t, retainingChat, func(b *markBed) {
		b.send(0, 0, 1)
		held := b.send(heldSweep, 1, 3)
		b.Stop()
		b.Run(retainingChat)
		b.release(b.send(heldSweep, 0, 1))
		b.send(0, 1, 4)
		b.release(held)
		b.send(0, 4, 5)
		b.follow(true, wire.SpamMark, wholeLog()).expect("0 held×2 1,2:released 3 4")
		b.follow(true, wire.SpamAll, wholeLog()).expect("0 1,2:held 3 4")
	})
}

func TestMarksPassBetweenProcesses(t *testing.T) {
	tb.Long(t)
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir()})
	tb.Check(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(tb.Timeout) {
		t.Fatal("the server did not start")
	}
	nats := relay.NATS{URL: s.ClientURL()}
	first := newMarkBed(t, retainingChat, nats)
	second := *first
	second.Bed = first.Start(first.Identity, tb.Memory(), retainingChat, func(cfg relay.Config) (*relay.Relay, error) {
		cfg.Home, cfg.Identity = first.Home, nil
		return second.opener(nats)(cfg)
	})

	live := second.subscribe(true, wire.OpSet, wire.SpamMark, "")
	first.send(wire.MarkSweep, 0, 1)
	held := first.send(heldSweep, 1, 3)
	first.release(held)
	live.expect("0:sweep held×2 1,2:released")
	second.release(held)
	second.send(0, 3, 4)
	first.follow(true, wire.SpamMark, wholeLog()).expect("0:sweep held×2 1,2:released 3")
}

// The gate splits one packet into parts, the review queue releases one, and another relay reads the log.
func TestMarksComeFromTheGateThroughAFetch(t *testing.T) {
	inMarkBed(t, retainingChat+"\nfloodwatch.hold = 'everyone'", func(b *markBed) {
		far := *b
		id := b.Issue("far", tb.Role(identity.RoleRelay), tb.Publish("*"), tb.Subscribe("*"))
		far.Bed = b.Start(id, tb.Memory(), "", func(cfg relay.Config) (*relay.Relay, error) {
			cfg.Peers = []string{"origin"}
			cfg.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) { return b.Network.Dial(ctx, "") }
			return relay.New(cfg)
		})
		time.Sleep(5 * time.Second)

		const adverts = 20
		var events []event.Event
		for n := range adverts {
			events = append(events, tb.Event(`{"n":%d,"room":"r%d","text":"cheap watches tonight at bargain.example"}`, n, n*n*7919%1000))
		}
		ack := b.Raw(b.writer, "chat").Publish(b.stream, append(events, tb.Event(`{"n":%d}`, adverts))...)
		if len(ack.Held) != 1 || ack.Held[0].Seq == 0 || ack.Held[0].Seq+ack.Held[0].Count != adverts {
			b.t.Fatalf("got %+v", ack)
		}
		first := int(ack.Held[0].Seq)
		passed, held := numbers(0, first), numbers(first, adverts)
		all := wholeLog()
		far.follow(true, wire.SpamAll, all).expect(fmt.Sprintf("%s %s:held 20", passed, held))

		b.Stop()
		b.Run(retainingChat)
		tb.Call(b.Bed, admin.SpamRelease, admin.SpamQuery{Target: b.writer.Credential.ID().String()})
		time.Sleep(20 * time.Second)
		b.send(0, 21, 22)
		far.follow(true, wire.SpamAll, all).expect("21")
		far.follow(true, wire.SpamMark, wholeLog()).expect(fmt.Sprintf("%s held×%d 20 %s:released 21", passed, adverts-first, held))
	})
}

func numbers(first, end int) string {
	var words []string
	for n := first; n < end; n++ {
		words = append(words, strconv.Itoa(n))
	}
	return strings.Join(words, ",")
}
