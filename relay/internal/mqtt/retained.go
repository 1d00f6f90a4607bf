package mqtt

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/durable"
)

// maxOvertaken bounds the topics that are remembered to have had news while their retained messages were due.
const maxOvertaken = 4096

// A retainedQueue has the routes whose retained messages are due. It belongs to the client's lock.
type retainedQueue struct {
	due     []*route
	sending bool
	paused  bool // until SUBACK
	// again has the ids of an earlier connection's flights, by their keys.
	again map[uint64][]uint16
	// recorded says that the session's record has called some of them due.
	recorded bool
}

// A snapshot is one route's retained messages on their way, as a [durable.Sink].
type snapshot struct {
	*client
	route     *route
	began     time.Time
	overtaken map[string]bool
	resumed   bool // an earlier connection has asked for it
	onlyAgain bool // that one has sent them all, so only those in flight are wanted
}

// overtake keeps a retained message from following a later one on its topic. s may be nil.
func (s *snapshot) overtake(name string) {
	if s == nil || len(s.overtaken) >= maxOvertaken {
		return
	}
	if s.overtaken == nil {
		s.overtaken = map[string]bool{}
	}
	s.overtaken[strings.Clone(name)] = true
}

func (q *retainedQueue) cancel(r *route) {
	q.due, r.snapshot = slices.DeleteFunc(q.due, func(due *route) bool { return due == r }), nil
}

// queueRetained comes before SUBACK, so that it sees all that follows that, and before the session is saved.
func (c *client) queueRetained(routes []*route) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retained.paused = true
	for _, r := range routes {
		if r.snapshot != nil {
			c.retained.cancel(r)
		}
		r.snapshot = &snapshot{client: c, route: r, began: time.Now()}
		c.retained.due = append(c.retained.due, r)
	}
}

// sendRetained does so on another goroutine, since it waits for the client.
func (c *client) sendRetained() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.retained.sending || c.stopped {
		return
	}
	if len(c.retained.due) == 0 {
		c.endRetained()
		return
	}
	c.retained.sending = true
	c.running.Go(func() {
		share, release := c.server.Subscriptions.Share(c.Credential().ID())
		defer release()
		for s := c.nextSnapshot(nil); s != nil; s = c.nextSnapshot(s) {
			if err := c.server.Durable.Retained(c.patience, durable.Request{Subscriber: c.Credential(), Claim: s.route.claim, Share: share, Sink: s}); err != nil {
				c.server.Log.Error("cannot read retained messages", "error", err)
				s.Gap(durable.ErrUnreadable, 0)
			}
		}
	})
}

// nextSnapshot returns nil if the goroutine must end.
func (c *client) nextSnapshot(done *snapshot) *snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	q := &c.retained
	if c.stopped || c.patience.Err() != nil { // done may have been cut short, and so stays due
		return nil
	}
	if done != nil && done.route.snapshot == done {
		done.route.snapshot = nil
	}
	if q.paused {
		q.sending = false
		return nil
	}
	if len(q.due) == 0 {
		c.endRetained()
		return nil
	}
	next := q.due[0].snapshot
	q.due = q.due[1:]
	return next
}

// endRetained gives up the earlier flights whose messages have been replaced or cleared. It needs c.mu.
func (c *client) endRetained() {
	for key, ids := range c.retained.again {
		for _, id := range ids {
			if f := c.flights[id]; f != nil && f.retained == key && !f.open {
				c.abandon(id)
			}
		}
	}
	if c.retained.recorded {
		c.saveWithin(saveDelay)
	}
	c.retained = retainedQueue{}
}

func (s *snapshot) Deliver(_ wire.Position, publisher *identity.Credential, packet []byte, mark wire.Mark) {
	b, from, messages := s.readStored(publisher, packet, mark)
	from.isValue = false
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, isMQTT := b.Stream.MQTT(); isMQTT && b.Ingress == s.ingress && s.isNews(&from) {
		return
	}
	var o outgoing
	for i := range messages {
		if m := &messages[i]; s.route.snapshot == s && !s.overtaken[m.Topic] && topic.Match(s.route.filter, m.Topic) {
			o.start(m, &from)
			o.add(s.route, &from)
			o.Retain = true
			if o.wanted {
				s.deliver(&o)
			}
		}
	}
	s.flush()
}

// isNews reports whether messages that this relay has signed come live or from the logs instead.
func (s *snapshot) isNews(from *source) bool {
	sub := s.route.sub
	return from.signed.After(s.began) || s.resumed && min(from.qos, sub.QoS) > 0 && from.signed.UnixNano() > sub.Since
}

// deliver sends a message that was in flight under the id that it had.
func (s *snapshot) deliver(o *outgoing) {
	if s.persistent {
		sum := sha256.Sum256([]byte(s.route.filter + "\x00" + o.Topic))
		o.retained = binary.BigEndian.Uint64(sum[:]) | 1
	}
	if ids := s.retained.again[o.retained]; len(ids) > 0 {
		s.retained.again[o.retained] = ids[1:]
		earlier := s.flights[ids[0]]
		if earlier == nil || earlier.retained != o.retained { // the client has answered meanwhile
			return
		}
		o.ID, o.QoS, o.Dup = ids[0], earlier.qos, true
	}
	if o.Dup || !s.onlyAgain {
		s.send(o)
	}
}

func (s *snapshot) Gap(cause *wire.Refusal, events int) { s.tellGap(s.route.filter, events, cause) }

func (*snapshot) Pass(wire.Position) {}
func (*snapshot) CaughtUp()          {}
func (*snapshot) Ended()             {}
