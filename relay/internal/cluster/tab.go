package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/weir-relay/weir/relay/internal/admission"
)

// settleEvery is how long spending gathers before the other processes hear of it.
const settleEvery = 25 * time.Millisecond

// A tab is what this process's clients have spent and the others have yet to charge. As every
// process charges all of it, into debt if need be, a budget holds across the site.
type tab struct {
	due chan struct{}

	mu   sync.Mutex
	open map[admission.Payer]amount
}

type amount struct{ events, bytes int }

// Spend notes a charge. It is quick enough for the packet path.
func (s *Site) Spend(by admission.Payer, events, bytes int) {
	if s.post == nil {
		return
	}
	t := &s.tab
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open == nil {
		t.open = map[admission.Payer]amount{}
		t.due <- struct{}{}
	}
	t.open[by] = amount{t.open[by].events + events, t.open[by].bytes + bytes}
}

func (s *Site) settle(ctx context.Context) {
	t := &s.tab
	for ; ; time.Sleep(settleEvery) {
		select {
		case <-ctx.Done():
			return
		case <-t.due:
		}
		t.mu.Lock()
		open := t.open
		t.open = nil
		t.mu.Unlock()
		for by, sum := range open {
			s.post.send(&message{Spent: &spent{by.Publisher.String(), by.Addr, by.Type, sum.events, sum.bytes}}, nil)
		}
	}
}
