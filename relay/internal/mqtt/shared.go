package mqtt

import (
	"context"
	"slices"
	"strings"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/groups"
	"github.com/weir-relay/weir/relay/internal/mqtt/sessions"
)

// A shared subscription is a group, which hands out the messages that are in the logs (sharedjobs.go).
// Its live claim is what the gate judges, and brings the others (sharedlive.go).

const (
	sharePrefix = "$share/"
	// joinWait is how long SUBACK waits for a group. One that is made later still starts at the subscription.
	joinWait = 3 * time.Second
)

var errSharedNoLocal = wire.Refuse(wire.Malformed, "a shared subscription cannot have the option No Local; subscribe without it")

func isShared(filter string) bool { return strings.HasPrefix(filter, sharePrefix) }

// splitShare takes $share/OWNER:NAME/FILTER apart. Any other filter is all Topic.
func splitShare(filter string) (s groups.Share) {
	rest, shared := strings.CutPrefix(filter, sharePrefix)
	if !shared {
		return groups.Share{Topic: filter}
	}
	s.Name, s.Topic, _ = strings.Cut(rest, "/")
	if colon := strings.LastIndexByte(s.Name, ':'); colon > 0 {
		s.Owner, s.Name = s.Name[:colon], s.Name[colon+1:]
	}
	return s
}

// checkShare passes a subscription that is not shared.
func (c *client) checkShare(wanted *sessions.Subscription) *wire.Refusal {
	switch s := splitShare(wanted.Filter); {
	case !isShared(wanted.Filter):
		return nil
	case s.Name == "" || strings.ContainsAny(s.Name, "+#") || topic.CheckFilter(s.Topic) != nil || isNotices(s.Topic):
		return wire.Refuse(wire.Malformed, "%.80q is no shared subscription; write $share/NAME/FILTER, with no wildcard in NAME", wanted.Filter)
	case wanted.NoLocal && !c.dialect.Bridge:
		return errSharedNoLocal
	default:
		return nil
	}
}

// membersOf returns nil unless SUBSCRIBE has the user property that names a group's members.
func membersOf(properties []v5.User) (members []string) {
	for _, p := range properties {
		if p.Key != "members" {
			continue
		}
		if members == nil {
			members = []string{}
		}
		members = append(members, strings.FieldsFunc(p.Value, func(r rune) bool { return r == ',' || r == ' ' })...)
	}
	return members
}

// join makes an admitted route a member of its group. m may be nil.
func (m *member) join() *wire.Refusal {
	if m == nil {
		return nil
	}
	r := m.route
	if refusal := m.peer.Remember(r.claim); refusal != nil { // the group reads on while the client is away
		return refusal
	}
	share := splitShare(r.sub.Filter)
	share.Content, share.Members, share.Start = r.sub.Content, r.sub.Members, m.start()
	ctx, cancel := context.WithCancel(m.patience)
	m.group, m.stop = m.server.Groups.NewShareMember(m, r.claim, &share), cancel
	m.running.Go(func() {
		defer m.leave()
		m.group.Run(ctx)
	})
	select {
	case <-m.answered:
	case <-ctx.Done():
	case <-time.After(joinWait):
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.accepted = m.refusal == nil
	if m.refusal != nil {
		m.report(m.refusal, r.claim.Type, 0)
	}
	return m.refusal
}

// start returns where the group begins if there is none. That of a stored session has ended while
// the client was away, so the new one has what the logs still hold of that time.
func (m *member) start() time.Time {
	now := time.Now()
	if m.welcomed.Load() || m.session.Record.Left.IsZero() {
		return now
	}
	// It may start before what the QoS log can hold, so that it has a gap if messages have aged out.
	retain := time.Duration(m.server.Gate.Policy().MQTT.Retain)
	return now.Add(-min(now.Sub(m.session.Record.Left), 2*retain))
}

// startShared lets the groups that the client has joined hand it messages. It follows CONNACK or SUBACK, and needs c.mu.
func (c *client) startShared() {
	for _, m := range c.members {
		if !m.started {
			m.started = true
			m.tellGaps()
			m.enterRota()
			m.progress()
		}
	}
}

// leave gives the jobs that the client has not finished to the other members. They lose no attempt.
func (m *member) leave() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.end()
}

// end needs the client's lock. m may be nil.
func (m *member) end() {
	if m == nil || m.left {
		return
	}
	m.left = true
	m.members = slices.DeleteFunc(m.members, func(other *member) bool { return other == m })
	m.leaveRota()
	if m.stop != nil {
		m.stop()
	}
}

// newMember returns nil for a route that is not shared.
func (c *client) newMember(r *route) *member {
	if !isShared(r.sub.Filter) {
		return nil
	}
	m := &member{client: c, route: r, answered: make(chan struct{}, 1), held: map[eventset.ID]bool{}}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = append(c.members, m)
	return m
}
