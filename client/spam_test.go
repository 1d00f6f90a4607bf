package client_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"filippo.io/age"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	marked   = wire.MarkRepeatedText
	held     = wire.MarkRepeatedText | wire.MarkHeld
	released = wire.MarkReleased
)

// A marker plays a relay that knows marks, with one stream of one publisher.
type marker struct {
	*hostile
	id     *identity.Identity
	stream pla.Header
	stamp  int64
}

func withMarker(t *testing.T, test func(*testing.T, *marker)) {
	synctest.Test(t, func(t *testing.T) {
		m := &marker{hostile: startHostile(t, true, tb.Publish("quake"))}
		m.id = m.Issue("net", tb.Publish("quake"), tb.Lasting(time.Hour))
		m.stream = header(m.id)
		m.introduce(m.id)
		test(t, m)
	})
}

// approving agrees to the next subscription, while open makes it.
func approving[T any](m *marker, open func() (T, error)) T {
	var agreeing sync.WaitGroup
	agreeing.Go(func() {
		for m.operation = wire.OpWithdraw; m.operation == wire.OpWithdraw; {
			kind, body, err := wire.ReadFrame(m, wire.MaxBody)
			tb.Check(m.t, err)
			if kind == wire.KindState {
				m.approve(body)
			}
		}
	})
	defer agreeing.Wait()
	opened, err := open()
	tb.Check(m.t, err)
	return opened
}

func (m *marker) live(spam client.Spam) *client.Subscription {
	return approving(m, func() (*client.Subscription, error) {
		return m.client.SubscribeWith(m.t.Context(), "quake", "n >= 0", client.SubscribeOptions{Spam: spam})
	})
}

func (m *marker) follow(from client.From) *client.Subscription {
	return approving(m, func() (*client.Subscription, error) { return m.client.Follow(m.t.Context(), "quake", "n >= 0", from) })
}

// packet has the events from first up to end, each with its own number as "n".
func (m *marker) packet(first, end int) []byte {
	m.stream.First = uint64(first)
	return rawclient.Sign(m.id.Key, m.stream, tb.Count(first, end)...)
}

func (m *marker) send(mark wire.Mark, first, end int) {
	m.Send(wire.AppendDelivery(nil, mark, m.subject, m.packet(first, end)))
}

func (m *marker) withhold(events int) {
	m.Send(wire.AppendMessage(nil, wire.KindGap, &wire.Gap{Subject: m.subject, Events: events, Cause: *wire.Withheld(held)}))
}

// store sends a batch of a log. With no events, it sends only the batch's end.
func (m *marker) store(log byte, mark wire.Mark, first, end int) {
	m.stamp = max(m.stamp+1, time.Now().UnixNano())
	at := wire.Position{Log: wire.LogID{log}, Stamp: m.stamp}
	if first < end {
		m.Send((&wire.Stored{Subject: m.subject, Position: at, Packet: m.packet(first, end), Mark: mark}).Append(nil))
	}
	at.Event = wire.WholeBatch
	m.Send((&wire.Stored{Subject: m.subject, Position: at}).Append(nil))
}

// pass lets time go by, with the connection kept alive.
func (m *marker) pass(d time.Duration) {
	for ; d > 0; d -= time.Hour {
		time.Sleep(min(d, time.Hour))
		m.Send(wire.AppendFrame(nil, wire.KindPong))
	}
}

func describe(m client.Message, err error) string {
	gap, _ := errors.AsType[*client.Gap](err)
	switch {
	case gap != nil && errors.Is(err, client.ErrHeld):
		return fmt.Sprintf("withheld:%d", gap.Events)
	case gap != nil:
		return strings.SplitN(gap.Cause.Error(), ":", 2)[0] + fmt.Sprintf(":%d", gap.Events)
	case err != nil:
		return err.Error()
	case m.Held():
		return m.Event.Get("n").String() + "h"
	case m.Released():
		return m.Event.Get("n").String() + "r"
	case m.Suspect() != "":
		return m.Event.Get("n").String() + "m"
	default:
		return m.Event.Get("n").String()
	}
}

// expect reads all that has come. An event is its number, with m, h or r if it is marked, held or released.
func (m *marker) expect(sub *client.Subscription, want string) {
	m.t.Helper()
	synctest.Wait()
	ctx, cancel := context.WithTimeout(m.t.Context(), time.Second)
	defer cancel()
	var got []string
	for message, err := range sub.All(ctx) {
		if !errors.Is(err, context.DeadlineExceeded) {
			got = append(got, describe(message, err))
		}
	}
	if strings.Join(got, " ") != want {
		m.t.Fatalf("got %q, want %q", strings.Join(got, " "), want)
	}
}

