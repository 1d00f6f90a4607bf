package mqtt

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/mqtt/packet"
)

// This file keeps the QoS 1 and 2 messages that a client has yet to acknowledge, and those that wait behind them.

const (
	// maxWindow is how many may be in flight, and maxStoredWindow how many if the session's record lists them.
	maxWindow, maxStoredWindow = 1024, 256
	outgoingOverhead           = 320
)

var errSlow = wire.Defer(wire.SlowConsumer, 0, "the client has taken its QoS 1 or 2 messages too slowly, and its queue at the relay is full; "+
	"read faster, or keep a session, for which they wait on disk")

// An outgoing is a message on its way to the client.
type outgoing struct {
	packet.Publish
	subject pla.StreamID
	wanted  bool
	signed  time.Time
	origin
	job      job
	unjudged *admission.Claim // it must wait while the gate judges this
	size     int64            // charged while it waits
}

// An origin is the place in the logs from which a message can be sent again, if it has a feed.
type origin struct {
	feed *feed
	at   wire.Position
	// retained is the key of a retained message that a stored session gets for subscribing, and otherwise 0.
	retained uint64
}

// A flight is a message that the client has yet to acknowledge.
type flight struct {
	origin
	job      job
	number   uint64 // rises with each that is sent
	qos      byte
	released bool // only its PUBCOMP is due
	open     bool // it has been sent on this connection
}

// A window belongs to the client's lock.
type window struct {
	size, open int
	flights    map[uint16]*flight
	launched   uint64
	lastID     uint16
	waiting    []*outgoing
	waitingFor int64 // their bytes
	judging    bool
	room       async.Broadcast

	encoder
}

// send writes a message, or keeps a copy until there is room. The caller flushes. It needs c.mu.
func (c *client) send(o *outgoing) {
	switch {
	case c.stopped:
	case o.QoS == 0 || len(c.waiting) == 0 && c.maySend(o):
		c.write(o)
	default:
		c.wait(o)
	}
}

// maySend starts the judgement that a message has to wait for. It needs c.mu.
func (c *client) maySend(o *outgoing) bool {
	if c.open >= c.window.size || c.judging {
		return false
	}
	if claim := o.unjudged; claim != nil && claim.MustWait(0, 0) {
		c.judging = true
		c.running.Go(func() {
			claim.AwaitJudgement(c.patience)
			c.mu.Lock()
			defer c.mu.Unlock()
			c.judging = false
			c.sendWaiting()
		})
	}
	return !c.judging
}

func (c *client) wait(o *outgoing) {
	kept := *o
	kept.Message, kept.Subscriptions = cloneMessage(&o.Message), slices.Clone(o.Subscriptions)
	kept.size = int64(outgoingOverhead + sizeOf(&o.Message))
	if o.feed == nil && len(c.waiting) > 0 && !c.server.Quota.Allows(c.waitingFor+kept.size) {
		c.overflow()
		return
	}
	c.waiting, c.waitingFor = append(c.waiting, &kept), c.waitingFor+kept.size
	c.server.Quota.Charge(kept.size)
}

// overflow ends the connection, so that even a client of version 3.1.1 knows that it has missed messages. It needs c.mu.
func (c *client) overflow() {
	c.stopped = true
	c.End(errSlow)
}

func sizeOf(m *topic.Message) int {
	size := len(m.Topic) + len(m.Payload)
	if p := m.Properties; p != nil {
		size += len(p.ContentType) + len(p.ResponseTopic) + len(p.Correlation)
		for _, user := range p.User {
			size += 32 + len(user.Name) + len(user.Value)
		}
	}
	return size
}

// cloneMessage returns one that outlasts the packet that m was read from.
func cloneMessage(m *topic.Message) topic.Message {
	clone := topic.Message{Topic: strings.Clone(m.Topic), Payload: bytes.Clone(m.Payload)}
	if p := m.Properties; p != nil {
		clone.Properties = &topic.Properties{
			UTF8: p.UTF8, Expiry: p.Expiry, ContentType: strings.Clone(p.ContentType), ResponseTopic: strings.Clone(p.ResponseTopic), Correlation: bytes.Clone(p.Correlation),
		}
		for _, user := range p.User {
			clone.Properties.User = append(clone.Properties.User, topic.Property{Name: strings.Clone(user.Name), Value: strings.Clone(user.Value)})
		}
	}
	return clone
}

// sendWaiting needs c.mu.
func (c *client) sendWaiting() {
	for len(c.waiting) > 0 && !c.stopped && c.maySend(c.waiting[0]) {
		o := c.waiting[0]
		c.waiting[0], c.waiting = nil, c.waiting[1:]
		c.waitingFor -= o.size
		c.server.Quota.Charge(-o.size)
		if o.unjudged == nil || !o.unjudged.Cut() {
			c.write(o)
		}
	}
	c.flush()
	if len(c.waiting) == 0 {
		c.waiting = nil
		c.room.Notify()
	}
}

