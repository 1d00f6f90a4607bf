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

// addCharges needs s.mu.
func (s *sender) addCharges() {
	charges := s.charges.Drain(nil)
	if len(charges) == 0 {
		return
	}
	sums := map[admission.Payer]charge{}
	for _, c := range charges {
		sum := sums[c.by]
		sums[c.by] = charge{c.by, sum.events + c.events, sum.bytes + c.bytes}
	}
	for _, t := range s.currentTargets() {
		for by, sum := range sums {
			s.makeRoom(t.route)
			record := spent{t.numberOf(by.Publisher), uint64(sum.events), uint64(sum.bytes), by.Type, by.Addr}
			t.records = record.append(t.records)
		}
	}
}

func (r *receiver) charge(now time.Time, s spent, chain string) {
	if cred := r.setup.Authority.Verify(chain); cred != nil {
		r.setup.Gate.Charge(now, admission.Payer{Publisher: cred, Addr: s.addr, Type: s.eventType}, int(s.events), int(s.bytes))
	}
}