func TestASubscriptionGetsOnlyWhatItChoseWhateverTheRelaySends(t *testing.T) {
	for spam, c := range map[client.Spam]struct {
		choice wire.Spam
		want   string
	}{
		client.SpamMark: {wire.SpamMark, "0 1m withheld:2 4 2r 3r"},
		client.SpamDrop: {wire.SpamDrop, "0 withheld:1 withheld:2 4 2r 3r"},
		client.SpamAll:  {wire.SpamAll, "0 1m 2h 3h 4"},
	} {
		withMarker(t, func(t *testing.T, m *marker) {
			sub := m.live(spam)
			if m.operation != wire.OpSet+byte(c.choice) {
				t.Errorf("choice %d was sent as %#x", spam, m.operation)
			}
			m.send(0, 0, 1)
			m.send(marked, 1, 2)
			m.send(held, 2, 4)
			m.send(0, 4, 5)
			m.send(released, 2, 4)
			m.expect(sub, c.want)
		})
	}
}

func TestARelayWithoutMarksIsAskedForAPlainSubscription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &marker{hostile: newHostile(t)}
		if m.live(client.SpamAll); m.operation != wire.OpSet {
			t.Errorf("it was sent %#x", m.operation)
		}
		if _, err := m.client.Follow(t.Context(), "quake", "", client.From{Spam: 3}); err == nil {
			t.Error("a choice that does not exist was taken")
		}
	})
}

func TestAReleaseBringsOnlyWhatIsNew(t *testing.T) {
	withMarker(t, func(_ *testing.T, m *marker) {
		sub := m.live(client.SpamMark)
		m.send(0, 0, 2)
		m.withhold(3)
		m.send(marked, 5, 6)
		m.send(released, 8, 9) // before its copy from a failover, and before lower numbers
		m.send(0, 7, 10)
		m.expect(sub, "0 1 withheld:3 5m 8r 7 9")

		// By then the credential has expired, and the duplicate window has forgotten the stream.
		m.pass(wire.MaxHold)
		m.send(released, 4, 5)
		m.send(released, 0, 6)
		m.send(released, 0, 6)
		m.send(0, 6, 7)
		m.expect(sub, "4r 2r 3r stale:0")
		m.pass(pla.TransitTolerance)
		m.send(released, 6, 7)
		m.expect(sub, "stale:0")

		m.stream.Time = time.Now() // when the credential has expired
		m.stream.Expiry = m.stream.Time
		m.send(released, 20, 21)
		m.expect(sub, "expired:0")
	})
}

func TestAReleaseBringsAHeldEventThatWasLost(t *testing.T) {
	withMarker(t, func(_ *testing.T, m *marker) {
		sub := m.live(client.SpamAll)
		m.send(held, 1, 3)
		m.gap(1, "the queue is full")
		m.send(held, 4, 5)
		m.send(released, 0, 5)
		m.expect(sub, "1h 2h slow-consumer:1 4h 0r 3r")
	})
}

// A publisher that fails over can leave a stream's first and last events in one log, and those between in another.
func TestAReleaseBringsWhatLiesBetweenHeldEvents(t *testing.T) {
	withMarker(t, func(_ *testing.T, m *marker) {
		sub := m.follow(client.From{Spam: client.SpamAll})
		m.store(1, held, 0, 1)
		m.store(1, held, 3, 4)
		m.store(2, released, 1, 3)
		m.expect(sub, "0h 3h 1r 2r")
	})
}

func TestALossNeverHidesInACountOfWithheldEvents(t *testing.T) {
	withMarker(t, func(_ *testing.T, m *marker) {
		sub := m.live(client.SpamMark)
		for i := range 100 {
			m.Send(wire.AppendMessage(nil, wire.KindGap, &wire.Gap{Subject: m.subject, Events: 1, Cause: *wire.Defer(wire.Held, 0, "%d", i)}))
		}
		m.gap(0, "the link was lost")
		m.withhold(1)
		m.expect(sub, "withheld:93 withheld:2"+strings.Repeat(" withheld:1", 6)+" slow-consumer:0")
	})
}

func TestAReleaseComesLaterInALogAndOnlyOnce(t *testing.T) {
	withMarker(t, func(_ *testing.T, m *marker) {
		sub := m.follow(client.From{})
		m.store(1, 0, 0, 2)
		m.withhold(3)
		m.store(1, 0, 5, 6)
		m.store(2, released, 6, 7) // a failover left it held in one log, and not in the other
		m.store(1, 0, 6, 8)
		m.store(1, released, 2, 5)
		m.store(1, released, 2, 5)
		m.store(2, released, 4, 8)
		m.store(1, 0, 8, 9)
		m.expect(sub, "0 1 withheld:3 5 6r 7 2r 3r 4r 8")
	})
}