// freeID needs c.mu.
func (c *client) freeID() uint16 {
	c.lastID++
	for c.lastID == 0 || c.flights[c.lastID] != nil {
		c.lastID++
	}
	return c.lastID
}

// addFlight needs c.mu.
func (c *client) addFlight(id uint16, f flight) {
	if c.flights == nil {
		c.flights = map[uint16]*flight{}
	}
	c.launched++
	f.number, c.flights[id] = c.launched, &f
}

// flightIDs returns them in the order of sending, which PUBRELs must keep. It needs c.mu.
func (c *client) flightIDs() []uint16 {
	return slices.SortedFunc(maps.Keys(c.flights), func(a, b uint16) int { return cmp.Compare(c.flights[a].number, c.flights[b].number) })
}

// launch notes a message that has been written. It needs c.mu.
func (c *client) launch(o *outgoing) {
	c.addFlight(o.ID, flight{origin: o.origin, job: o.job, qos: o.QoS, open: true})
	c.open++
	if o.feed != nil || o.retained != 0 {
		c.saveWithin(saveDelay)
	}
}

// acknowledged takes a PUBACK, PUBREC or PUBCOMP, and reports whether it was due.
func (c *client) acknowledged(kind byte, ack *v5.Puback) (expected bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.flights[ack.PacketID]
	switch {
	case f == nil && kind == v5.PUBREC:
		c.Out.Control(c.dialect.AppendAck(nil, v5.PUBREL, ack.PacketID, packetIDNotFound, nil))
		return false
	case f == nil, (f.qos == 1) != (kind == v5.PUBACK), f.qos == 2 && f.released != (kind == v5.PUBCOMP):
		return false
	case kind == v5.PUBREC && ack.ReasonCode < v5.PubrecUnspecifiedError:
		f.job.finish()
		c.releaseFlight(ack.PacketID, f)
		return true
	}
	f.job.finish()
	delete(c.flights, ack.PacketID)
	if f.open {
		c.open--
	}
	if c.persistent {
		c.noteSettled()
	}
	c.sendWaiting()
	return true
}

// releaseFlight sends PUBREL, after which the message is never sent again. It needs c.mu.
func (c *client) releaseFlight(id uint16, f *flight) {
	f.released = true
	c.sendOnceSaved(c.dialect.AppendAck(nil, v5.PUBREL, id, 0, nil))
}

// abandon gives up a flight whose message cannot be sent again. The client may still hold a QoS 2 id. It needs c.mu.
func (c *client) abandon(id uint16) {
	if f := c.flights[id]; f != nil && f.qos == 1 {
		delete(c.flights, id)
	} else if f != nil && !f.released {
		c.releaseFlight(id, f)
	}
}

// Ready reports whether the client has room for more stored messages.
func (c *client) Ready() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.mayQueue() && c.Out.HasRoom()
}

func (c *client) mayQueue() bool {
	return len(c.waiting) == 0 && c.unsentSize < maxUnsent && !c.stopped
}

// Await returns once it is [client.Ready], or false when ctx ends.
func (c *client) Await(ctx context.Context) bool {
	for room := c.room.Next(); ctx.Err() == nil && !c.Ready(); room = c.room.Next() {
		var retry <-chan time.Time
		if !c.Out.HasRoom() {
			retry = time.After(2 * time.Millisecond)
		} else if c.Ready() {
			break
		}
		select {
		case <-ctx.Done():
		case <-room:
		case <-retry:
		}
	}
	return ctx.Err() == nil
}

// startSending follows the welcome.
func (c *client) startSending() {
	c.mu.Lock()
	for _, id := range c.flightIDs() {
		if c.flights[id].released {
			c.Out.Control(c.dialect.AppendAck(nil, v5.PUBREL, id, 0, nil))
		}
	}
	for _, d := range c.dropped {
		c.tellGap(d.filter, 0, wire.Refuse(d.why.Reason, "the session has lost this subscription: %s", d.why.Message))
		c.saveWithin(saveDelay)
	}
	if !c.awaySince.IsZero() {
		c.tellMissedLive(c.awaySince)
	}
	c.dropped, c.awaySince = nil, time.Time{}
	for _, r := range c.retained.due {
		r.snapshot.began = time.Now() // nothing came live before the welcome
	}
	c.startShared()
	c.mu.Unlock()
	c.reviewFeeds()
	c.sendRetained()
}

// stopSending returns once nothing more is sent or saved. The window stays as it is, for the session's record.
func (c *client) stopSending() {
	c.mu.Lock()
	c.stopped = true
	if c.timer != nil {
		c.timer.Stop()
	}
	c.server.Quota.Charge(-c.waitingFor)
	c.mu.Unlock()
	c.giveUp()
	c.running.Wait()
}
