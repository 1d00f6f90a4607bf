package admission

import (
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// A grant on a type or on a bound attribute keeps a publisher from other topics only through
// these checks, so they have no mode.

func (c *packetCheck) checkTopic(e event.Event) *wire.Refusal {
	if err := topic.Check(c.burst.Type, e, c.rules.Topic); err != nil {
		return wire.Refuse(wire.Schema, "%v", err)
	}
	return nil
}

// judgeTopics blames no neighbour, whose policy may bind other levels, and whose logs may be older than $topic.
func (n *Neighbour) judgeTopics(b *Burst, t *topic.Template) {
	check := func(e event.Event) error { return topic.Check(b.Type, e, t) }
	n.judgeEvents(policies.Enforce, b, check, wire.Schema, "has a topic that this relay does not allow it")
}
