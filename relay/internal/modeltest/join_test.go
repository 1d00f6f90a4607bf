package modeltest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

// Each writer counts from 0 to joinEvents, and takes its joinKeys keys in turn.
const joinEvents, joinKeys = 120, 5

func TestJoiningUnderLoadHasNoGapOrRepeat(t *testing.T) {
	eachSeed(t, max(1, *seeds/12), func(base *world) {
		w := newKeyedWorld(base)
		ctx, cancel := context.WithTimeout(context.Background(), healing)
		defer cancel()
		var running sync.WaitGroup
		defer running.Wait()
		acked := make([]atomic.Int64, len(w.nodes))
		for i, n := range w.nodes {
			w.writers[i].connect(ctx, n)
			running.Go(func() { w.count(ctx, i, &acked[i]) })
		}
		var joiners []*party
		for i := range 6 {
			time.Sleep(time.Duration(w.random.IntN(100_000)) * time.Microsecond)
			name := fmt.Sprint("joiner", i)
			p := &party{w: base, name: name, id: w.Issue(name, tb.Subscribe(gauge), tb.Wide)}
			w.t.Cleanup(p.hangUp)
			p.connect(ctx, w.running())
			joined := make(chan struct{})
			running.Go(func() {
				if err := join(ctx, p.client, acked, func() { close(joined) }); err != nil {
					w.t.Errorf("%s: %v", name, err)
					cancel()
				}
			})
			select {
			case <-joined:
			case <-ctx.Done():
			}
			joiners = append(joiners, p)
			if w.chance(2) {
				moved, to := pick(base, joiners...), w.running()
				w.note("%s fails over to %s", moved.name, to.name)
				moved.moveTo(to)
			}
		}
	})
}

func (w *keyedWorld) count(ctx context.Context, writer int, acked *atomic.Int64) {
	for n := range joinEvents {
		e := tb.Event(`{"k":%d,"writer":%d,"n":%d}`, writer*joinKeys+n%joinKeys, writer, n)
		if err := w.writers[writer].client.Publish(ctx, gauge, e); err != nil {
			w.t.Errorf("publishing %v: %v", e, err)
			return
		}
		acked.Add(1)
	}
}

// join wants for each key a value no older than the last that was acknowledged, and then each later event once.
func join(ctx context.Context, c *client.Client, acked []atomic.Int64, joined func()) error {
	var before []int64
	for i := range acked {
		before = append(before, acked[i].Load())
	}
	sub, err := c.Follow(ctx, gauge, "", client.From{Current: true})
	if err != nil {
		return err
	}
	defer sub.Close()
	caughtUp, last := false, map[int64]int64{}
	sub.OnCaughtUp(func() {
		caughtUp = true
		joined()
	})
	for finished := 0; finished < len(acked)*joinKeys; {
		m, err := sub.Next(ctx)
		if err != nil {
			return fmt.Errorf("after %v: %w", last, err)
		}
		key, n := m.Event.Get("k").Int(), m.Event.Get("n").Int()
		previous, had := last[key]
		switch {
		case !caughtUp && (had || n+joinKeys < before[m.Event.Get("writer").Int()]):
			return fmt.Errorf("%v is no current value after %v were acknowledged and %v had come", m.Event, before, last)
		case caughtUp && (had && n != previous+joinKeys || !had && n >= joinKeys):
			return fmt.Errorf("%v follows %v", m.Event, last)
		case n+joinKeys >= joinEvents:
			finished++
		}
		last[key] = n
	}
	if !caughtUp {
		joined()
	}
	return nil
}
