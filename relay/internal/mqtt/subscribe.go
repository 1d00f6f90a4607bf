package mqtt

import (
	"cmp"
	"reflect"
	"strings"
	"sync"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/mqtt/packet"
	"github.com/weir-relay/weir/relay/internal/mqtt/sessions"
)

const (
	// maxSubscribed bounds the sizes of a client's subscriptions, so that its session fits a record.
	maxSubscribed       = 256 << 10
	maxFilterProperties = 8
)

// subscriptions belong to the client's lock, and only the inbox's worker changes them.
type subscriptions struct {
	byFilter map[string]*subscription
	size     int
	edited   bool // since they were stored
	feeds    []*feed
	members  []*member
	dropped  []droppedSubscription // at a resumption, until the client has been told
	retained retainedQueue
	merged   map[eventID]int // events that were sent once for several routes, with how many of those have yet to bring them

	routesMu sync.Mutex // alone guards routes, and comes after the outbox's lock
	routes   map[pla.StreamID]*route
}

type subscription struct {
	sessions.Subscription
	routes []*route
}

var errSubscribedFull = wire.Refuse(wire.TooLarge, "a client's subscriptions may take %d KiB, and each counts 128 bytes more than its filter; join some with wildcards", maxSubscribed>>10)

func (c *client) subscribe(p *v5.Subscribe) {
	began := time.Now()
	selection, invalid := selectionOf(p.Properties.User)
	c.chargeWork(time.Since(began))
	var (
		codes    []byte
		first    *wire.Refusal
		retained []*route
	)
	for _, o := range p.Subscriptions {
		wanted := sessions.Subscription{Filter: o.Topic, QoS: o.QoS, Selection: selection}
		wanted.NoLocal, wanted.RetainAsPublished = o.NoLocal || c.dialect.Bridge, o.RetainAsPublished || c.dialect.Bridge
		if id := p.Properties.SubscriptionIdentifier; id != nil {
			wanted.ID = *id
		}
		if isShared(o.Topic) {
			wanted.Members = membersOf(p.Properties.User)
		}
		existed, sub, refusal := c.byFilter[o.Topic] != nil, (*subscription)(nil), cmp.Or(invalid, c.checkTokenReads(o.Topic))
		if refusal == nil {
			sub, refusal = c.setSubscription(wanted)
		}
		if refusal != nil {
			codes, first = append(codes, packet.Code(v5.SUBACK, refusal)), cmp.Or(first, refusal)
			continue
		}
		codes = append(codes, o.QoS)
		if isShared(o.Topic) { // which gets no retained messages
			continue
		}
		if o.RetainHandling == v5.RetainSendOnSubscribe || o.RetainHandling == v5.RetainSendOnSubscribeIfNew && !existed {
			retained = append(retained, sub.routes...)
		}
	}
	c.queueRetained(retained)
	if c.commit() {
		c.mu.Lock()
		c.Out.Control(c.dialect.Suback(p.PacketID, codes, first))
		c.startShared()
		c.retained.paused = false
		c.mu.Unlock()
		c.sendRetained()
	}
}

// commit has changed subscriptions follow the logs, and stores them. It reports false if the connection must end.
func (c *client) commit() bool {
	c.reviewFeeds()
	if !c.persistent || !c.edited {
		return true
	}
	c.edited = false
	r := c.save()
	if r != nil {
		c.peer.Report(r)
		c.fail(r)
	}
	return r == nil
}

func selectionOf(properties []v5.User) (s sessions.Selection, _ *wire.Refusal) {
	filters := 0
	for _, p := range properties {
		switch p.Key {
		case "filter":
			filters++
			if filters > maxFilterProperties {
				return s, wire.Refuse(wire.Malformed, "SUBSCRIBE has the user property filter more than %d times; join them with AND", maxFilterProperties)
			}
			if _, err := filter.Parse(p.Value); err != nil {
				return s, wire.Refuse(wire.Malformed, "the filter cannot be read: %v", err)
			}
			s.Content = both(s.Content, strings.TrimSpace(p.Value))
		case "spam":
			spam, known := map[string]wire.Spam{"mark": wire.SpamMark, "drop": wire.SpamDrop, "all": wire.SpamAll}[p.Value]
			if !known {
				return s, wire.Refuse(wire.Invalid, "the user property spam cannot be %.40q; make it mark, drop or all", p.Value)
			}
			s.Spam = spam
		}
	}
	return s, nil
}

func both(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return "(" + a + ") AND (" + b + ")"
}

