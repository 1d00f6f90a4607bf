package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/weir-relay/weir/relay/internal/admission"
)

// chargeEvery is how long charges gather before the other processes hear of them.
const chargeEvery = 25 * time.Millisecond

// pendingCharges are what this process's clients have spent and the others have yet to charge. As
// every process charges all of it, into debt if need be, a budget holds across the cluster.
type pendingCharges struct {
	due chan struct{}

	mu      sync.Mutex
	byPayer map[admission.Payer]amount
}

type amount struct{ events, bytes int }

// Spend notes a charge. It is quick enough for the packet path.
func (p *Process) Spend(by admission.Payer, events, bytes int) {
	if p.sender == nil {
		return
	}
	c := &p.charges
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byPayer == nil {
		c.byPayer = map[admission.Payer]amount{}
		c.due <- struct{}{}
	}
	c.byPayer[by] = amount{c.byPayer[by].events + events, c.byPayer[by].bytes + bytes}
}

func (p *Process) sendCharges(ctx context.Context) {
	c := &p.charges
	for ; ; time.Sleep(chargeEvery) {
		select {
		case <-ctx.Done():
			return
		case <-c.due:
		}
		c.mu.Lock()
		pending := c.byPayer
		c.byPayer = nil
		c.mu.Unlock()
		for by, sum := range pending {
			p.sender.send(&message{Spent: &spent{by.Publisher.String(), by.Addr, by.Type, sum.events, sum.bytes}}, nil)
		}
	}
}
