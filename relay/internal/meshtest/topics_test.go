package meshtest

import (
	"errors"
	"fmt"
	"testing"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/topic"
)

func TestNarrowTopicFiltersNeedNoWideGrant(t *testing.T) {
	tb.Long(t)
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "")
		publisher := row[0].Dial(w.party("gateway", tb.Publish("home")))
		tb.Check(t, publisher.Advertise(tb.Context(t), "home", ""))
		publish := func(rounds int) {
			for n := range 20 * rounds {
				m := topic.Message{Topic: fmt.Sprintf("home/room%d/%s", n/2%10, []string{"temp", "lamp"}[n%2]), Payload: []byte("1")}
				enc, err := m.AppendEvent(nil, nil, nil)
				tb.Check(t, err)
				e, err := event.Decode(enc)
				tb.Check(t, err)
				_, err = publisher.Send(t.Context(), "home", e)
				tb.Check(t, err)
			}
			tb.Check(t, publisher.Flush(tb.Context(t)))
			settle()
		}
		subscribe := func(at *node, text string) (*client.Subscription, error) {
			return at.Dial(w.party("reader", tb.Subscribe("home"))).Subscribe(tb.Context(t), "home", text)
		}
		const rounds = 30
		want := map[*client.Subscription]int{}
		var broad []*client.Subscription
		for stage := range 2 { // before there is any traffic, and once there is some
			for _, at := range row {
				for topics, share := range map[string]int{"home/room1/temp": 1, "home/room1/#": 2, "home/+/temp": 10} {
					sub, err := subscribe(at, topic.FilterText(topics, "home", nil))
					tb.Check(t, err)
					want[sub] = share * rounds * (2 - stage)
				}
				if sub, err := subscribe(at, "$topic LIKE 'home/%'"); !errors.Is(err, client.ErrBlackHole) {
					tb.Check(t, err)
					broad = append(broad, sub)
				}
			}
			settle()
			publish(rounds)
		}
		for sub, n := range want {
			for range n {
				_, err := sub.Next(tb.Context(t))
				tb.Check(t, err)
			}
		}
		for _, sub := range broad {
			var err error
			for err == nil {
				_, err = sub.Next(tb.Context(t))
			}
			if !errors.Is(err, client.ErrBlackHole) {
				t.Errorf("a prefix of every topic ended with %v", err)
			}
		}
	})
}
