package groups

import (
	"regexp"
	"strings"
	"time"

	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// This file is how the group of an MQTT shared subscription differs from any other: it has a topic
// filter, reads the QoS logs too, and ends by itself.

// idleCheck is how often a group without members looks whether it is to end.
const idleCheck = time.Minute

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// A Share is a shared subscription, as one client has asked for it.
type Share struct {
	Owner       string // a name or an id, or "" for the client's own identity
	Name, Topic string
	Content     string   // a filter
	Members     []string // nil leaves them as they are
	Start       time.Time
}

// NewShareMember is for a live subscription that has been admitted, to one of the types that the topic filter can match.
func (s *Service) NewShareMember(w Worker, claim *admission.Claim, share *Share) *Member {
	join := wire.Join{
		Name:    "mqtt." + shorten(notInName.ReplaceAllString(share.Name, "_"), 40) + "." + digest(strings.Join([]string{share.Name, share.Topic, claim.Type}, "\x00"))[:16],
		LeaseMS: wire.MaxLease.Milliseconds(), Start: share.Start.UnixNano(), Members: share.Members,
	}
	if share.Owner != "" {
		join.Name = share.Owner + "/" + join.Name
	}
	m := s.NewMember(w, claim, &join)
	m.topic, m.text, m.filter = share.Topic, share.Content, share.Content
	return m
}

// Key tells the member's group from all others. It is "" until the member has joined, unless that is the owner.
func (m *Member) Key() string {
	if key := m.key.Load(); key != nil {
		return *key
	}
	return ""
}

// filterText returns the filter to read with. That of a topic depends on the policy.
func (g *group) filterText(d *definition) string {
	if d.Topic == "" {
		return d.Filter
	}
	text := topic.FilterText(d.Topic, g.entry.Type, g.server.setup.Gate.Policy().Templates())
	if text == "" || d.Filter == "" {
		return text + d.Filter
	}
	return "(" + text + ") AND (" + d.Filter + ")"
}

// followTopic has the logs read anew if the policy now binds topics in another way. It needs the group's lock.
func (g *group) followTopic() {
	if d := g.definition; d.Topic != "" && g.readWith != nil && *g.readWith != g.filterText(d) {
		g.stopRead()
	}
}

// endIfIdle returns when to look again, or zero. It needs the group's lock.
func (g *group) endIfIdle(now time.Time) time.Time {
	switch {
	case g.definition.Topic == "":
		return time.Time{}
	case len(g.workers) > 0 && !g.idle.IsZero():
		g.idle, g.dirty = time.Time{}, true
	case len(g.workers) == 0 && g.idle.IsZero():
		g.idle, g.dirty = now, true
	}
	if g.idle.IsZero() {
		return time.Time{}
	}
	if now.Before(g.checkAt) {
		return g.checkAt
	}
	g.checkAt = now.Add(idleCheck)
	if end := g.idle.Add(time.Duration(g.server.setup.Gate.Policy().MQTT.Retain)); now.Before(end) {
		g.checkAt = now.Add(min(idleCheck, end.Sub(now)))
	} else {
		// A member that joins meanwhile makes it anew. After a failure, which is logged, the next look tries again.
		g.server.spawn(func() { _ = g.server.delete(g, errMoved) })
	}
	return g.checkAt
}

// topicDigest is "" for a group that is no shared subscription.
func topicDigest(topicFilter string) string {
	if topicFilter == "" {
		return ""
	}
	return digest(topicFilter)
}
