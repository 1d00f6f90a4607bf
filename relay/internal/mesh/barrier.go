package mesh

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/wire"
)

const (
	// A barrier gives up after syncTimeout and a tick for each hop of its tree's depth.
	syncTimeout    = 3 * time.Second
	maxSyncTimeout = 30 * time.Second
	// maxWaiters bounds one neighbour's unanswered syncs. Past it, the latest are answered together.
	maxWaiters = 64
)

// A barrier tells when all the subscriptions have come that a family's advertisements draw.
// A sync goes out over the tree behind them, and each relay answers it on a tick, once the
// relays beyond have. How long that takes depends on the tree, and not on who subscribes.
type barrier struct {
	round   uint64
	waiters []waiter // oldest first
}

// A waiter is answered once every other neighbour on the tree has answered its round.
type waiter struct {
	from  *edge  // nil for this relay's own publishers
	token uint64 // the neighbour's own round, or the number of a ticket
	round uint64
	began time.Time
}

// rounds are the latest that a neighbour was sent, that it has answered, and that it took too long over.
type rounds struct{ asked, answered, abandoned uint64 }

func (b *barrier) wait(now time.Time, from *edge, token uint64) {
	b.round++
	count, last := 0, 0
	for i, w := range b.waiters {
		if w.from == from {
			count, last = count+1, i
		}
	}
	if count >= maxWaiters {
		b.waiters[last].token, b.waiters[last].round = token, b.round
	} else {
		b.waiters = append(b.waiters, waiter{from, token, b.round, now})
	}
}

// restart has all wait for a new round, since more is to be advertised, or elsewhere.
func (b *barrier) restart() {
	b.round++
	for i := range b.waiters {
		b.waiters[i].round = b.round
	}
}

func (b *barrier) forget(e *edge) {
	b.waiters = slices.DeleteFunc(b.waiters, func(w waiter) bool { return w.from == e })
}

// holdsOlderThan reports whether packets from before a time may still be held.
func (b *barrier) holdsOlderThan(t time.Time) bool {
	return slices.ContainsFunc(b.waiters, func(w waiter) bool { return w.from == nil && w.began.Before(t) })
}

func (l *Link) receiveSync(now time.Time, m *wire.Sync, answer bool) {
	f := l.node.families[treeKey{m.Family, m.Root}]
	switch e := f.edgeOf(l); {
	case answer && e != nil:
		e.rounds.answered = max(e.rounds.answered, min(m.Round, e.rounds.asked))
	case answer:
	case e != nil:
		f.barrier.wait(now, e, m.Round)
	case !l.port.Congested(): // nothing that it advertised has drawn anything
		l.port.Control(wire.AppendMessage(nil, wire.KindSynced, m))
	}
}

func (n *Node) synchronise(now time.Time, f *family, tick bool) {
	b := &f.barrier
	if len(b.waiters) == 0 {
		return
	}
	for _, e := range f.edges {
		unasked := slices.ContainsFunc(b.waiters, func(w waiter) bool { return w.needs(e) && w.round > e.rounds.asked })
		if unasked && !e.sentAds.outdated && e.link.flush() {
			e.rounds.asked = b.round
			e.link.port.Control(wire.AppendMessage(nil, wire.KindSync, &wire.Sync{Family: f.name, Root: f.root, Round: b.round}))
		}
	}
	limit := min(syncTimeout+time.Duration(f.tree().Depth)*tickEvery, maxSyncTimeout)
	answers := map[*edge]uint64{}
	b.waiters = slices.DeleteFunc(b.waiters, func(w waiter) bool {
		if w.from != nil && (!tick || w.from.sentFilters.outdated) {
			return false
		}
		silent := slices.IndexFunc(f.edges, func(e *edge) bool { return w.needs(e) && e.rounds.answered < w.round })
		if silent >= 0 && now.Sub(w.began) < limit {
			return false
		}
		if silent >= 0 && w.from == nil {
			n.setup.Log.Warn("a side of the mesh is slow to send its subscriptions, and may miss events", "family", f.name, "name", f.edges[silent].link.Credential().Name())
		}
		for _, e := range f.edges {
			if w.needs(e) && e.rounds.answered < w.round {
				e.rounds.abandoned = e.rounds.asked
			}
		}
		answers[w.from] = max(answers[w.from], w.token)
		return true
	})
	if number, ok := answers[nil]; ok {
		n.cleared = append(n.cleared, ticket{f.key(), number})
	}
	for _, e := range f.edges {
		if round, ok := answers[e]; ok {
			e.link.port.Control(wire.AppendMessage(nil, wire.KindSynced, &wire.Sync{Family: f.name, Root: f.root, Round: round}))
		}
	}
}

// needs is false for a sync from off the tree, which could otherwise go round a cycle.
func (w *waiter) needs(e *edge) bool {
	return e.onTree && e != w.from && (w.from == nil || w.from.onTree)
}
