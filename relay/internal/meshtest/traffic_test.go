package meshtest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

// A reader is a subscriber that notes the "n" of each event, and each gap.
type reader struct {
	*client.Subscription
	w *world

	mu      sync.Mutex
	numbers []int
	gaps    int
	causes  []error
}

func (n *node) subscribe(eventType, filterText string) *reader {
	n.w.t.Helper()
	return n.w.read(n.Dial(n.w.party("reader", tb.Subscribe("*"), tb.Wide)), eventType, filterText)
}

func (w *world) read(c *client.Client, eventType, filterText string) *reader {
	w.t.Helper()
	sub, err := c.Subscribe(tb.Context(w.t), eventType, filterText)
	tb.Check(w.t, err)
	r := &reader{Subscription: sub, w: w}
	w.running.Go(func() {
		for m, err := range sub.All(context.Background()) {
			r.mu.Lock()
			if errors.Is(err, client.ErrGap) {
				r.gaps, r.causes = r.gaps+1, append(r.causes, err)
			} else if err == nil {
				r.numbers = append(r.numbers, int(m.Event.Get("n").Int()))
			}
			r.mu.Unlock()
		}
	})
	return r
}

// take returns what has come since it was last called.
func (r *reader) take() (numbers []int, gaps int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	numbers, gaps, r.numbers, r.gaps = r.numbers, r.gaps, nil, 0
	return numbers, gaps
}

// want fails unless just these events have come, in order. It returns the number of gaps.
func (r *reader) want(want ...int) (gaps int) {
	r.w.t.Helper()
	got, gaps := r.take()
	if !slices.Equal(got, want) {
		r.w.t.Fatalf("got %d events %v, want %d %v", len(got), got[:min(len(got), 40)], len(want), want[:min(len(want), 40)])
	}
	return gaps
}

func span(first, end int) (numbers []int) {
	for n := first; n < end; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

type writer struct {
	*client.Client
	w  *world
	id *identity.Identity
}

func (n *node) publisher(options ...tb.Option) *writer {
	n.w.t.Helper()
	if len(options) == 0 {
		options = []tb.Option{tb.Publish("quake")}
	}
	id := n.w.party("publisher", options...)
	return &writer{n.Dial(id), n.w, id}
}

func (p *writer) advertise(eventType, filterText string) {
	p.w.t.Helper()
	tb.Check(p.w.t, p.Advertise(tb.Context(p.w.t), eventType, filterText))
}

// post returns once the ingress has admitted the events.
func (p *writer) post(eventType string, events ...event.Event) {
	p.w.t.Helper()
	for _, e := range events {
		_, err := p.Send(p.w.t.Context(), eventType, e)
		tb.Check(p.w.t, err)
	}
	tb.Check(p.w.t, p.Flush(tb.Context(p.w.t)))
}

// pace publishes quakes from first up to end, one at a time.
func (p *writer) pace(first, end int, every time.Duration) {
	p.w.t.Helper()
	for _, e := range tb.Count(first, end) {
		p.post("quake", e)
		time.Sleep(every)
	}
}

// wantCarried fails unless a new publisher's events at one relay reach a new subscriber at another.
func wantCarried(from, to *node) {
	from.w.t.Helper()
	r := to.subscribe("quake", "n >= 9000")
	defer r.Close()
	settle()
	from.publisher().post("quake", tb.Count(9000, 9003)...)
	time.Sleep(5 * time.Second)
	r.want(9000, 9001, 9002)
}
