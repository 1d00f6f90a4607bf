package load

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/event"
)

// A slowBus takes a millisecond for each event, and loses the one numbered lose.
type slowBus struct {
	lose, sent, most int
	queue            chan event.Event
	done             chan struct{}
}

func (b *slowBus) Publisher(context.Context) (func(event.Event) error, error) {
	return func(e event.Event) error {
		b.sent++
		if b.sent != b.lose {
			b.queue <- e
		}
		b.most = max(b.most, len(b.queue))
		return nil
	}, nil
}

func (b *slowBus) Subscribe(_ context.Context, deliver func([]byte), _ func(error)) error {
	go func() {
		defer close(b.done)
		for e := range b.queue {
			time.Sleep(time.Millisecond)
			deliver(e.Bytes())
		}
	}()
	return nil
}

func (b *slowBus) Close() {
	close(b.queue)
	<-b.done
}

func TestARunIsBoundedAndNoticesLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := func(lose, inFlight int) (*slowBus, Result, error) {
			bus := &slowBus{lose: lose, queue: make(chan event.Event, 10000), done: make(chan struct{})}
			r, err := Run(t.Context(), bus, Plan{Publishers: 1, Subscribers: 1, Size: 128, InFlight: inFlight, Duration: time.Second})
			return bus, r, err
		}
		if bus, r, err := run(0, 64); err != nil || bus.most > 64 || int(r.PerSecond()+0.5) != 1000 || r.Median != 64*time.Millisecond {
			t.Errorf("got %+v with %d queued (error %v)", r, bus.most, err)
		}
		for inFlight, says := range map[int]string{64: "lost", 1: "had not arrived"} {
			if _, _, err := run(500, inFlight); err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("a loss with %d in flight gave %v", inFlight, err)
			}
		}
	})
}

func TestEventsHaveTheSizeAskedFor(t *testing.T) {
	for _, size := range []int{minSize, 128, 200} {
		events, err := Events(7, size)
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range events {
			if len(e.Bytes()) != size {
				t.Fatalf("%v has %d bytes, want %d", e, len(e.Bytes()), size)
			}
		}
	}
}
