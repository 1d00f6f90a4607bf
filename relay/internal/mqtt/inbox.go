package mqtt

import (
	"errors"
	"strings"
	"sync"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// maxInbox is how many bytes of a client's requests may wait. Past it, the client is not read.
	maxInbox        = 1 << 20
	requestOverhead = 160
	// parseWork is what each byte of a message is taken to cost, if it is refused before the gate.
	parseWork = 10 * time.Nanosecond
)

// A request is a message to publish, or a change of subscriptions. They are served in order.
type request struct {
	eventType string
	event     []byte // nil if it is answered without the gate
	kind      pla.Kind
	how       pla.MQTT // without its Session
	id        uint16
	silent    bool // the next request has the answer for both
	repeat    bool // it has the id of an earlier QoS 2 message on this connection
	size      int  // that is reserved for it

	// refusal may also say that it is held. code replaces the refusal's usual one.
	refusal *wire.Refusal
	code    byte

	change v5.Packet
}

// joins reports whether r can share a packet with another message.
func (r *request) joins(first *request) bool {
	return r.event != nil && r.kind == first.kind && r.how == first.how && r.eventType == first.eventType
}

// refused is false of a message that is held.
func (r *request) refused() bool { return r.refusal != nil && r.refusal.Reason != wire.Held }

// requestsFor appends what it takes to publish a message.
func (s *Server) requestsFor(dst []request, m *topic.Message, qos byte, retain bool) []request {
	r := request{kind: pla.KindEvents, how: pla.MQTT{QoS: qos, Retain: retain, Clear: retain && len(m.Payload) == 0}}
	if err := topic.CheckName(m.Topic); err != nil {
		r.code, r.refusal = v5.PubackTopicNameInvalid, wire.Refuse(wire.Invalid, "%v", err)
		return append(dst, r)
	}
	r.eventType = topic.TypeOf(m.Topic)
	var schema *event.Schema
	template := s.Gate.Policy().For(r.eventType).Topic
	if template != nil {
		schema = s.Gate.Declared(r.eventType)
	}
	encoded, err := m.AppendEvent(make([]byte, 0, len(m.Payload)+len(m.Topic)+16), template, schema)
	switch {
	case errors.Is(err, event.ErrTooLarge):
		r.refusal = wire.Refuse(wire.TooLarge, "%v", err)
	case err != nil:
		r.refusal = wire.Refuse(wire.Schema, "%v", err)
	default:
		r.event = encoded
	}
	if r.how.Clear && r.event != nil { // its topic loses its value, and then subscribers get the empty message
		deletion := r
		deletion.kind, deletion.silent = pla.KindDeletion, true
		deletion.event, _ = (&topic.Message{Topic: m.Topic}).AppendEvent(nil, template, schema) // a part of what has just passed
		dst = append(dst, deletion)
	}
	return append(dst, r)
}

// isBridgeState reports whether a topic is the one on which a Mosquitto bridge says that it is up or down.
// That is news for the relay itself, and a bridge that is refused it only connects again.
func isBridgeState(name string) bool {
	return strings.HasPrefix(name, "$SYS/broker/connection/") && strings.HasSuffix(name, "/state")
}

// An inbox has the requests that wait for a client's device.
type inbox struct {
	worker sync.WaitGroup
	room   chan struct{}

	mu      sync.Mutex
	queue   []request
	size    int
	working bool
}

// reserve waits until there is room for a request, and reports false if the connection ends first.
// Meanwhile the client's pings go unread, so it is answered unasked.
func (c *client) reserve(size int) bool {
	for !c.hasRoom(size) {
		if c.behindSince.IsZero() {
			c.behindSince = time.Now()
		} else if c.keepalive > 0 && time.Since(c.behindSince) > c.keepalive/2 {
			c.pong()
		}
		select {
		case <-c.inbox.room:
		case <-time.After(50 * time.Millisecond):
		case <-c.Done():
			return false
		}
	}
	return true
}

func (c *client) hasRoom(size int) bool {
	in := &c.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.size >= maxInbox || !c.peer.Reserve(size) {
		return false
	}
	in.size += size
	return true
}

func (c *client) unreserve(size int) {
	c.peer.Unreserve(size)
	c.inbox.mu.Lock()
	c.inbox.size -= size
	c.inbox.mu.Unlock()
	async.Wake(c.inbox.room)
}

// enqueue takes requests for which size bytes are reserved.
func (c *client) enqueue(size int, requests ...request) {
	in := &c.inbox
	requests[len(requests)-1].size = size
	in.mu.Lock()
	defer in.mu.Unlock()
	in.queue = append(in.queue, requests...)
	if !in.working {
		in.working = true
		in.worker.Go(c.work)
	}
}

// take returns all that waits, in exchange for memory to reuse. After nil the worker must end.
func (in *inbox) take(used []request) (queue []request) {
	clear(used)
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.queue) == 0 {
		in.queue, in.working = nil, false
		return nil
	}
	queue, in.queue = in.queue, used[:0]
	return queue
}

func (c *client) work() {
	for all := c.inbox.take(nil); all != nil; all = c.inbox.take(all) {
		for queue := all; len(queue) > 0; {
			done, size := c.serveFirst(queue), 0
			for i := range queue[:done] {
				size += queue[i].size
			}
			c.unreserve(size)
			queue = queue[done:]
		}
	}
}

// serveFirst returns how many requests it has served or dropped.
func (c *client) serveFirst(queue []request) int {
	first := &queue[0]
	if why := c.failure.Load(); why != nil {
		c.drop(queue, why)
		return len(queue)
	}
	for c.Out.Congested() || c.Congested() {
		if !async.Sleep(c.patience, 10*time.Millisecond) {
			break
		}
	}
	switch change := first.change.(type) {
	case *v5.Subscribe:
		c.subscribe(change)
		return 1
	case *v5.Unsubscribe:
		c.unsubscribe(change)
		return 1
	}
	queue = c.untilRepeat(queue)
	if c.failure.Load() != nil { // it is not known what is a repeat
		return 0
	}
	if len(queue) == 0 || first.event == nil {
		if first.refusal != nil {
			c.report(first.refusal, first.eventType, 1)
		}
		c.answer([]request{*first})
		c.chargeWork(time.Duration(first.size) * parseWork)
		return 1
	}
	decided, failure := c.publish(queue)
	if failure != nil {
		c.fail(failure)
	}
	return decided
}

// drop tells the operator of the messages that the client will not send again.
func (c *client) drop(queue []request, why *wire.Refusal) {
	lost := 0
	for i := range queue {
		if r := &queue[i]; r.event != nil && r.how.QoS == 0 && !r.silent {
			lost++
		}
	}
	if lost > 0 {
		c.report(why, queue[0].eventType, lost)
	}
}
