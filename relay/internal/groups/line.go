package groups

import (
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	// maxUnread bounds the messages that wait for a member which does not read.
	maxUnread = 8192
	// replyTimeout is less than a client waits for the answer to a call.
	replyTimeout = 20 * time.Second
)

// A line is one request to a server, and what follows from it, as its sender sees that.
type line struct {
	send    func(*message)
	release func()
	ctx     context.Context // ends when it breaks
	end     context.CancelFunc

	inbox  async.Queue[*message]
	unread atomic.Int64
	wake   chan struct{}
	taken  []*message
}

func newLine(ctx context.Context) *line {
	l := &line{wake: make(chan struct{}, 1), release: func() {}}
	l.ctx, l.end = context.WithCancel(ctx)
	return l
}

// deliver never waits.
func (l *line) deliver(m *message) {
	if l.unread.Add(1) > maxUnread {
		l.end()
		return
	}
	l.inbox.Push(m)
	async.Wake(l.wake)
}

// next returns nil once the line has broken, or ctx has ended.
func (l *line) next(ctx context.Context) *message {
	for len(l.taken) == 0 {
		select {
		case <-l.wake:
		case <-l.ctx.Done():
		case <-ctx.Done():
			return nil
		}
		l.taken = l.inbox.Drain(nil)
		if len(l.taken) == 0 && l.ctx.Err() != nil {
			return nil
		}
	}
	m := l.taken[0]
	l.taken = l.taken[1:]
	l.unread.Add(-1)
	return m
}

func (l *line) close(died bool) {
	l.send(&message{Leave: &leave{Died: died}})
	l.release()
	l.end()
}

// dial returns nil if no way leads to the relay's server.
func (s *Service) dial(to route) *line {
	if sv := s.server.Load(); sv != nil && to.relay == s.setup.Mesh.ID() {
		l := newLine(sv.ctx)
		l.send = (&visit{server: sv, from: to.relay, answer: l.deliver}).handle
		return l
	}
	if l := s.addLine(to, nil); l != nil {
		return l
	}
	path := s.pathTo(to, nil)
	// A relay on the way may drop datagrams, so some pipes go round one.
	if len(path) > 2 && mathrand.IntN(2) == 0 {
		if other := s.pathTo(to, []identity.ID{path[1+mathrand.IntN(len(path)-2)]}); other != nil {
			path = other
		}
	}
	return s.addLine(to, path)
}

func (s *Service) pathTo(to route, avoid []identity.ID) []identity.ID {
	switch self := s.setup.Mesh.ID(); {
	case to.relay != self:
		return s.setup.Mesh.PathTo(to.relay, to.eventType, avoid)
	case s.onCluster():
		return []identity.ID{self, self}
	default:
		return nil
	}
}

// addLine uses the route's pipe, or else opens one if it has a path.
func (s *Service) addLine(to route, path []identity.ID) *line {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.routes[to]
	if p == nil || p.ctx.Err() != nil {
		if path == nil || s.ctx.Err() != nil {
			return nil
		}
		p = s.openPipe(to, path)
	}
	l, number := newLine(p.ctx), s.serial.Add(1)
	p.lines[number] = l
	l.send = func(m *message) {
		m.Line = number
		p.send(m)
	}
	l.release = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(p.lines, number)
	}
	return l
}

// openPipe needs s.mu.
func (s *Service) openPipe(to route, path []identity.ID) *pipe {
	d := &mesh.Datagram{Kind: pla.KindGroupCall, Path: path, Type: to.eventType}
	if to.eventType == topology.Control {
		d.Kind, d.Type = pla.KindRegisterCall, event.AnyType
	}
	rand.Read(d.Subject[:])
	p := s.newPipe(s.ctx, pipeKey{relay: to.relay, subject: d.Subject}, d)
	p.lines, s.routes[to] = map[uint64]*line{}, p
	s.running.Go(func() {
		p.read(func(m *message) {
			s.mu.Lock()
			defer s.mu.Unlock()
			if l := p.lines[m.Line]; l != nil {
				l.deliver(m)
			}
		})
	})
	return p
}

// ask returns a server's reply, or nil if none comes.
func (s *Service) ask(ctx context.Context, to route, q *request) *reply {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	select {
	case <-s.begun:
	case <-ctx.Done():
		return nil
	}
	l := s.dial(to)
	if l == nil {
		return nil
	}
	defer l.close(false)
	l.send(&message{Request: q})
	if m := l.next(ctx); m != nil {
		return m.Reply
	}
	return nil
}
