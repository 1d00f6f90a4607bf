package admission

import (
	"net/netip"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// Subject returns what the blacklists are to be asked about. It is safe for concurrent use.
func (p *Peer) Subject() blacklist.Subject { return lists.SubjectOf(p.addr, p.Credential()) }

// A Connector is [Gate.Connect] or [Gate.ConnectAdmin].
type Connector func(time.Time, netip.Addr, Outlet) (*Peer, *wire.Refusal)

// ConnectAdmin is [Gate.Connect] for a connection that uses the admin bypass. Neither
// a listing nor the haste of others at its address counts against it.
func (g *Gate) ConnectAdmin(now time.Time, addr netip.Addr, out Outlet) (*Peer, *wire.Refusal) {
	p := g.newPeer(addr, out)
	if r := p.refuse(p.countConnection(now)); r != nil {
		return nil, r
	}
	return p, nil
}

func (g *Gate) newPeer(addr netip.Addr, out Outlet) *Peer {
	return &Peer{sender: sender{gate: g, addr: addr.Unmap().WithZone("")}, out: out}
}

func (p *Peer) countConnection(now time.Time) (r *wire.Refusal) {
	p.account, r = p.gate.accounts.Connect(now, p.addr)
	return r
}

func (p *Peer) refuseListed(now time.Time, mode policies.Mode, v blacklist.Verdict) *wire.Refusal {
	// Under observation, the rechecks of one connection count as one refusal.
	if p.wasListed.Swap(true) && mode != policies.Enforce {
		return nil
	}
	r := p.judge(mode, wire.Refuse(wire.Listed, "%s", v.Reason), "", 0)
	if r != nil && v.ByAddress && p.account.Network().IsValid() {
		p.gate.accounts.NoteListed(now, p.addr)
	}
	return r
}
