package admission

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit/accounts"
)

// maxReading bounds the bytes of large frames that one identity's connections read at once.
const maxReading = 16 << 20

// An Outlet carries out a gate's decisions for one connection. Only Hold may
// block, and none of the methods may call back into the gate.
type Outlet interface {
	// Hold waits for a shared budget.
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
	// KeyedElsewhere is the same for its current values.
	KeyedElsewhere(eventType string) (bool, *wire.Refusal)
	// Spent is told of each charge to the publisher's budgets.
	Spent(by Payer, events, bytes int)
}

// A Peer is one connection. Except where a method says otherwise, one goroutine
// at a time may use it.
type Peer struct {
	sender
	account *accounts.Conn
	out     Outlet

	// Set by Identify.
	former   atomic.Pointer[[]*identity.Credential] // renewed on this connection, newest first
	ingress  identity.ID
	identity *identityState

	// publishing is held while a packet is decided and forwarded, so that a review cuts no claim meanwhile.
	publishing sync.Mutex
	claims     peerClaims

	key       *pla.PublicKey // kept only for a publisher, since it is large
	grant     typeGrant
	penalty   knownPenalty
	groups    []string // what it shares with other identities, once floodwatch has asked
	adviseDue time.Time
	wasListed atomic.Bool
	allowed   atomic.Bool // by an entry that exempts it from listings and the ladder
}

// A typeGrant remembers the grant for the type last published.
type typeGrant struct {
	eventType string
	scope     identity.Scope
	granted   bool
}

// Renew replaces the peer's credential with one for the same key and grants. Packets
// on their way may still name the last few. It may run beside the peer's goroutine.
func (p *Peer) Renew(now time.Time, cred *identity.Credential) {
	former := []*identity.Credential{p.Credential()}
	if older := p.former.Load(); older != nil {
		former = append(former, (*older)[:min(len(*older), 7)]...)
	}
	p.former.Store(&former)
	p.cred.Store(cred)
	p.gate.accounts.Renew(now, p.account, cred)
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

// Close releases what the connection held.
func (p *Peer) Close(now time.Time) {
	if p.identity != nil {
		p.dropClaims()
	}
	p.gate.accounts.Close(now, p.account)
}

// Credit returns the first credit of an identified peer.
func (p *Peer) Credit(now time.Time) wire.Credit {
	return p.account.Credit(now, p.gate.Policy().RateLimit.Mode)
}

// ChargeWork charges the identity for work that admitted nothing, and returns how
// long to leave the connection unread. Refusing is cheap, but not free.
func (p *Peer) ChargeWork(now time.Time, work time.Duration) time.Duration {
	return p.account.ChargeWork(now, work)
}

// Reserve sets aside room for a frame, unless the identity's other connections are
// already in the middle of [maxReading] bytes.
func (p *Peer) Reserve(size int) bool {
	if p.identity.reading.Add(int64(size)) > maxReading {
		p.Unreserve(size)
		return false
	}
	return true
}

// Unreserve gives the room back.
func (p *Peer) Unreserve(size int) { p.identity.reading.Add(-int64(size)) }

// Report passes on a refusal of the connection or of a frame. It is safe for
// concurrent use once the peer is identified.
func (p *Peer) Report(r *wire.Refusal) { p.report(policies.Enforce, r, "", 0) }

// refuse reports r, if any, and returns it.
func (p *Peer) refuse(r *wire.Refusal) *wire.Refusal { return p.judge(policies.Enforce, r, "", 0) }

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
	if packet.Kind.HasEvents() || packet.Kind == pla.KindReply {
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
