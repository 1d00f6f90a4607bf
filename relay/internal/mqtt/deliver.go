package mqtt

import (
	"time"

	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
)

// This file decides which subscriptions a message is for, and what the client is told of it.

// maxMerged bounds the memory of events that several subscriptions share. Past it, one may be sent twice, as MQTT allows.
const maxMerged = 4096

type eventID struct {
	stream pla.StreamID
	seq    uint64
}

// A source is what the messages of one packet share, as one client sees it.
type source struct {
	template *topic.Template
	qos      byte
	retain   bool // the publisher's flag
	isValue  bool // the messages replace current values
	own      bool // this very session has published them

	publisher, suspect string
	signed             time.Time
}

// sourceOf gives a native event the QoS that the relay can keep: 2 if its type is retained, and otherwise 0.
func (c *client) sourceOf(b *admission.Burst) source {
	how, isMQTT := b.Stream.MQTT()
	s := source{template: c.server.Gate.Policy().For(b.Type).Topic, qos: how.QoS, retain: how.Retain, suspect: b.Mark.Suspect(), signed: b.Time}
	s.isValue = how.Retain || c.server.Retention.KeyOf(b.Type).Type != ""
	if !isMQTT && c.server.Durable.Logged(b.Type) {
		s.qos = 2
	}
	if b.Publisher.ID() == c.Credential().ID() {
		s.own = isMQTT && how.Session == c.device.session
	} else {
		s.publisher = b.Publisher.Name()
	}
	return s
}

// start readies o for a message that is as yet for no subscription.
func (o *outgoing) start(m *topic.Message, from *source) {
	ids := o.Subscriptions[:0]
	*o = outgoing{signed: from.signed}
	o.Message, o.Subscriptions, o.Publisher, o.Suspect = *m, ids, from.publisher, from.suspect
}

// add makes a message one for a route whose topic it matches, unless the subscription's options leave it out.
func (o *outgoing) add(r *route, from *source) {
	if r.sub.NoLocal && from.own || r.claim.Cut() {
		return
	}
	o.subject, o.wanted = r.subject, true
	o.QoS = max(o.QoS, min(r.sub.QoS, from.qos))
	o.Retain = o.Retain || from.retain && r.sub.RetainAsPublished
	if r.sub.ID != 0 {
		o.Subscriptions = append(o.Subscriptions, r.sub.ID)
	}
	if from.isValue {
		r.snapshot.overtake(o.Topic)
	}
}

// Deliver sends live events. A stored session gets those of QoS 1 and 2 from the logs instead.
func (c *client) Deliver(m *broker.Match) bool {
	r, b := c.route(m.Subscription.Subject), m.Burst
	if r.member != nil {
		return r.member.deliverLive(m)
	}
	from := c.sourceOf(b)
	c.mu.Lock()
	defer c.mu.Unlock()
	if r == nil || !c.welcomed.Load() { // the gate ignores a withdrawal once the credential has expired
		return true
	}
	o := new(outgoing)
	for position, message := range m.Messages(from.template) {
		if !topic.Match(r.filter, message.Topic) { // the claim's filter may be wider
			continue
		}
		o.start(message, &from)
		if r.overlaps {
			c.merge(o, r.feed, &from, eventID{b.Stream, b.First + uint64(b.Leaves[position].Index)})
		} else {
			o.add(r, &from)
		}
		if o.wanted && (!c.persistent || o.QoS == 0) {
			c.send(o)
		}
	}
	return c.flush()
}

// merge has the first route that brings an event send it for all that match. It needs c.mu.
func (c *client) merge(o *outgoing, f *feed, from *source, id eventID) {
	if left := c.merged[id]; left > 1 {
		c.merged[id]--
		return
	} else if left == 1 {
		delete(c.merged, id)
		return
	}
	others := -1
	for _, r := range f.routes {
		if r.overlaps && topic.Match(r.filter, o.Topic) {
			o.add(r, from)
			others++
		}
	}
	if others <= 0 {
		return
	}
	if c.merged == nil || len(c.merged) >= maxMerged {
		c.merged = map[eventID]int{}
	}
	c.merged[id] = others
}

// These make a client a [broker.Subscriber], with Deliver and its device's Credential.

func (c *client) Withhold(subject pla.StreamID, mark wire.Mark, events int) {
	c.Out.Withhold(subject, mark, events)
}

func (c *client) Gap(subject pla.StreamID, cause *wire.Refusal) { c.Out.Gap(subject, cause) }

func (c *client) ReportLoss(cause *wire.Refusal, events int) { c.report(cause, "", events) }
