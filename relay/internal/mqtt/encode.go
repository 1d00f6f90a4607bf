package mqtt

import (
	"bytes"
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// batchSize is how many bytes of packets are queued together, but for the last packet.
const batchSize = 32 << 10

var (
	batches = sync.Pool{New: func() any { return new([]byte) }}

	errTooLargeForClient = wire.Refuse(wire.TooLarge, "a message was left out, since it is larger than the client's maximum packet size; raise that")
)

// An encoder gathers a client's PUBLISH packets for its outbox. It belongs to the client's lock, and has none when that is free.
type encoder struct {
	batch    *[]byte
	subject  pla.StreamID
	messages int
	reliable bool // some have QoS 1 or 2
	held     bool // they wait for a save
	lost     bool // an earlier batch had no room

	aliasRoom int
	aliasOf   map[string]uint16
}

// write adds a message to the batch, unless it has expired or is too large. It needs c.mu.
func (c *client) write(o *outgoing) {
	if m := o.job.member; m != nil && m.left { // another member has it
		return
	} else if m != nil {
		defer c.written(o)
	}
	if o.Dup && (c.flights[o.ID] == nil || c.flights[o.ID].released) { // the client has answered meanwhile
		return
	}
	if p := o.Properties; p != nil && p.Expiry != nil {
		age := max(0, time.Since(o.signed))
		if age > time.Duration(*p.Expiry)*time.Second && !o.Dup {
			return
		}
		o.Age = uint32(age / time.Second)
	}
	held := c.persistent && (o.QoS == 2 || o.QoS == 1 && (c.unsentSize > 0 || c.flushing || c.held))
	if held != c.held || c.batch != nil && len(*c.batch) >= batchSize {
		c.lost = !c.flush()
	}
	if c.batch == nil {
		c.batch = batches.Get().(*[]byte)
	}
	c.held, c.subject = held, o.subject
	if o.QoS > 0 && !o.Dup {
		o.ID = c.freeID()
	}
	if !c.encode(o) {
		c.abandon(o.ID)
		c.Out.Gap(o.subject, errTooLargeForClient)
		return
	}
	c.messages++
	if o.QoS > 0 {
		c.reliable = true
		c.launch(o)
	}
}

// encode reports false if the message is too large.
func (c *client) encode(o *outgoing) (fits bool) {
	name := o.Topic
	if c.aliasRoom > 0 && !c.held { // what is held may be overtaken
		o.Alias = c.aliasOf[name]
		if o.Alias != 0 {
			o.Topic = ""
		} else if len(c.aliasOf) < c.aliasRoom {
			o.Alias = uint16(len(c.aliasOf) + 1)
		}
	}
	gap := c.gaps.untold.Load()
	if gap != nil {
		o.Gap = string(*gap)
	}
	*c.batch, fits = c.dialect.AppendPublish(*c.batch, &o.Publish)
	if !fits { // it may without these
		o.Topic, o.Alias, o.Gap = name, 0, ""
		*c.batch, fits = c.dialect.AppendPublish(*c.batch, &o.Publish)
		return fits
	}
	if gap != nil {
		c.gaps.untold.CompareAndSwap(gap, nil)
	}
	if o.Alias != 0 && o.Topic != "" {
		if c.aliasOf == nil {
			c.aliasOf = map[string]uint16{}
		}
		c.aliasOf[strings.Clone(name)] = o.Alias
	}
	return true
}

// flush queues the batch, and reports false if that or one since the last flush had no room. It needs c.mu.
func (c *client) flush() (queued bool) {
	e := c.encoder
	c.encoder = encoder{aliasRoom: e.aliasRoom, aliasOf: e.aliasOf}
	if e.batch == nil {
		return !e.lost
	}
	defer batches.Put(e.batch)
	packets := *e.batch
	*e.batch = packets[:0]
	if len(packets) == 0 {
		return !e.lost
	}
	if e.held {
		c.holdUntilSaved(bytes.Clone(packets))
		return !e.lost
	}
	buffer := outbox.BufferOf(packets)
	defer buffer.Release()
	if c.Out.Deliver(&outbox.Delivery{Subject: e.subject, Packet: buffer.B, Buffer: buffer, Events: e.messages}) {
		return !e.lost
	}
	c.aliasOf = nil // the client may never have been told them
	if e.reliable {
		c.overflow()
	}
	return false
}
