package client_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/pla"
)

// A watcher reads a pattern's matches one at a time.
type watcher struct {
	t    *testing.T
	next func() ([]client.Message, error, bool)
	stop context.CancelFunc
}

func watch(t *testing.T, b *tb.Bed, pattern string, options client.WatchOptions) watcher {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), 10*time.Minute)
	t.Cleanup(stop)
	w, err := b.Dial(b.Issue("analyst", tb.Subscribe("*"))).Watch(ctx, "audit", pattern, options)
	tb.Check(t, err)
	next, done := iter.Pull2(w.All(ctx))
	t.Cleanup(done)
	return watcher{t, next, stop}
}

// expect takes the values of n in a match.
func (w watcher) expect(want string) []client.Message {
	w.t.Helper()
	match, err, _ := w.next()
	var got []string
	for _, m := range match {
		got = append(got, m.Event.Get("n").String())
	}
	if strings.Join(got, " ") != want {
		w.t.Fatalf("got the match %v, %v; want %s", got, err, want)
	}
	return match
}

func (w watcher) expectError(want error) {
	w.t.Helper()
	if match, err, _ := w.next(); !errors.Is(err, want) {
		w.t.Fatalf("got %d events and %v, want %v", len(match), err, want)
	}
}

// publishAt publishes as someone whose clock is off by skew.
func publishAt(t *testing.T, r *tb.Raw, skew time.Duration, text string) {
	t.Helper()
	h := r.Header("audit")
	h.Time, h.Stream = time.Now().Add(skew), pla.StreamID{byte(skew / time.Second), byte(len(text))}
	if ack := r.Publish(h, tb.Event("%s", text)); ack.Stop != nil {
		t.Fatal(ack.Stop)
	}
}

func TestAnEventThatSeveralStepsBringCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		w := watch(t, b, "(n > 0) FOLLOWED BY audit.login(n > 0) FOLLOWED BY (n > 1) FOLLOWED BY disk(n > 0) WITHIN 1m BY host", client.WatchOptions{Proofs: true})
		id := b.Issue("agent", tb.Publish("*"))
		one, other := b.Dial(id), b.Dial(b.Issue("other", tb.Publish("*")))
		for n, eventType := range []string{"audit.login", "audit.login", "disk", "audit", "disk"} {
			time.Sleep(time.Millisecond)
			_, err := one.Send(t.Context(), eventType, tb.Event(`{"n":9,"host":"%d"}`, n))
			tb.Check(t, err)
			tb.Check(t, one.Publish(t.Context(), eventType, tb.Event(`{"n":%d,"host":"a"}`, n+1)))
			one, other = other, one
		}
		for _, m := range w.expect("1 2 4 5") {
			line, err := m.MarshalJSON()
			tb.Check(t, err)
			_, err = client.NewVerifier(id.Roots).Verify(line)
			tb.Check(t, err)
		}
	})
}

func TestEventsAreOrderedBySignedTimeWithinTheTolerance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		w := watch(t, b, "(n = 1) FOLLOWED BY (n = 2) WITHIN 10s", client.WatchOptions{})
		r := b.Raw(b.Issue("agent", tb.Publish("audit")), "audit")
		publishAt(t, r, 25*time.Second, `{"n":2}`) // a fast clock makes nobody else late
		publishAt(t, r, 0, `{"n":2}`)
		time.Sleep(time.Second)
		publishAt(t, r, -2*time.Second, `{"n":1}`)
		w.expect("1 2")
		publishAt(t, r, time.Second, `{"n":1}`)
		publishAt(t, r, 2*time.Second, `{"n":2}`)
		w.expect("1 2")
		publishAt(t, r, -5*time.Second, `{"n":1}`)
		w.expectError(client.ErrLate)
	})
}

func TestAReaderThatFallsBehindGetsTheSameMatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		w := watch(t, b, "(n > 0) FOLLOWED BY disk(n > 0) WITHIN 5s", client.WatchOptions{})
		c := b.Dial(b.Issue("agent", tb.Publish("*")))
		for n := 1; n <= 100; n++ {
			tb.Check(t, c.Publish(t.Context(), []string{"disk", "audit"}[n%2], tb.Event(`{"n":%d}`, n)))
			time.Sleep(time.Second)
		}
		for n := 1; n <= 100; n += 2 {
			w.expect(fmt.Sprint(n, n+1))
		}
	})
}

func TestAWatchReportsAGapAndKeepsItsPartialMatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		w := watch(t, b, "(n = 1) FOLLOWED BY (n = 2) WITHIN 5m", client.WatchOptions{})
		c := b.Dial(b.Issue("agent", tb.Publish("audit")))
		tb.Check(t, c.Publish(t.Context(), "audit", tb.Event(`{"n":1}`)))
		synctest.Wait()
		b.Stop()
		b.Run("")
		time.Sleep(20 * time.Second)
		tb.Check(t, c.Publish(t.Context(), "audit", tb.Event(`{"n":2}`)))
		w.expectError(client.ErrGap)
		w.expect("1 2")
	})
}

func TestAWatchReportsEvictionsAndFlushesAtItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		w := watch(t, b, "(n > 0) 2 TIMES WITHIN 1h BY n", client.WatchOptions{Tolerance: time.Hour, Memory: 8 << 10})
		c := b.Dial(b.Issue("agent", tb.Publish("audit")))
		for _, e := range append(tb.Count(1, 60), tb.Count(59, 60)...) {
			_, err := c.Send(t.Context(), "audit", e)
			tb.Check(t, err)
		}
		tb.Check(t, c.Flush(t.Context()))
		w.expectError(client.ErrEvicted)
		time.AfterFunc(time.Second/2, w.stop)
		w.expect("59 59")
		w.expectError(client.ErrEvicted)
		w.expectError(context.Canceled)
	})
}

func TestStepsThatTogetherTakeEverythingAreABlackHole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := tb.Start(t, tb.Memory(), "")
		c := b.Dial(b.Issue("analyst", tb.Subscribe("audit")))
		_, err := c.Watch(t.Context(), "audit", "(n IS NULL) FOLLOWED BY (n IS NOT NULL) WITHIN 1s", client.WatchOptions{})
		if !errors.Is(err, client.ErrBlackHole) {
			t.Errorf("got %v", err)
		}
	})
}
