package mqtt

import (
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
}

// A snapshot is one route's retained messages on their way, as a [durable.Sink].
type snapshot struct {
	*client
	route     *route
	began     time.Time
	overtaken map[string]bool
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

// queueRetained comes before SUBACK, so that it sees all that follows that.
func (c *client) queueRetained(routes []*route) {
	c.mu.Lock()
	defer c.mu.Unlock()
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
	if c.retained.sending || c.stopped || len(c.retained.due) == 0 {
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
	if done != nil && done.route.snapshot == done {
		done.route.snapshot = nil
	}
	if len(q.due) == 0 || c.stopped {
		q.due, q.sending = nil, false
		return nil
	}
	next := q.due[0].snapshot
	q.due = q.due[1:]
	return next
}

func (s *snapshot) Deliver(_ wire.Position, publisher *identity.Credential, packet []byte, mark wire.Mark) {
	b, from, messages := s.readStored(publisher, packet, mark)
	if _, isMQTT := b.Stream.MQTT(); isMQTT && b.Ingress == s.ingress && b.Time.After(s.began) {
		return // it comes as news
	}
	from.isValue = false
	s.mu.Lock()
	defer s.mu.Unlock()
	var o outgoing
	for i := range messages {
		if m := &messages[i]; s.route.snapshot == s && !s.overtaken[m.Topic] && topic.Match(s.route.filter, m.Topic) {
			o.start(m, &from)
			o.add(s.route, &from)
			o.Retain = true
			if o.wanted {
				s.send(&o)
			}
		}
	}
	s.flush()
}

func (s *snapshot) Gap(cause *wire.Refusal, events int) { s.tellGap(s.route.filter, events, cause) }

func (*snapshot) Pass(wire.Position) {}
func (*snapshot) CaughtUp()          {}
func (*snapshot) Ended()             {}
