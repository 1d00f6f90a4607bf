package durable

import (
	"context"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/journal"
)

// An entryFilter verifies stored packets, and cuts them down to the events that someone may and wants to have.
type entryFilter struct {
	service      *Service
	eventType    string
	wanted       func(event.Event, *filter.Signer) bool
	cost, search int // of wanted, as [broker.Costly] takes them
	// share pays for costly matching. Without one, a packet that is costly to match is kept whole.
	share *broker.Share

	packet    pla.Packet
	positions []int
	chain     string
	cred      *identity.Credential
	key       *pla.PublicKey
}

// forgetSigner is for each batch, since trust may have changed.
func (s *entryFilter) forgetSigner() { s.chain, s.key = "", nil }

// verify reports whether an entry is sound, and leaves it in s.packet.
func (s *entryFilter) verify(e journal.Entry) bool {
	p := &s.packet
	if s.chain != e.Chain {
		s.chain, s.cred, s.key = e.Chain, s.service.setup.Authority.Verify(e.Chain), nil
		if s.cred != nil {
			s.key, _ = pla.NewPublicKey(s.cred.Key()) // a credential's key is a sound one
		}
	}
	return p.Parse(e.Packet) == nil && s.key != nil && p.Kind == pla.KindEvents && p.Credential == s.cred.Hash() && s.cred.ValidAt(p.Time) == nil && p.Verify(s.key) == nil
}

// apply returns a packet with an entry's wanted events from a leaf's index on, or nil if there are none.
// Given a share, it leaves their places in s.positions. A credential counts as of the signed time.
// Its results mean nothing once ctx has ended.
func (s *entryFilter) apply(ctx context.Context, e journal.Entry, from int) (packet []byte, sound bool) {
	s.service.withReadSlot(ctx, func() { sound = s.verify(e) })
	if !sound {
		return nil, false
	}
	p := &s.packet
	scope, granted := s.cred.PublishScope(p.Type)
	if !granted || !event.Includes(s.eventType, p.Type) || s.service.setup.Authority.Trust().Revoked(s.cred) {
		return nil, true
	}
	s.positions = s.positions[:0]
	by := s.cred.Signer()
	match := func(i int) {
		leaf := p.Leaves[i]
		if e, err := event.Decode(leaf.Data); err == nil && leaf.Index >= from && s.wanted(e, by) && scope.Allows(e, by) {
			s.positions = append(s.positions, i)
		}
	}
	switch {
	case !broker.Costly(s.cost, s.search, p):
		s.service.withReadSlot(ctx, func() {
			for i := range p.Leaves {
				match(i)
			}
		})
	case s.share != nil:
		s.share.Each(ctx, len(p.Leaves), match)
	default:
		return e.Packet, true
	}
	switch len(s.positions) {
	case 0:
		return nil, true
	case len(p.Leaves):
		return e.Packet, true
	default:
		return p.AppendSubset(nil, s.positions), true
	}
}
