package relay_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

// A hinted is a subscription with the hints that it has had, each after its time.
type hinted struct {
	*client.Subscription
	mu    sync.Mutex
	hints []string
}

// subscribeHinted subscribes to live events if from is nil.
func subscribeHinted(t *testing.T, b *tb.Bed, id *identity.Identity, filterText string, spam client.Spam, from *client.From) *hinted {
	t.Helper()
	h, cfg, began := new(hinted), b.Config(id, ""), time.Now()
	cfg.Hint = func(text string) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.hints = append(h.hints, fmt.Sprint(time.Since(began).Round(time.Second), " ", text))
	}
	var err error
	if c := tb.Dial(t, cfg); from == nil {
		h.Subscription, err = c.SubscribeWith(tb.Context(t), "chat", filterText, client.SubscribeOptions{Spam: spam})
	} else {
		from.Spam = spam
		h.Subscription, err = c.Follow(tb.Context(t), "chat", filterText, *from)
	}
	tb.Check(t, err)
	synctest.Wait()
	return h
}

func (h *hinted) said() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Join(h.hints, "\n")
}

func (h *hinted) expect(t *testing.T, start string) {
	t.Helper()
	if got := h.said(); !strings.HasPrefix(got, start) || (got == "") != (start == "") || strings.Contains(got, "\n") {
		t.Errorf("got the hints %q, want %q", got, start)
	}
}

// sendTimes publishes some events in turn, several times.
func sendTimes(t *testing.T, c *client.Client, eventType string, times int, events ...string) {
	t.Helper()
	for _, text := range slices.Repeat(events, times) {
		_, err := c.Send(tb.Context(t), eventType, tb.Event("%s", text))
		tb.Check(t, err)
	}
	tb.Check(t, c.Flush(tb.Context(t)))
}

func TestHintsComeOnceAndPromptly(t *testing.T) {
	for _, policy := range []string{retainingChat, retainingChat + "\nfloodwatch.mode = \"off\""} {
		inMarkBed(t, policy, func(b *markBed) {
			t, writer := b.t, b.Dial(b.writer)
			plain := func(name string) *identity.Identity { return b.Issue(name, tb.Subscribe("chat")) }
			sendTimes(t, writer, "chat", 7, `{"mag":"3.38"}`)
			time.Sleep(time.Minute)
			live := subscribeHinted(t, b.Bed, plain("live"), "mag > 3", 0, nil)
			wide := subscribeHinted(t, b.Bed, b.reader, "mag > 3", 0, nil)
			fromNow := subscribeHinted(t, b.Bed, plain("now"), "mag > 3", 0, &client.From{})
			since := subscribeHinted(t, b.Bed, plain("since"), "mag > 3", 0, &client.From{Since: time.Hour})
			short := subscribeHinted(t, b.Bed, plain("short"), "mag > 3", 0, &client.From{Since: time.Hour})
			past := subscribeHinted(t, b.Bed, plain("past"), "mag > 3", 0, &client.From{Since: time.Hour, Until: time.Now().Add(-time.Second)})
			selective := subscribeHinted(t, b.Bed, plain("selective"), "mag = '9'", 0, nil)
			old := b.subscribe(true, wire.OpSet, wire.SpamMark, "mag > 3")
			short.Close()
			short.expect(t, "0s none of the 7 events")
			if got := b.Metric("weir_subscriptions"); got != 4 {
				t.Errorf("%d live subscriptions are counted, want 4", got)
			}

			sendTimes(t, writer, "chat", 60, `{"mag":"3.38"}`)
			time.Sleep(2 * time.Second)
			sendTimes(t, writer, "chat", 60, `{"mag":"3.38"}`)
			time.Sleep(2 * time.Second)
			for _, h := range []*hinted{live, wide, fromNow} {
				h.Close()
				h.expect(t, "1s none of the 60 events looked at can match: mag is text")
			}
			since.expect(t, "1s none of the 67 events")
			past.Close()
			past.expect(t, "4s none of the 7 events")
			selective.Close()
			selective.expect(t, "")
			old.Send(wire.AppendFrame(nil, wire.KindPing))
			if kind, _, err := wire.ReadFrame(old, wire.MaxBody); kind != wire.KindPong {
				t.Errorf("a client that asked for no hints got a frame of kind %d (error %v)", kind, err)
			}
		})
	}
}

