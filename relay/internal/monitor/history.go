package monitor

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
)

// scales are the histories that are kept, the finest first. Each step is whole seconds.
var scales = [...]struct{ span, step time.Duration }{
	{5 * time.Minute, 2 * time.Second},
	{time.Hour, 30 * time.Second},
	{24 * time.Hour, 10 * time.Minute},
}

// history is the traffic of the last day. It has points only for the steps that saw some.
type history struct {
	pending atomic.Int64 // events admitted
	wake    chan struct{}

	mu     sync.Mutex
	points [len(scales)][]admin.Point
}

// A historyCounter also tells the history, with no lock and no look at the clock.
type historyCounter struct {
	prometheus.Counter
	history *history
}

func (c historyCounter) Inc() { c.Add(1) }

func (c historyCounter) Add(events float64) {
	c.Counter.Add(events)
	if n := int64(events); n > 0 && c.history.pending.Add(n) == n {
		async.Wake(c.history.wake)
	}
}

// KeepHistory records the admitted events by their second, until ctx ends. It sleeps while there are none.
func (m *Monitor) KeepHistory(ctx context.Context) {
	h := m.history
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.wake:
		}
		second := time.Now().Truncate(time.Second)
		if !async.Sleep(ctx, time.Until(second.Add(time.Second))) {
			return
		}
		events := h.pending.Swap(0)
		h.update(second, func(p *admin.Point) { p.Accepted += events })
	}
}

func (h *history) refused(now time.Time, reason string, observed bool, events int) {
	h.update(now, func(p *admin.Point) {
		counts := p.Refused
		if observed {
			counts = p.Observed
		}
		counts[reason] += int64(max(1, events))
	})
}

// update changes the point that has a time, on each scale.
func (h *history) update(at time.Time, change func(*admin.Point)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, scale := range scales {
		points, start := h.points[i], at.Truncate(scale.step).UTC()
		place := len(points)
		for place > 0 && !points[place-1].Start.Before(start) {
			place--
		}
		if place == len(points) || !points[place].Start.Equal(start) {
			points = slices.Insert(points, place, admin.Point{Start: start, Refused: map[string]int64{}, Observed: map[string]int64{}})
		}
		change(&points[place])
		h.points[i] = points[max(0, len(points)-int(scale.span/scale.step)-2):]
	}
}

// History returns the finest history that is as long as span, or else the longest.
func (m *Monitor) History(now time.Time, span time.Duration) admin.History {
	i := 0
	for i < len(scales)-1 && scales[i].span < span {
		i++
	}
	scale := scales[i]
	out := admin.History{Now: now.UTC(), Span: admin.Seconds(scale.span.Seconds()), Step: admin.Seconds(scale.step.Seconds())}
	m.history.mu.Lock()
	defer m.history.mu.Unlock()
	for _, p := range m.history.points[i] {
		if now.Sub(p.Start) < scale.span+scale.step {
			p.Refused, p.Observed = maps.Clone(p.Refused), maps.Clone(p.Observed)
			out.Points = append(out.Points, p)
		}
	}
	return out
}
