package accounts

import (
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// ReceiveReply returns what a reply owes. It draws on the budgets that an event of its request's
// type would, but not on the credit, which is for publishing.
func (c *Conn) ReceiveReply(now time.Time, cred *identity.Credential, rules *policies.Rules) Payment {
	return Payment{conn: c, typeBudget: c.typeBudget(now, cred, rules), rateType: rules.RateType}
}

// CheckReply refuses a reply that cannot be paid for at once. It spends nothing.
func (p *Payment) CheckReply(now time.Time, bytes int) *wire.Refusal {
	wait, slowest := p.conn.budget.Wait(now, 1, bytes)
	if ofType, _ := p.typeBudget.Wait(now, 1, 1); wait == 0 && ofType == 0 {
		return nil
	}
	return p.overBudget(now, wait, slowest)
}