func TestHintsAreDroppedAfterAMatch(t *testing.T) {
	inMarkBed(t, "", func(b *markBed) {
		h, writer := subscribeHinted(b.t, b.Bed, b.reader, "mag > 3", 0, nil), b.Dial(b.writer)
		sendTimes(b.t, writer, "chat", 1100, `{"mag":"3.38"}`) // more than the relay looks at
		sendTimes(b.t, writer, "chat", 1, `{"mag":4}`)
		time.Sleep(2 * time.Second)
		h.Close()
		h.expect(b.t, "")
	})
}

func TestHintsAreTheSameWhateverPassesOutsideTheGrant(t *testing.T) {
	const inside = `{"net":"ak","mag":"3.38"}`
	// These would silence a hint, bring it on, or lend it a name.
	outside := []string{`{"net":"ci","mag":4,"depth_km":1}`, `{"mag":[1],"place":7}`}
	run := func(others int) (said []string) {
		inMarkBed(t, retainingChat, func(b *markBed) {
			t, writer := b.t, b.Dial(b.Issue("sensor", tb.Publish("chat"), tb.Publish("other")))
			reader := b.Issue("alaska", tb.Subscribe("chat: net = 'ak'"), tb.Subscribe("chat: net = 'av'"))
			var all []*hinted
			subscribe := func(from *client.From) {
				for _, text := range []string{"mag > 3", "depth > 3", "place = 'x'"} {
					all = append(all, subscribeHinted(t, b.Bed, reader, text, 0, from))
				}
			}
			subscribe(nil)
			subscribe(&client.From{})
			for range 3 {
				sendTimes(t, writer, "chat", others, outside...)
				sendTimes(t, writer, "other", others, `{"net":"ak","mag":4,"depth":1}`)
				sendTimes(t, writer, "chat", 20, append([]string{inside}, outside[:min(others, 2)]...)...)
				time.Sleep(5 * time.Second)
			}
			subscribe(&client.From{Since: time.Hour})
			time.Sleep(5 * time.Second)
			for _, h := range all {
				h.Close()
				said = append(said, h.said())
			}
		})
		return said
	}
	alone, among := run(0), run(300)
	for i, hint := range alone {
		if want := []string{"11s", "11s", "1s"}[i/3] + " none of the 60 events"; !strings.HasPrefix(hint, want) {
			t.Errorf("got %q, want %q", hint, want)
		}
	}
	if !slices.Equal(alone, among) {
		t.Errorf("alone:\n%s\namong others:\n%s", strings.Join(alone, "\n"), strings.Join(among, "\n"))
	}
}

func TestHintsLeaveOutHeldEvents(t *testing.T) {
	inMarkBed(t, retainingChat, func(b *markBed) {
		all := subscribeHinted(b.t, b.Bed, b.reader, "n = 'x'", client.SpamAll, nil)
		drop := subscribeHinted(b.t, b.Bed, b.reader, "n = 'x'", client.SpamDrop, nil)
		b.send(heldSweep, 0, 100)
		b.send(wire.MarkSweep, 100, 105)
		b.send(0, 105, 108)
		time.Sleep(time.Second)
		for h, count := range map[*hinted]int{
			all: 8, subscribeHinted(b.t, b.Bed, b.reader, "n = 'x'", client.SpamAll, &client.From{Since: time.Hour}): 8,
			drop: 3, subscribeHinted(b.t, b.Bed, b.reader, "n = 'x'", client.SpamDrop, &client.From{Since: time.Hour}): 3,
		} {
			h.Close()
			if got := h.said(); !strings.Contains(got, fmt.Sprintf("none of the %d events", count)) {
				b.t.Errorf("got %q, want a hint from %d events", got, count)
			}
		}
	})
}
