package mqtt

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/durable"
	"github.com/weir-relay/weir/relay/internal/mqtt/sessions"
)

// A subscription ends with its connection, so its signed expiry is far off.
const subscriptionLife = 10 * 365 * 24 * time.Hour

// A route is a subscription's claim on one type. Only a filter that starts with a wildcard can have several.
type route struct {
	sub      *subscription
	filter   string
	subject  pla.StreamID
	feed     *feed
	claim    *admission.Claim
	overlaps bool      // another of its feed may match the same topic
	snapshot *snapshot // while retained messages are due
	member   *member   // if its subscription is shared
}

var errEverything = wire.Refuse(wire.BlackHole, "the filter # takes every message, which needs a wide grant; subscribe to the topics that you need, or ask the operator for --wide")

// typesOf returns the types whose events a topic filter can match, and that a credential may get.
func typesOf(topicFilter string, cred *identity.Credential) (types []string, _ *wire.Refusal) {
	if isNotices(topicFilter) {
		return nil, nil
	}
	if eventType := topic.FilterType(topicFilter); eventType != event.AnyType {
		return []string{eventType}, nil
	}
	var wide bool
	for _, grant := range cred.Claims().Subscribe {
		if scope, granted := cred.SubscribeScope(grant.Type); granted {
			types, wide = append(types, grant.Type), wide || scope.Wide()
		}
	}
	switch {
	case len(types) == 0:
		return nil, wire.Refuse(wire.NotGranted, "this credential has no subscribe grant; the operator can give one with `weir grant`")
	case topicFilter == "#" && !wide:
		return nil, errEverything
	default:
		return durable.Broadest(types), nil
	}
}

func (c *client) route(subject pla.StreamID) *route {
	c.routesMu.Lock()
	defer c.routesMu.Unlock()
	return c.routes[subject]
}

func (c *client) addRoute(sub *subscription, eventType string) *wire.Refusal {
	content, refusal := c.narrow(eventType, sub.Content)
	if refusal != nil {
		return refusal
	}
	r := &route{sub: sub, filter: splitShare(sub.Filter).Topic, subject: newSubject(), feed: c.feedFor(eventType, sub.Selection)}
	r.member = c.newMember(r)
	c.routesMu.Lock()
	if c.routes == nil {
		c.routes = map[pla.StreamID]*route{}
	}
	c.routes[r.subject] = r
	c.routesMu.Unlock()

	c.server.Durable.SampleLogs(eventType)
	text := both(topic.FilterText(r.filter, eventType, c.server.Gate.Policy().Templates()), content)
	if refusal := c.change(pla.KindSubscription, eventType, r.subject, subscriptionLife, wire.OpSet+byte(sub.Spam), text); refusal != nil {
		c.forgetRoute(r)
		return refusal
	}
	if refusal := r.member.join(); refusal != nil {
		c.removeRoutes(&subscription{routes: []*route{r}})
		return refusal
	}
	sub.routes = append(sub.routes, r)
	return nil
}

func (c *client) feedFor(eventType string, selection sessions.Selection) *feed {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.feeds, func(f *feed) bool { return f.eventType == eventType && f.Selection == selection }); i >= 0 {
		return c.feeds[i]
	}
	f := &feed{client: c, eventType: eventType, Selection: selection}
	c.feeds = append(c.feeds, f)
	return f
}

func (c *client) routed(claim *admission.Claim) {
	r := c.route(claim.Subject)
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.member != nil { // it is in no feed, and shares no message with another route
		r.claim = claim
		return
	}
	for _, other := range r.feed.routes {
		if topic.Overlap(r.filter, other.filter) {
			r.overlaps, other.overlaps = true, true
		}
	}
	r.claim, r.feed.routes, r.feed.changed = claim, append(r.feed.routes, r), true
}

// cut ends the connection, since MQTT has no other way to say that a subscription has ended.
func (c *client) cut(subject pla.StreamID, why *wire.Refusal) {
	if c.route(subject) != nil {
		c.End(why)
	}
}

func (c *client) removeRoutes(sub *subscription) {
	for _, r := range sub.routes {
		if refusal := c.change(pla.KindSubscription, r.feed.eventType, r.subject, subscriptionLife, wire.OpWithdraw, ""); refusal != nil {
			c.fail(refusal)
		}
		c.forgetRoute(r)
		c.Out.Forget(r.subject)
	}
}

func (c *client) forgetRoute(r *route) {
	c.routesMu.Lock()
	delete(c.routes, r.subject)
	c.routesMu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.Index(r.feed.routes, r); i >= 0 {
		r.feed.routes, r.feed.changed = slices.Delete(r.feed.routes, i, i+1), true
	}
	c.retained.cancel(r)
	r.member.end()
}
