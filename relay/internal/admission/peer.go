package admission

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
)

// An Outlet carries out a gate's decisions for one connection. Only Hold may
// block, and none of the methods may call back into the gate.
type Outlet interface {
	// Hold waits while a packet takes its turn at a shared budget.
	Hold(time.Duration)
	// Ack and Result answer the client.
	Ack(wire.Ack)
	Result(wire.Result)
	// Forward passes on a burst's admitted events.
	Forward(*Burst)
	// Route and Unroute start and end a claim. An advertisement is routed again at each renewal.
	Route(*Claim)
	Unroute(*Claim)

	// Room refuses while no events can be taken, or none of a retained type.
	Room(retained bool) *wire.Refusal
	// RetainedElsewhere says whether another relay retains a type, or why that is not known yet.
	RetainedElsewhere(eventType string) (bool, *wire.Refusal)
	// Spent is told of each charge to the publisher's budgets.
	Spent(by Payer, events, bytes int)
}

// A Burst is a packet of events on its way through the gate. It can be reused.
type Burst struct {
	pla.Packet
	Resume bool // see wire.FlagResume

	Publisher *identity.Credential // the one that the packet names
	Log       string               // the retained type that it falls under, if any

	// Admitted are the events that passed, and Positions their places in Leaves.
	Admitted  []event.Event
	Positions []int
}

// ParseAdmitted makes b a packet of events that have been admitted before, and reports whether its publisher has signed it.
func (b *Burst) ParseAdmitted(packet []byte, publisher *identity.Credential, key *pla.PublicKey) bool {
	if b.Parse(packet) != nil || b.Kind != pla.KindEvents || b.Credential != publisher.Hash() || b.Verify(key) != nil {
		return false
	}
	b.Publisher, b.Admitted, b.Positions = publisher, b.Admitted[:0], b.Positions[:0]
	for i, leaf := range b.Leaves {
		if e, err := event.Decode(leaf.Data); err == nil {
			b.Admitted, b.Positions = append(b.Admitted, e), append(b.Positions, i)
		}
	}
	return true
}

// bytes is the size of the events from leaf i up to leaf end.
func (b *Burst) bytes(i, end int) (n int) {
	for ; i < end; i++ {
		n += len(b.Leaves[i].Data)
	}
	return n
}

// A Peer is one connection. Except where a method says otherwise, one goroutine
// at a time may use it.
type Peer struct {
	gate    *Gate
	addr    netip.Addr
	network *network
	out     Outlet

	// Set by Identify.
	cred     atomic.Pointer[identity.Credential]
	former   atomic.Pointer[[]*identity.Credential] // renewed on this connection, newest first
	ingress  identity.ID
	party    *party
	sponsors []*account

	key       *pla.PublicKey // kept only for a publisher, since it is large
	purse     purse
	grant     typeGrant
	claims    peerClaims
	standing  standing
	wasListed atomic.Bool
	allowed   atomic.Bool // by an entry that exempts it from listings and the ladder
}

// A typeGrant remembers the grant for the type last published.
type typeGrant struct {
	eventType string
	scope     identity.Scope
	granted   bool
}

// Credential returns the peer's credential, or nil before it is identified.
func (p *Peer) Credential() *identity.Credential { return p.cred.Load() }

// Renew replaces the peer's credential with one for the same key and grants. Packets
// on their way may still name the last few. It may run beside the peer's goroutine.
func (p *Peer) Renew(now time.Time, cred *identity.Credential) {
	former := []*identity.Credential{p.Credential()}
	if older := p.former.Load(); older != nil {
		former = append(former, (*older)[:min(len(*older), 7)]...)
	}
	p.former.Store(&former)
	p.cred.Store(cred)
	r := p.gate.roster
	r.mu.Lock()
	defer r.mu.Unlock()
	p.party.adopt(now, p.gate.Policy(), cred)
}

func (p *Peer) named(hash [32]byte) *identity.Credential {
	if current := p.Credential(); current.Hash() == hash {
		return current
	}
	if former := p.former.Load(); former != nil {
		for _, cred := range *former {
			if cred.Hash() == hash {
				return cred
			}
		}
	}
	return nil
}

// Addr returns the peer's address.
func (p *Peer) Addr() netip.Addr { return p.addr }

// Close releases what the connection held.
func (p *Peer) Close(now time.Time) {
	if p.party != nil {
		p.dropClaims()
		if p.purse.publishing {
			p.party.publishers.Add(-1)
		}
	}
	r := p.gate.roster
	r.mu.Lock()
	defer r.mu.Unlock()
	r.connections--
	p.network.connections--
	for _, a := range p.sponsors {
		a.connections--
	}
	if p.party != nil {
		p.party.connections--
		p.party.left = now
	}
}

// ChargeWork charges the identity for work that admitted nothing, and returns how
// long to leave the connection unread. Refusing is cheap, but not free.
func (p *Peer) ChargeWork(now time.Time, work time.Duration) time.Duration {
	return ratelimit.Budget{&p.party.effort}.Charge(now, int(work.Microseconds()), 0)
}

// Reserve sets aside room for a frame, unless the identity's other connections are
// already in the middle of [maxReading] bytes.
func (p *Peer) Reserve(size int) bool {
	if p.party.reading.Add(int64(size)) > maxReading {
		p.Unreserve(size)
		return false
	}
	return true
}

// Unreserve gives the room back.
func (p *Peer) Unreserve(size int) { p.party.reading.Add(-int64(size)) }

// Report passes on a refusal of the connection or of a frame. It is safe for
// concurrent use once the peer is identified.
func (p *Peer) Report(r *wire.Refusal) { p.note(policies.Enforce, r, "", 0) }

func (p *Peer) note(mode policies.Mode, r *wire.Refusal, eventType string, events int) {
	p.gate.setup.Reporter.Report(Report{Refusal: r, Observed: mode == policies.Observe, Addr: p.addr, Credential: p.Credential(), Type: eventType, Events: events})
}

// refuse reports r, if any, and returns it.
func (p *Peer) refuse(r *wire.Refusal) *wire.Refusal { return p.judge(policies.Enforce, r, "", 0) }

// judge reports r, if any, and returns it if the gate's mode makes it binding.
func (p *Peer) judge(mode policies.Mode, r *wire.Refusal, eventType string, events int) *wire.Refusal {
	if r == nil || mode == policies.Off {
		return nil
	}
	if p.note(mode, r, eventType, events); mode == policies.Observe {
		return nil
	}
	return r
}

func (p *Peer) verify(now time.Time, packet *pla.Packet) *wire.Refusal {
	if p.gate.setup.Recorded {
		return nil
	}
	key, err := p.key, error(nil)
	if key == nil {
		key, err = pla.NewPublicKey(p.Credential().Key())
	}
	if err == nil {
		err = p.gate.signatures.verify(now, packet, key)
	}
	if p.purse.publishing {
		p.key = key
	}
	if err != nil {
		return wire.RefusePacket(err)
	}
	return nil
}

func (p *Peer) grantFor(eventType string) *typeGrant {
	if p.grant.eventType != eventType {
		scope, granted := p.Credential().PublishScope(eventType)
		p.grant = typeGrant{eventType, scope, granted}
	}
	return &p.grant
}

// Clone returns an admitted burst that outlasts the reuse of b, and that several goroutines may
// read. It shares the bytes that b was parsed from.
func (b *Burst) Clone() Burst {
	clone := *b
	clone.Packet, clone.Admitted, clone.Positions = b.Packet.Clone(), slices.Clone(b.Admitted), slices.Clone(b.Positions)
	return clone
}
