package journal

import (
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

// An entryFilter verifies stored packets, and cuts them down to the events that someone may and wants to have.
type entryFilter struct {
	setup     *Setup
	eventType string
	wanted    func(event.Event, *filter.Signer) bool

	packet    pla.Packet
	positions []int
	chain     string
	cred      *identity.Credential
	key       *pla.PublicKey
}

// reset is for each batch, since trust may have changed.
func (s *entryFilter) reset(j *Journal, eventType string, wanted func(event.Event, *filter.Signer) bool) {
	s.setup, s.eventType, s.wanted, s.chain, s.key = &j.setup, eventType, wanted, "", nil
}

// apply returns a packet with an entry's wanted events from a leaf's index on, or nil if there are none.
func (s *entryFilter) apply(e entry, from int) (packet []byte, sound bool) {
	p := &s.packet
	if s.chain != e.chain {
		s.chain, s.cred, s.key = e.chain, s.setup.Authority.Verify(e.chain), nil
		if s.cred != nil {
			s.key, _ = pla.NewPublicKey(s.cred.Key()) // a credential's key is a sound one
		}
	}
	if p.Parse(e.packet) != nil || s.key == nil || p.Kind != pla.KindEvents || p.Credential != s.cred.Hash() || s.cred.ValidAt(p.Time) != nil || p.Verify(s.key) != nil {
		return nil, false
	}
	scope, granted := s.cred.PublishScope(p.Type)
	if !granted || !event.Includes(s.eventType, p.Type) || s.setup.Authority.Trust().Revoked(s.cred) {
		return nil, true
	}
	s.positions = s.positions[:0]
	by := s.cred.Signer()
	for i, leaf := range p.Leaves {
		if e, err := event.Decode(leaf.Data); err == nil && leaf.Index >= from && s.wanted(e, by) && scope.Allows(e, by) {
			s.positions = append(s.positions, i)
		}
	}
	switch len(s.positions) {
	case 0:
		return nil, true
	case len(p.Leaves):
		return e.packet, true
	default:
		return p.AppendSubset(nil, s.positions), true
	}
}
