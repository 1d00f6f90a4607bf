package session

import (
	"github.com/weir-relay/weir/internal/hint"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
)

// maxProbes is how many of a connection's subscriptions are considered for a hint.
const maxProbes = 8

// startProbe has the client told if a subscription matches nothing for want of an attribute's type.
// It returns nil if there is to be no hint.
func (s *session) startProbe(c *admission.Claim, live bool) *hint.Survey {
	if s.probesLeft == 0 || c.Kind != pla.KindSubscription {
		return nil
	}
	s.probesLeft--
	survey := hint.New(c.Filter, true, func(text string) {
		s.Out.Control(wire.AppendMessage(nil, wire.KindHint, &wire.Hint{Subject: c.Subject, Message: text}))
	})
	if survey.Over() {
		return nil
	}
	s.probes.Store(c.Subject, s.relay.Subscriptions.Probe(s, c, survey, live))
	return survey
}

func (s *session) stopProbe(subject pla.StreamID) {
	if p := s.probe(subject); p != nil {
		p.Stop()
		s.probes.Delete(subject)
	}
}

// probe returns nil if the subscription has none.
func (s *session) probe(subject pla.StreamID) *broker.Probe {
	found, _ := s.probes.Load(subject)
	p, _ := found.(*broker.Probe)
	return p
}
