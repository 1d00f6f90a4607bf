package mesh

import (
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	// gapEvery is how often one loss is told again.
	gapEvery = time.Second
	// maxLosses is how many a queue tells apart. Further ones are told of broader types, and of no relay.
	maxLosses = 32
	// Past maxBroadLosses they are told of every type.
	maxBroadLosses = 256
)

// A gapQueue paces gaps. It tells a loss at once, and its repeats together after gapEvery, so that
// the last repeat and every other loss are told too. It is safe for concurrent use.
type gapQueue struct {
	mu      sync.Mutex
	entries []queuedGap
}

type queuedGap struct {
	loss
	due  bool
	told time.Time
}

// add reports whether the loss can be told at once. Those of broad that bear on its type
// stand in for that if the queue is full.
func (q *gapQueue) add(lost loss, broad []string) (fresh bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.entries) < maxLosses || q.index(lost) >= 0 {
		return q.put(lost)
	}
	if len(q.entries) >= maxBroadLosses {
		broad, lost.root = []string{event.AnyType}, topology.RootTag{}
	}
	for _, name := range broad {
		if event.Related(name, lost.eventType) {
			wide := lost
			wide.eventType, wide.relay = name, identity.ID{}
			fresh = q.put(wide) || fresh
		}
	}
	return fresh
}

func (q *gapQueue) index(lost loss) int {
	return slices.IndexFunc(q.entries, func(e queuedGap) bool { return e.loss == lost })
}

func (q *gapQueue) put(lost loss) (fresh bool) {
	if i := q.index(lost); i >= 0 {
		q.entries[i].due = true
		return false
	}
	q.entries = append(q.entries, queuedGap{loss: lost, due: true})
	return true
}

// take returns the losses that are to be told now.
func (q *gapQueue) take(now time.Time) (due []loss) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.entries = slices.DeleteFunc(q.entries, func(e queuedGap) bool { return !e.due && now.Sub(e.told) >= gapEvery })
	for i, e := range q.entries {
		if e.due && now.Sub(e.told) >= gapEvery {
			due = append(due, e.loss)
			q.entries[i] = queuedGap{loss: e.loss, told: now}
		}
	}
	return due
}

// drain returns all the losses that have yet to be told.
func (q *gapQueue) drain() []loss { return q.take(time.Unix(1<<40, 0)) }

func (q *gapQueue) empty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.entries) == 0
}
