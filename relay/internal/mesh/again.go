package mesh

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/internal/wire"
)

const (
	// againChanges is what a request for all notices counts for against a link's budget.
	againChanges = 10_000
	// Ours keep well within the default budget, past which our events would wait too.
	againEvery, againBurst = 5 * time.Second, 4
)

// again is our wish that a neighbour send its notices anew.
type again struct {
	due  bool
	pace *rate.Limiter
}

func (l *Link) askToRepeat(now time.Time) {
	if l.again.due && l.again.pace.AllowN(now, 1) {
		l.again.due = false
		l.port.Control(wire.AppendFrame(nil, wire.KindAgain))
	}
}

func (l *Link) sendAgain() {
	n := l.node
	n.mu.Lock()
	defer n.mu.Unlock()
	n.brief(l)
	for _, f := range n.families {
		if s := f.sideOf(l); s != nil {
			s.telling.repeat()
		}
	}
	n.wake()
}
