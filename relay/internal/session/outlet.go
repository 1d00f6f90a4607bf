package session

import (
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// These methods make a session an admission.Outlet and a route.Subscriber.

func (s *session) Hold(d time.Duration) { s.Pause(d) }

func (s *session) Ack(a wire.Ack) {
	s.tap.Publish(s.reader.arrived, s.reader.burst, a.Next, nil)
	frame := a.Append(s.reader.answer[:0])
	plain := len(a.Refused) == 0 && a.Stop == nil
	switch b := s.reader.burst; {
	case b.Log != "" && a.Next > b.First || s.durable.acks.Load() > 0: // acks keep their order
		s.ackWhenStored(b, frame)
	case plain && s.reader.unhurried:
		s.out.ControlSoon(frame)
	default:
		s.out.Control(frame)
	}
	if len(a.Refused) == 0 {
		s.reader.answer = frame
	}
}

func (s *session) Result(r wire.Result) {
	if r.Refusal != nil {
		s.tap.Ended(r.Subject)
	} else if s.durable.follows(r.Subject) {
		r.Stamp = s.server.Journal.Stamp(time.Now())
	}
	s.out.Control(wire.AppendMessage(nil, wire.KindResult, &r))
}

func (s *session) Forward(b *admission.Burst) {
	v, cred := s.server, b.Publisher
	if cred != s.reader.noted || b.Time.After(s.reader.noteDue) {
		s.reader.noted, s.reader.noteDue = cred, b.Time.Add(10*time.Second)
		v.Routes.NotePublisher(cred)
	}
	v.Deliver(b, s.reader.frame)
	s.source.Publish(b, s.reader.frame)
	s.clusterSource.Publish(b)
}

func (s *session) Route(c *admission.Claim) {
	if c.Options.Stored {
		s.durable.add(s, c)
		return
	}
	s.source.Route(c)
	s.clusterSource.Route(c)
	if c.Kind == pla.KindSubscription {
		s.server.Routes.Add(c, s)
	}
}

func (s *session) Unroute(c *admission.Claim) {
	if c.Options.Stored {
		s.durable.remove(c)
		return
	}
	s.source.Unroute(c)
	s.clusterSource.Unroute(c)
	if c.Kind == pla.KindSubscription {
		s.server.Routes.Remove(c)
		s.out.Forget(c.Subject)
	}
}

func (s *session) Gap(subject pla.StreamID, cause *wire.Refusal) {
	if !s.out.Congested() {
		s.out.Control(wire.AppendMessage(nil, wire.KindGap, &wire.Gap{Subject: subject, Cause: *cause}))
	}
}

var errOverflow = wire.Defer(wire.SlowConsumer, 0, "the subscriber's queue is full, so it loses events until it has read half of it")

func (s *session) Drops(subject pla.StreamID, events int) bool {
	drops := s.out.Overflowing(subject, events)
	if drops {
		s.reportLoss(events)
	}
	return drops
}

func (s *session) Deliver(d *outbox.Delivery) {
	if !s.out.Deliver(d) {
		s.reportLoss(d.Events)
	}
}

func (s *session) reportLoss(events int) {
	s.server.Monitor.Report(admission.Report{Refusal: errOverflow, Addr: s.peer.Addr(), Credential: s.peer.Credential(), Events: events})
}
