package meshtest

import (
	"errors"
	"testing"

	"github.com/weir-relay/weir/client"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

// A run with --count stops within a batch, and so does nearly every id of the proxy.
func TestAnUnknownLogIsOneGapAlsoForAPlaceWithinABatch(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		a, b := w.storing("a", retainQuakes), w.storing("b", retainQuakes)
		d := a.newName("quake")
		a.store("quake", 0, 10)
		cfg := a.Config(nil, "")
		cfg.Home = d.home
		c := tb.Dial(t, cfg)
		sub, err := c.Follow(tb.Context(t), "quake", "n < 5000", client.From{Durable: "d"})
		tb.Check(t, err)
		for range 3 {
			_, err = sub.Next(tb.Context(t))
			tb.Check(t, err)
		}
		tb.Check(t, errors.Join(sub.Ack(), sub.Close(), c.Close()))

		d.run(b, nil, "neither keeps nor is linked to")
		d.run(b, nil)
		d.run(a, span(3, 10))
		d.run(b, nil, "neither keeps nor is linked to")
	})
}
