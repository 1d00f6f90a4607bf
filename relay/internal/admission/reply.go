package admission

import (
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// Reply judges the sender of a reply and charges its budgets. It then calls send with the credential that
// the packet names, to judge the right to answer that request. It returns what to tell the client.
func (p *Peer) Reply(now time.Time, packet *pla.Packet, send func(*identity.Credential) *wire.Refusal) (ignore, reject *wire.Refusal) {
	refuse := func(r *wire.Refusal) *wire.Refusal { return p.judge(policies.Enforce, r, packet.Type, 1) }
	_, data, ok := wire.ReadReply(packet)
	if !ok {
		return nil, p.refuse(wire.Unexpected(wire.KindSendReply))
	}
	named, r := p.checkSender(&packet.Header)
	if r != nil {
		return nil, refuse(r)
	}
	if r := p.checkTime(now, &packet.Header, named); r != nil {
		return refuse(r), nil
	}
	if r := p.out.Room(false); r != nil {
		return refuse(r), nil
	}
	rules := p.gate.Policy().For(packet.Type)
	payment := p.account.ReceiveReply(now, named, &rules)
	overBudget := payment.CheckReply(now, len(data))
	if r := p.judge(rules.RateMode, overBudget, packet.Type, 1); r != nil {
		return r, nil
	}
	if r := p.verify(now, packet); r != nil {
		return nil, refuse(r)
	}
	if overBudget == nil && rules.RateMode != policies.Off {
		payment.Charge(now, 1, len(data))
		p.out.Spent(Payer{named, p.addr, packet.Type}, 1, len(data))
	}
	return refuse(send(named)), nil
}

// ChargeReply charges the link for a part of a reply as for an event, and reports false if that is to be dropped.
func (n *Neighbour) ChargeReply(now time.Time, eventType string, bytes int) bool {
	wait := n.budgets.events.Take(now, 1, bytes)
	return wait == 0 || !n.judgeUnder(n.gate.Policy().RateLimit.Mode, errLinkReplies, topology.RootTag{}, eventType, 0)
}

var errLinkReplies = wire.Defer(wire.Rate, 0, "the link is over its budget, so replies were dropped; raise mesh.budget at the receiving relay")
