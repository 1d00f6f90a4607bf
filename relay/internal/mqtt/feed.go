package mqtt

import (
	"context"
	"slices"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/durable"
	"github.com/weir-relay/weir/relay/internal/mqtt/sessions"
)

// A feed is a client's routes with one type and one selection, which differ only by topic. In a stored
// session it follows the logs for those with QoS 1 or 2. It belongs to the client's lock.
type feed struct {
	*client
	eventType string
	sessions.Selection
	routes  []*route
	changed bool // its routes have, since it began to follow

	// read is how far it has been given the logs, and is nil unless it follows them.
	read *wire.Cursor
	// sent is how far an earlier connection came. Of what lies before, only again is sent, under the same ids.
	sent  wire.Cursor
	again map[wire.Position]uint16
	stop  func() // returns once the logs are no longer read
}

// reviewFeeds has each feed follow the logs with its present routes.
func (c *client) reviewFeeds() {
	for _, f := range c.feeds {
		if !f.changed || !c.persistent {
			continue
		}
		f.pause()
		c.mu.Lock()
		f.follow()
		c.mu.Unlock()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.feeds = slices.DeleteFunc(c.feeds, func(f *feed) bool { return len(f.routes) == 0 })
}

// pause stops reading the logs until the next review.
func (f *feed) pause() {
	if f.stop != nil {
		f.stop()
	}
	f.changed, f.stop = true, nil
}

// succeed takes the place in the logs of a feed of the same type, unless f has one. It needs the client's lock.
func (f *feed) succeed(old *feed) {
	if f.read != nil || old.read == nil || f.eventType != old.eventType {
		return
	}
	f.read = new(cloneCursor(old.read))
	for _, p := range old.sent.Positions {
		f.read.Advance(p)
	}
}

// follow needs the client's lock.
func (f *feed) follow() {
	var (
		filters []*filter.Filter
		first   *route
	)
	for _, r := range f.routes {
		if r.sub.QoS == 0 {
			continue
		}
		filters = append(filters, r.claim.Filter)
		if first == nil || r.sub.Since < first.sub.Since {
			first = r
		}
	}
	f.changed = false
	if first == nil {
		for _, id := range f.again {
			f.abandon(id)
		}
		f.read, f.sent, f.again = nil, wire.Cursor{}, nil
		return
	}
	if f.read == nil {
		f.read = &wire.Cursor{Since: first.sub.Since}
	}
	// The gate has judged the routes' own claims, so this one need not be.
	claim := &admission.Claim{Kind: pla.KindSubscription, Type: f.eventType, Filter: filters[0], Scope: first.claim.Scope}
	claim.Options = admission.Options{Stored: true, MQTT: true, Spam: f.Spam}
	if len(filters) > 1 {
		claim.Filter = f.join(filters)
	}
	if !f.stopped {
		f.start(durable.Request{Subscriber: f.Credential(), Claim: claim, From: cloneCursor(f.read), Sink: f})
	}
}

// join returns a filter for all that some match. If that is too large, it leaves the topics to [feed.Deliver].
func (f *feed) join(filters []*filter.Filter) *filter.Filter {
	joined, err := filter.Combine(filters)
	if err != nil {
		joined, _ = filter.Parse(f.Content) // it has parsed before
	}
	return joined
}

func (f *feed) start(request durable.Request) {
	ctx, cancel := context.WithCancel(f.patience)
	done := make(chan struct{})
	f.stop = func() { cancel(); <-done }
	f.running.Go(func() {
		defer close(done)
		share, release := f.server.Subscriptions.Share(request.Subscriber.ID())
		defer release()
		request.Share = share
		if err := f.server.Durable.Follow(ctx, request); err != nil {
			f.server.Log.Error("cannot read stored events", "error", err)
			f.End(durable.ErrUnreadable)
		}
	})
}

func cloneCursor(c *wire.Cursor) wire.Cursor {
	return wire.Cursor{Since: c.Since, Positions: slices.Clone(c.Positions)}
}

// before reports whether a position is short of a cursor's in the same log.
func before(at wire.Position, c *wire.Cursor) bool {
	return slices.ContainsFunc(c.Positions, func(p wire.Position) bool { return p.Log == at.Log && at.Before(p) })
}

// rewind moves a cursor back to a position.
func rewind(c *wire.Cursor, to wire.Position) {
	if i := slices.IndexFunc(c.Positions, func(p wire.Position) bool { return p.Log == to.Log }); i >= 0 && to.Before(c.Positions[i]) {
		c.Positions[i] = to
	}
}

// readStored returns a packet from the logs, which has been verified, with its messages.
func (c *client) readStored(publisher *identity.Credential, packet []byte, mark wire.Mark) (*admission.Burst, source, []topic.Message) {
	b := &admission.Burst{Publisher: publisher}
	b.Mark = mark
	if b.Parse(packet) != nil {
		return b, source{}, nil
	}
	b.DecodeAll()
	from, messages := c.sourceOf(b), make([]topic.Message, len(b.Admitted))
	if _, isMQTT := b.Stream.MQTT(); !isMQTT {
		from.qos = 2 // it is stored, also if its type is no longer retained
	}
	var scratch []byte
	for i, e := range b.Admitted {
		messages[i], scratch = topic.Read(scratch, b.Type, e, from.template)
	}
	return b, from, messages
}

// These make a feed a [durable.Sink], with its client's Ready and Await.

func (f *feed) Deliver(at wire.Position, publisher *identity.Credential, packet []byte, mark wire.Mark) {
	b, from, messages := f.readStored(publisher, packet, mark)
	// Another relay's stamps are by its own clock, and it is better to send too much than too little.
	stamp := at.Stamp
	if b.Ingress != f.ingress {
		stamp += int64(pla.IngressTolerance)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	var o outgoing
	for i := range messages {
		if f.stopped {
			break
		}
		o.start(&messages[i], &from)
		o.origin = origin{feed: f, at: at}
		o.at.Event += uint32(b.Leaves[b.Positions[i]].Index)
		f.deliver(&o, &from, stamp)
		f.read.Advance(wire.Position{Log: at.Log, Stamp: at.Stamp, Event: o.at.Event + 1})
	}
	f.flush()
}

func (f *feed) deliver(o *outgoing, from *source, stamp int64) {
	id, repeats := f.again[o.at]
	delete(f.again, o.at)
	if !repeats && before(o.at, &f.sent) {
		return
	}
	for _, r := range f.routes {
		if stamp > r.sub.Since && topic.Match(r.filter, o.Topic) {
			o.add(r, from)
			if r.claim.MustWait(0, 0) { // its live events are counted, which are the same
				o.unjudged = r.claim
			}
		}
	}
	switch earlier := f.flights[id]; {
	case !repeats:
	case earlier == nil || !o.wanted:
		f.abandon(id)
		return
	default:
		o.ID, o.QoS, o.Dup = id, earlier.qos, true
	}
	if o.QoS > 0 { // the rest was sent live
		f.send(o)
	}
}

func (f *feed) Pass(at wire.Position) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopped || !f.read.Advance(at) {
		return
	}
	for position, id := range f.again {
		if position.Log == at.Log && position.Before(at) { // it is gone, or withheld
			delete(f.again, position)
			f.abandon(id)
		}
	}
	f.saveWithin(idleSaveDelay)
}

func (f *feed) Gap(cause *wire.Refusal, events int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.routes) == 1 {
		f.tellGap(f.routes[0].filter, events, cause)
	} else {
		f.tellGap("", events, cause)
	}
	f.saveWithin(saveDelay)
}

func (*feed) CaughtUp() {}
func (*feed) Ended()    {}
