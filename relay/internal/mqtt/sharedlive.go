package mqtt

import (
	"slices"
	"sync"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/relay/internal/broker"
)

// A message that is in no log comes to each of a group's members at this process. The first that
// sees it chooses whose turn it is.

// maxTurns bounds the messages that some member has yet to see. Past it, one may be lost or sent twice.
const maxTurns = 1 << 14

// rotas has one for each group with members here, by its key. Its lock comes after a client's, and before a rota's.
type rotas struct {
	mu    sync.Mutex
	byKey map[string]*rota
}

type rota struct {
	key string

	mu      sync.Mutex
	members []*member
	next    int
	turns   map[eventID]turn
}

type turn struct {
	of     *member
	unseen int // by how many members
}

// enterRota waits until the group is known, so that no outsider gets a turn. It needs the client's lock.
func (m *member) enterRota() {
	if m.rota != nil || !m.started || m.group.Key() == "" {
		return
	}
	all, key := &m.server.rotas, m.group.Key()
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byKey == nil {
		all.byKey = map[string]*rota{}
	}
	if all.byKey[key] == nil {
		all.byKey[key] = &rota{key: key}
	}
	m.rota = all.byKey[key]
	m.rota.mu.Lock()
	defer m.rota.mu.Unlock()
	m.rota.members = append(m.rota.members, m)
}

// leaveRota needs the client's lock.
func (m *member) leaveRota() {
	all, r := &m.server.rotas, m.rota
	if r == nil {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	m.rota, r.members = nil, slices.DeleteFunc(r.members, func(other *member) bool { return other == m })
	if len(r.members) == 0 {
		delete(all.byKey, r.key)
	}
}

// choose returns the member that is to send an event, of those whose grants allow it.
func (r *rota) choose(id eventID, e event.Event, by *filter.Signer) *member {
	r.mu.Lock()
	defer r.mu.Unlock()
	t, chosen := r.turns[id]
	for i, first := 0, r.next; i < len(r.members) && !chosen; i++ {
		at := (first + i) % len(r.members)
		if !r.members[at].route.claim.Scope.Allows(e, by) {
			continue
		}
		if t.of == nil {
			t.of, r.next = r.members[at], at+1
		}
		t.unseen++
	}
	t.unseen--
	if t.unseen <= 0 {
		delete(r.turns, id)
		return t.of
	}
	if r.turns == nil || len(r.turns) >= maxTurns {
		r.turns = map[eventID]turn{}
	}
	r.turns[id] = t
	return t.of
}

// deliverLive is [client.Deliver] for a shared subscription.
func (m *member) deliverLive(match *broker.Match) bool {
	b := match.Burst
	if how, _ := b.Stream.MQTT(); how.QoS > 0 || m.server.Durable.Logged(b.Type) {
		return true // it is a job
	}
	from, by := m.sourceOf(b), b.Publisher.Signer()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.rota == nil {
		return true
	}
	o := new(outgoing)
	for position, message := range match.Messages(from.template) {
		i, _ := slices.BinarySearch(b.Positions, position)
		id := eventID{b.Stream, b.First + uint64(b.Leaves[position].Index)}
		if !topic.Match(m.route.filter, message.Topic) || m.rota.choose(id, b.Admitted[i], by) != m {
			continue
		}
		o.start(message, &from)
		o.add(m.route, &from)
		if o.wanted {
			m.send(o)
		}
	}
	return m.flush()
}
