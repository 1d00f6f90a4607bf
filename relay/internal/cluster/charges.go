package cluster

import (
	"time"

	"github.com/weir-relay/weir/relay/internal/admission"
)

// chargeEvery is how long charges gather before the other processes hear of them.
const chargeEvery = 25 * time.Millisecond

// A charge is what a client of this process has spent. As every process charges all of it, into
// debt if need be, a budget holds across the cluster.
type charge struct {
	by            admission.Payer
	events, bytes int
}

// Spend notes a charge. It is on every packet's path, and takes no lock.
func (p *Process) Spend(by admission.Payer, events, bytes int) {
	if p.sender != nil {
		p.sender.charges.Push(charge{by, events, bytes})
	}
}

func (s *sender) sendCharges() {
	sums := map[admission.Payer]charge{}
	for _, c := range s.charges.Drain(nil) {
		sums[c.by] = charge{c.by, sums[c.by].events + c.events, sums[c.by].bytes + c.bytes}
	}
	for by, sum := range sums {
		s.send(&message{Spent: &spent{by.Publisher.String(), by.Addr, by.Type, sum.events, sum.bytes}}, nil)
	}
}
