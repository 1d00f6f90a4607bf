package session

import (
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
)

// These methods, with those of its broker.Client, make a session an admission.Outlet.

func (s *session) Hold(d time.Duration) { s.Pause(d) }

func (s *session) Ack(a wire.Ack) {
	s.tap.Publish(s.reader.arrived, s.reader.burst, a.Next, nil)
	s.requests.Open(s.reader.arrived, s.reader.burst)
	s.Acknowledge(s.reader.burst, a)
}

func (s *session) Result(r wire.Result) {
	if r.Refusal != nil {
		s.tap.Ended(r.Subject)
	} else if s.stored.follows(r.Subject) {
		r.Stamp, r.CatchingUp = s.relay.Durable.Stamp(time.Now()), true
	}
	s.Out.Control(wire.AppendMessage(nil, wire.KindResult, &r))
}

func (s *session) Forward(b *admission.Burst) { s.Publish(b, s.reader.frame) }

func (s *session) Route(c *admission.Claim) {
	if c.Options.Stored {
		s.stored.add(s, c)
	} else {
		s.startProbe(c, true)
		s.Client.Route(c)
	}
}

func (s *session) Unroute(c *admission.Claim) {
	defer s.stopProbe(c.Subject) // once no fetch can start one
	if c.Options.Stored {
		s.stored.remove(c)
		return
	}
	s.Client.Unroute(c)
	s.Out.Forget(c.Subject)
}

// These make it a broker.Connection.

func (s *session) Credential() *identity.Credential { return s.peer.Credential() }

func (s *session) SendAck(a wire.Ack, mayWait bool) {
	var room [64]byte
	if frame := a.Append(room[:0]); mayWait && s.reader.unhurried {
		s.Out.ControlSoon(frame)
	} else {
		s.Out.Control(frame)
	}
}

func (s *session) Deliver(m *broker.Match) bool {
	if m.Burst.Mark.Released() && !s.readsMarks {
		return true // the client would call the events stale, and has had their gap
	}
	if s.Out.Overflowing(m.Subscription.Subject, m.Events) {
		return false
	}
	d := m.Signed()
	if !s.readsMarks {
		d.Mark = 0
		if m.Any(mayMisread) {
			s.Out.Gap(d.Subject, errMisread)
		}
	}
	return s.Out.Deliver(&d)
}

func (s *session) Withhold(subject pla.StreamID, mark wire.Mark, events int) {
	s.Out.Withhold(subject, mark, events)
}

func (s *session) Gap(subject pla.StreamID, cause *wire.Refusal) { s.Out.Gap(subject, cause) }

func (s *session) ReportLoss(cause *wire.Refusal, events int) {
	s.relay.Monitor.Report(admission.Report{Refusal: cause, Addr: s.peer.Addr(), Credential: s.peer.Credential(), Events: events})
}

func (s *session) RetainedElsewhere(eventType string) (bool, *wire.Refusal) {
	return s.relay.Durable.RetainedElsewhere(eventType)
}

func (s *session) KeyedElsewhere(eventType string) (bool, *wire.Refusal) {
	return s.relay.Durable.KeyedElsewhere(eventType)
}
