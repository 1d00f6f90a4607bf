package mqtt

import (
	"strings"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/mqtt/packet"
)

const (
	// receiveMaximum is how many QoS 1 and 2 messages a version 5 client may have in flight.
	receiveMaximum = 1024
	// maxAliases bounds the topic aliases of each direction.
	maxAliases = 64
)

// reader is the state of the goroutine that reads a client.
type reader struct {
	in      *packet.Reader
	aliases map[uint16]string
	slow    *time.Timer // ends a packet that has begun and does not arrive
	// behindSince is when the reading first had to wait, since the last PINGRESP.
	behindSince time.Time
}

var errSlowPacket = &packet.Fault{
	Code:    v5.DisconnectMalformedPacket,
	Refusal: wire.Refuse(wire.Malformed, "a packet began and did not arrive in time; send each at once, or have the operator raise connections.keepalive"),
}

// readUntilIdle returns nil when the client may be about to say nothing for long.
func (c *client) readUntilIdle() error {
	for began := time.Now(); ; {
		h, err := c.awaitPacket()
		if err == nil {
			err = c.readPacket(h)
		}
		if err != nil || c.in.Buffered() == 0 && (h.Type == v5.SUBSCRIBE || time.Since(began) > time.Second) {
			return err
		}
	}
}

func (c *client) awaitPacket() (packet.Header, error) {
	for c.Out.Congested() || c.savesLag() {
		if !c.Pause(10 * time.Millisecond) {
			break
		}
	}
	if err := c.AwaitFrame(); err != nil {
		return packet.Header{}, err
	}
	return c.in.Header()
}

func (c *client) readPacket(h packet.Header) error {
	if h.Type == v5.PUBLISH || h.Type == v5.SUBSCRIBE || h.Type == v5.UNSUBSCRIBE {
		return c.readRequest(h)
	}
	p, err := c.readBody(h)
	expected := false
	switch p := p.(type) {
	case *v5.Puback:
		if h.Type == v5.PUBREL {
			expected = c.release(p.PacketID)
		} else {
			expected = c.acknowledged(h.Type, p)
		}
	case *v5.Pingreq:
		c.pong()
	case *v5.Disconnect:
		return c.disconnect(p)
	}
	if err == nil && !expected {
		c.pauseFor(c.peer.ChargeWork(time.Now(), requestWork))
	}
	return err
}

func (c *client) pong() {
	c.behindSince = time.Time{}
	c.Out.Control(packet.Pong)
}

func (c *client) pauseFor(d time.Duration) {
	if d > 0 {
		c.Pause(d)
	}
}

func (c *client) readBody(h packet.Header) (v5.Packet, error) {
	if c.in.Buffered() >= h.Size {
		return c.in.Body(h)
	}
	if err := c.AwaitFrame(); err != nil { // the wait for room was not the client's
		return nil, err
	}
	if c.slow == nil {
		c.slow = time.AfterFunc(time.Hour, func() { c.peer.Report(errSlowPacket.Refusal); c.End(errSlowPacket) })
	}
	c.slow.Reset(c.server.silence())
	defer c.slow.Stop()
	return c.in.Body(h)
}

// silence is how long a packet may take to arrive, and a write to leave.
func (s *Server) silence() time.Duration {
	return wire.SilentPeriods * time.Duration(s.Gate.Policy().Connections.Keepalive)
}

func (c *client) readRequest(h packet.Header) error {
	size := h.Size + requestOverhead
	if !c.reserve(size) {
		return c.Cause()
	}
	var room [2]request
	p, err := c.readBody(h)
	requests := append(room[:0], request{change: p})
	if publish, ok := p.(*v5.Publish); ok {
		requests, err = c.readPublish(room[:0], publish)
	}
	if err != nil {
		c.unreserve(size)
		return err
	}
	if encoded := cap(requests[0].event); encoded > size { // nested members repeat their paths
		c.unreserve(size)
		size = encoded
		if !c.reserve(size) {
			return c.Cause()
		}
	}
	c.enqueue(size, requests...)
	return nil
}

// resolveTopic gives a message the topic that its alias stands for.
func (c *client) resolveTopic(p *v5.Publish) error {
	alias := p.Properties.TopicAlias
	switch {
	case alias == nil:
	case *alias == 0 || *alias > maxAliases:
		return packet.Faultf(v5.DisconnectTopicAliasInvalid, "the topic alias %d is not from 1 to %d", *alias, maxAliases)
	case len(p.Topic) > topic.MaxName:
		return &packet.Fault{Code: v5.DisconnectTopicNameInvalid, Refusal: wire.Refuse(wire.TooLarge, "a topic has more than %d bytes; shorten it", topic.MaxName)}
	case p.Topic == "":
		p.Topic = c.aliases[*alias]
	case c.aliases == nil:
		c.aliases = map[uint16]string{*alias: p.Topic}
	default:
		c.aliases[*alias] = p.Topic
	}
	if p.Topic == "" {
		return packet.Faultf(v5.DisconnectProtocolError, "PUBLISH has neither a topic nor a known alias")
	}
	if strings.ContainsAny(p.Topic, "+#") {
		return packet.Faultf(v5.DisconnectTopicNameInvalid, "the topic %.60q of a PUBLISH has a wildcard", p.Topic)
	}
	return nil
}

// countInFlight applies flow control, and reports whether a QoS 2 message is one that the client is sending again.
func (c *client) countInFlight(p *v5.Publish) (repeat bool, _ error) {
	if p.QoS == 0 || p.QoS == 1 && !c.dialect.Five {
		return false, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case p.QoS == 1:
		c.unacknowledged++
	case c.unreleased == nil:
		c.unreleased = map[uint16]bool{p.PacketID: true}
	default:
		repeat, c.unreleased[p.PacketID] = c.unreleased[p.PacketID], true
	}
	if c.dialect.Five && c.unacknowledged+len(c.unreleased) > receiveMaximum {
		return false, packet.Faultf(v5.DisconnectReceiveMaximumExceeded, "more than %d messages are in flight", receiveMaximum)
	}
	return repeat, nil
}

// readPublish appends the requests for a PUBLISH.
func (c *client) readPublish(dst []request, p *v5.Publish) ([]request, error) {
	if c.token != nil {
		return nil, errTokenPublishes
	}
	repeat, err := c.countInFlight(p)
	if err == nil {
		err = c.resolveTopic(p)
	}
	if err != nil {
		return nil, err
	}
	if repeat || isBridgeState(p.Topic) {
		return append(dst, request{how: pla.MQTT{QoS: p.QoS}, id: p.PacketID, repeat: repeat}), nil
	}
	m := packet.MessageOf(p.Topic, p.Payload, p.Properties)
	dst = c.server.requestsFor(dst, &m, p.QoS, p.Retain)
	for i := range dst {
		dst[i].id = p.PacketID
	}
	return dst, nil
}

// disconnect returns the cause with which the connection ends.
func (c *client) disconnect(p *v5.Disconnect) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if expiry := p.Properties.SessionExpiryInterval; expiry != nil {
		if c.expiry == 0 && *expiry != 0 {
			return packet.Faultf(v5.DisconnectProtocolError, "DISCONNECT gives an expiry to a session that had none")
		}
		c.expiry = c.server.limitExpiry(*expiry)
	}
	if p.ReasonCode == v5.DisconnectNormalDisconnection {
		c.will = nil
	}
	return errDisconnected
}
