package mqtt

import (
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/mqtt/packet"
)

// MQTT has no packet for a gap, or for the refusal of a QoS 0 message. So a client can subscribe to
// these topics, on which it hears only about itself.
const gapsTopic, refusalsTopic = "$weir/gaps", "$weir/refusals"

func isNotices(filter string) bool { return strings.HasPrefix(filter, "$weir/") }

// gaps is read by the outbox, which may not take the client's lock.
type gaps struct {
	wanted, refusalsWanted atomic.Bool
	untold                 atomic.Pointer[wire.Reason] // for the next message to carry
}

// A notice is the payload of a message on one of those topics.
type notice struct {
	Filter  string      `json:"filter,omitempty"`
	Type    string      `json:"type,omitempty"`
	Events  int         `json:"events,omitzero"`
	Reason  wire.Reason `json:"reason"`
	Message string      `json:"message"`
}

type droppedSubscription struct {
	filter string
	why    *wire.Refusal
}

// review follows a change of the subscription with some filter.
func (g *gaps) review(all map[string]*subscription, changed string) {
	if !isNotices(changed) {
		return
	}
	var gaps, refusals bool
	for filter := range all {
		gaps, refusals = gaps || topic.Match(filter, gapsTopic), refusals || topic.Match(filter, refusalsTopic)
	}
	g.wanted.Store(gaps)
	g.refusalsWanted.Store(refusals)
}

func (c *client) encodeNotice(name string, n *notice) []byte {
	payload, _ := json.Marshal(n, jsontext.AllowInvalidUTF8(true)) // cannot fail
	encoded, _ := c.dialect.AppendPublish(nil, &packet.Publish{Message: topic.Message{Topic: name, Payload: payload}})
	return encoded
}

// noteGap returns the packet that tells of a gap, or nil if the client has not asked for one.
func (c *client) noteGap(filter string, events int, cause *wire.Refusal) []byte {
	c.gaps.untold.Store(new(cause.Reason))
	if !c.gaps.wanted.Load() || !c.welcomed.Load() {
		return nil
	}
	return c.encodeNotice(gapsTopic, &notice{Filter: filter, Events: events, Reason: cause.Reason, Message: cause.Message})
}

// tellGap is for a gap that does not come by the outbox.
func (c *client) tellGap(filter string, events int, cause *wire.Refusal) {
	if encoded := c.noteGap(filter, events, cause); encoded != nil && !c.Out.Offer(encoded) {
		c.Out.Gap(pla.StreamID{}, cause)
	}
}

func (c *client) tellRefused(r *request) {
	if c.gaps.refusalsWanted.Load() {
		c.Out.Offer(c.encodeNotice(refusalsTopic, &notice{Type: r.eventType, Reason: r.refusal.Reason, Message: r.refusal.Message}))
	}
}

// output is a client as its outbox sees it. What it is given to deliver are whole packets.
type output struct{ *client }

func (c output) Write(b []byte) (int, error) {
	if err := c.AwaitWrite(); err != nil || len(b) == 0 {
		return 0, err
	}
	return c.stream.Write(b)
}

func (output) AppendDelivery(dst []byte, _ wire.Mark, _ pla.StreamID, packets []byte) []byte {
	return append(dst, packets...)
}

func (output) Credential(*identity.Credential) []byte { return nil }

func (c output) Gap(gap *wire.Gap) []byte {
	var filter string
	if r := c.route(gap.Subject); r != nil {
		filter = r.filter
	}
	return c.noteGap(filter, gap.Events, &gap.Cause)
}