// setSubscription adds a subscription or replaces one, with no pause in its messages.
func (c *client) setSubscription(wanted sessions.Subscription) (*subscription, *wire.Refusal) {
	old := c.byFilter[wanted.Filter]
	if r := c.checkSubscription(&wanted, old); r != nil {
		c.report(r, "", 0)
		c.chargeWork(0)
		return nil, r
	}
	if old != nil && old.QoS > 0 {
		wanted.Since = old.Since
	} else if c.persistent && wanted.QoS > 0 {
		wanted.Since = c.server.Durable.Stamp(time.Now())
	}
	c.edited = c.edited || old == nil || !reflect.DeepEqual(old.Subscription, wanted)
	if old == nil {
		return c.addSubscription(wanted)
	} else if old.Selection != wanted.Selection || wanted.Members != nil {
		return c.replaceSubscription(old, wanted)
	}
	c.chargeWork(0)
	if r := c.remember(old.routes, wanted.QoS); r != nil {
		return nil, r
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range old.routes {
		r.feed.changed = r.feed.changed || (old.QoS > 0) != (wanted.QoS > 0)
	}
	old.Subscription = wanted
	return old, nil
}

// replaceSubscription has one with another selection go on in the logs from where the old one has come.
func (c *client) replaceSubscription(old *subscription, wanted sessions.Subscription) (*subscription, *wire.Refusal) {
	for _, r := range old.routes {
		r.feed.pause()
	}
	sub, refusal := c.addSubscription(wanted)
	if refusal != nil {
		return nil, refusal
	}
	c.mu.Lock()
	for _, r := range sub.routes {
		for _, before := range old.routes {
			r.feed.succeed(before.feed)
		}
	}
	c.mu.Unlock()
	c.removeIfReplaced(old)
	return sub, nil
}

func (c *client) checkSubscription(wanted *sessions.Subscription, old *subscription) *wire.Refusal {
	if err := topic.CheckFilter(wanted.Filter); err != nil {
		return wire.Refuse(wire.Malformed, "%v", err)
	}
	if r := c.checkShare(wanted); r != nil {
		return r
	}
	more := wanted.Size()
	if old != nil {
		more -= old.Size()
	}
	if c.subscriptions.size+more > maxSubscribed {
		return errSubscribedFull
	}
	if !c.persistent || (c.subscriptions.size+more)/1024 == c.subscriptions.size/1024 {
		return nil
	}
	c.mu.Lock()
	record := c.record()
	c.mu.Unlock()
	record.Subscriptions = append(record.Subscriptions, *wanted)
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.session.Check(record)
}

// addSubscription has the gate judge a subscription, for each type that it is about.
func (c *client) addSubscription(wanted sessions.Subscription) (*subscription, *wire.Refusal) {
	sub := &subscription{Subscription: wanted}
	types, refusal := typesOf(splitShare(wanted.Filter).Topic, c.Credential())
	if refusal != nil {
		c.report(refusal, event.AnyType, 0)
		c.chargeWork(0)
		return nil, refusal
	}
	for _, eventType := range types {
		r := c.addRoute(sub, eventType)
		refusal = cmp.Or(r, refusal)
		// A filter that starts with a wildcard need not fit every granted type.
		if r != nil && r.Reason != wire.NotGranted && r.Reason != wire.Schema {
			c.removeRoutes(sub)
			return nil, r
		}
	}
	if len(sub.routes) > 0 {
		refusal = c.remember(sub.routes, wanted.QoS)
	}
	if refusal != nil {
		c.removeRoutes(sub)
		return nil, refusal
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byFilter == nil {
		c.byFilter = map[string]*subscription{}
	}
	c.byFilter[wanted.Filter] = sub
	c.subscriptions.size += sub.Size()
	c.gaps.review(c.byFilter, wanted.Filter)
	return sub, nil
}

// remember keeps a stored session's filter among its identity's while it is away.
func (c *client) remember(routes []*route, qos byte) *wire.Refusal {
	if !c.persistent || qos == 0 {
		return nil
	}
	for _, r := range routes {
		if refusal := c.peer.Remember(r.claim); refusal != nil {
			return refusal
		}
	}
	return nil
}

func (c *client) unsubscribe(p *v5.Unsubscribe) {
	codes := make([]byte, len(p.Topics))
	for i, name := range p.Topics {
		sub := c.byFilter[name]
		if sub == nil {
			codes[i] = v5.UnsubackNoSubscriptionFound
			continue
		}
		c.mu.Lock()
		delete(c.byFilter, name)
		c.gaps.review(c.byFilter, name)
		c.mu.Unlock()
		c.removeIfReplaced(sub)
		c.edited = true
	}
	c.chargeWork(time.Duration(len(codes)) * time.Microsecond)
	if c.commit() {
		c.Out.Control(c.dialect.Unsuback(p.PacketID, codes))
	}
}

// removeIfReplaced ends a subscription that no longer has its place.
func (c *client) removeIfReplaced(sub *subscription) {
	if c.byFilter[sub.Filter] != sub {
		c.removeRoutes(sub)
		c.subscriptions.size -= sub.Size()
	}
}
