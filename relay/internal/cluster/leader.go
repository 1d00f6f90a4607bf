package cluster

import (
	"crypto/rand"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

// This file is the mesh as any process sees it, whichever has the links.

const answerTime = time.Second

// Led reports whether another process keeps the links.
func (s *Site) Led() bool {
	_, led := s.members.led()
	return led
}

// Linked reports whether the site has links, or is looking for some.
func (s *Site) Linked() bool { return s.Led() || s.setup.Links.Busy() }

// Relays returns how many others can be reached.
func (s *Site) Relays() int {
	if leader, led := s.members.led(); led {
		return leader.Relays
	}
	return s.setup.Mesh.Relays()
}

// Archives returns the logs of other relays, also of those now out of reach. One may come twice.
func (s *Site) Archives() []mesh.RemoteLog {
	archives, m := s.setup.Mesh.RemoteLogs(), &s.members
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.told) < archiveLife {
		archives = append(archives, m.archives...)
	}
	return archives
}

// Way returns one for a letter about a type, or nil if there is none.
func (s *Site) Way(to identity.ID, eventType string, avoid []identity.ID) []identity.ID {
	if !s.Led() {
		return s.setup.Mesh.PathTo(to, eventType, avoid)
	} else if a := s.ask(&question{To: to, Type: eventType, Avoid: avoid}); a != nil {
		return a.Way
	}
	return nil
}

// Peers describes the site's neighbours.
func (s *Site) Peers() ([]admin.Peer, *wire.Refusal) {
	leader, led := s.members.led()
	if !led {
		return s.setup.Links.Peers(), nil
	} else if a := s.ask(new(question)); a != nil {
		return a.Peers, nil
	}
	return nil, wire.Defer(wire.Unavailable, answerTime, "the process at %s, which keeps the site's links, does not answer", leader.Address)
}

// Routes returns the filters that neighbours have sent, which may be too many to pass between processes.
func (s *Site) Routes() ([]admin.Route, *wire.Refusal) {
	if leader, led := s.members.led(); led {
		return nil, wire.Refuse(wire.Invalid, "another process keeps the site's links; ask that one, with --relay %s", leader.Address)
	}
	return s.setup.Mesh.Routes(), nil
}

// Post sends a letter on its way.
func (s *Site) Post(now time.Time, l *mesh.Datagram) {
	if s.Led() {
		s.sendLetter(l)
	} else {
		s.setup.Mesh.Send(now, l)
	}
}

// Receive takes a letter from another relay. A page may be for any process.
func (s *Site) Receive(l *mesh.Datagram) {
	if s.setup.Journal.Receive(l); s.post != nil && l.Kind == pla.KindPage {
		s.sendLetter(l)
	}
}

func (s *Site) sendLetter(l *mesh.Datagram) {
	s.post.send(&message{Letter: &letter{l.Kind, l.Path, l.Type, l.Subject, l.Seq}}, l.Body)
}

func (s *Site) hearLetter(now time.Time, told *letter, body []byte) {
	switch l := (&mesh.Datagram{Kind: told.Kind, Path: told.Way, Type: told.Type, Subject: told.Subject, Seq: told.Seq, Body: body}); {
	case len(l.Path) < 2:
	case l.Path[0] != s.setup.Mesh.ID():
		s.setup.Journal.Receive(l)
	case s.members.leading():
		s.setup.Mesh.Send(now, l)
	}
}

// asks are the questions that wait for the leader.
type asks struct {
	mu    sync.Mutex
	byRef map[string]chan *answer
}

// ask returns nil if no answer comes in time.
func (s *Site) ask(q *question) *answer {
	t, answered := &s.asks, make(chan *answer, 1)
	q.Ref = rand.Text()
	t.mu.Lock()
	if t.byRef == nil {
		t.byRef = map[string]chan *answer{}
	}
	t.byRef[q.Ref] = answered
	t.mu.Unlock()
	s.post.send(&message{Ask: q}, nil)
	select {
	case a := <-answered:
		return a
	case <-time.After(answerTime):
		t.take(&answer{Ref: q.Ref})
		return nil
	}
}

func (t *asks) take(a *answer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if answered := t.byRef[a.Ref]; answered != nil {
		answered <- a
		delete(t.byRef, a.Ref)
	}
}

func (s *Site) answer(q *question) {
	a := &answer{Ref: q.Ref}
	if q.To == (identity.ID{}) {
		a.Peers = s.setup.Links.Peers()
	} else {
		a.Way = s.setup.Mesh.PathTo(q.To, q.Type, q.Avoid)
	}
	s.post.send(&message{Answer: a}, nil)
}