func TestAnAckPassesWithheldEvents(t *testing.T) {
	withMarker(t, func(t *testing.T, m *marker) {
		sub := m.follow(client.From{})
		m.withhold(2)
		m.store(1, 0, 0, 0)
		if _, err := sub.Next(t.Context()); !errors.Is(err, client.ErrGap) || !strings.HasPrefix(err.Error(), "held: 2 events were withheld (") {
			t.Fatalf("got %v", err)
		}
		tb.Check(t, sub.Ack())
		m.follow(client.From{Position: sub.Position()})
		fetch, err := wire.ParseMessage[wire.Fetch](m.Next(wire.KindFetch))
		tb.Check(t, err)
		if at := fetch.From.Positions[0]; at.Stamp != m.stamp || at.Event != wire.WholeBatch {
			t.Errorf("the next run starts at %+v", at)
		}
	})
}

func TestAPatternOutlastsAHoldAndReportsALateRelease(t *testing.T) {
	withMarker(t, func(t *testing.T, m *marker) {
		w := approving(m, func() (*client.Watch, error) {
			return m.client.Watch(t.Context(), "quake", "(n >= 0) 2 TIMES WITHIN 1m", client.WatchOptions{})
		})
		next, stop := iter.Pull2(w.All(t.Context()))
		defer stop()
		matches := watcher{t: t, next: next}
		m.send(marked, 0, 1)
		m.withhold(3)
		matches.expectError(client.ErrHeld)
		time.Sleep(5 * time.Second)
		m.send(released, 1, 2) // nothing has overtaken it
		if match := matches.expect("0 1"); match[0].Suspect() != "repeated-text" || !match[1].Released() {
			t.Error("the match has lost its marks")
		}
		signed := m.stream.Time
		m.stream.Time = time.Now()
		m.send(0, 4, 6)
		matches.expect("4 5")
		m.stream.Time = signed
		m.send(released, 2, 4)
		if _, err, _ := next(); !errors.Is(err, client.ErrLate) || !strings.Contains(err.Error(), "2 events were missed (late: released") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnOpenedEventKeepsItsMarkAndASignedLineHasNone(t *testing.T) {
	withMarker(t, func(t *testing.T, m *marker) {
		key := must(age.GenerateX25519Identity())
		sealer := must(m.client.NewSealer(client.Sealing{Recipients: []age.Recipient{key.Recipient()}, Seal: []string{"text"}}))
		packet := rawclient.Sign(m.self.Key, header(m.self), must(sealer.Seal("quake", tb.Event(`{"n":1,"text":"watches"}`))))
		m.introduce(m.self)
		w := approving(m, func() (*client.Watch, error) {
			return m.client.Watch(t.Context(), "quake", "(n = 1) WITHIN 1m", client.WatchOptions{Spam: client.SpamAll, Opener: client.NewOpener(key)})
		})
		m.Send(wire.AppendDelivery(nil, held, m.subject, packet))
		for match, err := range w.All(t.Context()) {
			if err != nil || !match[0].Held() || match[0].Event.Get("text").Text() != "watches" {
				t.Errorf("got %v, %v", match, err)
			}
			break
		}
		sub := m.live(client.SpamAll)
		m.Send(wire.AppendDelivery(nil, held, m.subject, packet))
		line := must(must(sub.Next(t.Context())).MarshalJSON())
		if verified, err := client.NewVerifier(m.self.Roots).Verify(line); err != nil || verified.Suspect() != "" {
			t.Errorf("%s gave %q, %v", line, verified.Suspect(), err)
		}
	})
}

func TestAHeldEventIsASuccessThatSaysWhy(t *testing.T) {
	withMarker(t, func(t *testing.T, m *marker) {
		var receipts []client.Receipt
		for _, e := range tb.Count(0, 6) {
			receipts = append(receipts, must(m.client.Send(t.Context(), "quake", e)))
		}
		m.approve(m.Next(wire.KindState))
		var p pla.Packet
		tb.Check(t, p.Parse(m.Next(wire.KindPublish)[1:]))
		ask := wire.Defer(wire.Held, 0, "ask\x1b")
		m.Send((&wire.Ack{
			Stream: p.Stream, Next: 6, Credit: endlessCredit,
			Refused: []wire.Exception{{Seq: 2, Count: 1, Refusal: wire.Refuse(wire.Schema, "")}},
			Held:    []wire.Exception{{Seq: 1, Count: 1, Refusal: ask}, {Seq: 3, Count: 2, Refusal: ask}},
		}).Append(nil))
		var got []string
		for _, r := range receipts {
			err := r.Wait(t.Context())
			why, _ := r.Held()
			got = append(got, fmt.Sprint(why, err))
		}
		if text := strings.Join(got, " "); strings.Contains(text, "\x1b") || !regexp.MustCompile(`^<nil> ask\S*<nil> schema( ask\S*<nil>){2} <nil>$`).MatchString(text) {
			t.Errorf("got %q", text)
		}
		if err := m.client.Flush(t.Context()); !errors.Is(err, client.ErrSchema) {
			t.Errorf("the first failure was %v", err)
		}
	})
}
