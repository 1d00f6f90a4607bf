package groups

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	// A process sends datagrams at a pace that leaves most of a link's budget to routing. Messages that queue share one.
	datagramRate, datagramBurst = 400, 40
	// Each end of a pipe sends something every beatEvery, and gives the other up after maxSilence.
	beatEvery, maxSilence = time.Second, 4 * time.Second
	// window is how many bytes may be on their way, so that no link drops any for want of room.
	window = 1 << 20
	// These bound the bytes that wait to be sent, and one message.
	maxUnsent, maxMessage = 128 << 20, 8 << 20
	maxArrivals           = 1024
	// maxPipes bounds those that one relay has opened to this one.
	maxPipes = 1024
	// maxEndedPipes is how many are remembered, so that a relay on the way cannot replay them.
	maxEndedPipes = 16384
	// endOfPipe is the number of a datagram that ends one.
	endOfPipe = math.MaxInt64
)

// A pipeKey names a pipe by its other end. Both ends are at one relay when it joins two processes.
type pipeKey struct {
	relay    identity.ID
	subject  pla.StreamID
	atServer bool
}

// A route is a relay, and the type that the links to it must carry. Any link carries [topology.Control].
type route struct {
	relay     identity.ID
	eventType string
}

// A pipe carries the messages of many lines between a process and a server, in numbered datagrams.
// It ends when one is lost.
type pipe struct {
	service  *Service
	key      pipeKey
	route    route
	template mesh.Datagram
	ctx      context.Context
	end      context.CancelFunc
	arrivals chan *mesh.Datagram
	wake     chan struct{}
	lines    map[uint64]*line // belongs to service.mu; nil at the server

	mu              sync.Mutex
	unsent          []byte
	sent, confirmed uint64 // bytes
	received, told  uint64
}

// newPipe needs s.mu, and a service that has not stopped.
func (s *Service) newPipe(ctx context.Context, key pipeKey, template *mesh.Datagram) *pipe {
	p := &pipe{service: s, key: key, route: routeOf(template), template: *template, arrivals: make(chan *mesh.Datagram, maxArrivals), wake: make(chan struct{}, 1)}
	p.ctx, p.end = context.WithCancel(ctx)
	s.pipes[key] = p
	s.running.Go(p.write)
	return p
}

func routeOf(d *mesh.Datagram) route {
	if d.Kind == pla.KindRegisterCall || d.Kind == pla.KindRegisterAnswer {
		return route{d.Path[len(d.Path)-1], topology.Control}
	}
	return route{d.Path[len(d.Path)-1], d.Type}
}

func (p *pipe) send(m *message) {
	text, err := json.Marshal(m, jsontext.AllowInvalidUTF8(true))
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil || len(p.unsent) > maxUnsent {
		p.end()
		return
	}
	p.unsent = append(append(p.unsent, text...), '\n')
	async.Wake(p.wake)
}

func (p *pipe) write() {
	s, d := p.service, p.template
	defer p.close()
	beat := time.NewTicker(beatEvery)
	defer beat.Stop()
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-p.wake:
			if !p.hasNews() {
				continue
			}
		case <-beat.C:
			if p.retire() || s.pathTo(p.route, nil) == nil {
				return
			}
		}
		if s.pace.Wait(p.ctx) != nil {
			return
		}
		d.Body = p.nextBody()
		s.setup.Mesh.Send(time.Now(), &d)
		d.Seq++
		async.Wake(p.wake)
	}
}

func (p *pipe) hasNews() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.unsent) > 0 && p.sent-p.confirmed < window || p.received-p.told > window/4
}

// nextBody returns how many bytes have been received, and then the next to send.
func (p *pipe) nextBody() []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := min(len(p.unsent), mesh.MaxDatagram-8)
	if p.sent-p.confirmed >= window {
		n = 0
	}
	body := append(binary.BigEndian.AppendUint64(nil, p.received), p.unsent[:n]...)
	p.unsent, p.sent, p.told = p.unsent[n:], p.sent+uint64(n), p.received
	return body
}

// retire ends a pipe that this process has opened, once it has no line and nothing to send.
func (p *pipe) retire() bool {
	p.service.mu.Lock()
	defer p.service.mu.Unlock()
	if p.key.atServer || len(p.lines) > 0 || p.hasNews() {
		return false
	}
	p.end()
	return true
}

func (p *pipe) close() {
	s, d := p.service, p.template
	p.end()
	s.mu.Lock()
	delete(s.pipes, p.key)
	if s.routes[p.route] == p {
		delete(s.routes, p.route)
	}
	s.ended.Add(p.key, struct{}{})
	s.mu.Unlock()
	d.Seq, d.Body = endOfPipe, make([]byte, 8)
	s.setup.Mesh.Send(time.Now(), &d)
}

// read gives handle each message until the pipe ends.
func (p *pipe) read(handle func(*message)) {
	defer p.end()
	var text []byte
	for seq := uint64(0); len(text) <= maxMessage; {
		select {
		case <-p.ctx.Done():
			return
		case <-time.After(maxSilence):
			return
		case d := <-p.arrivals:
			if d.Seq < seq {
				continue
			}
			if d.Seq > seq || len(d.Body) < 8 {
				return
			}
			seq++
			p.noteArrival(binary.BigEndian.Uint64(d.Body), len(d.Body)-8)
			text = append(text, d.Body[8:]...)
		}
		whole := bytes.LastIndexByte(text, '\n') + 1
		for one := range bytes.Lines(text[:whole]) {
			m := new(message)
			if json.Unmarshal(one, m) != nil {
				return
			}
			handle(m)
		}
		text = slices.Delete(text, 0, whole)
	}
}

func (p *pipe) noteArrival(confirmed uint64, size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.confirmed, p.received = min(confirmed, p.sent), p.received+uint64(size)
	async.Wake(p.wake)
}

// Receive takes a datagram from one of the organisation's relays or from another process of this
// one, and ignores it unless it is about groups. It is quick.
func (s *Service) Receive(d *mesh.Datagram) {
	if !d.Kind.AboutGroups() {
		return
	}
	key, answerKind := pipeKey{d.Path[0], d.Subject, d.Kind == pla.KindGroupCall || d.Kind == pla.KindRegisterCall}, d.Kind+1
	sv := s.server.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.pipes[key]
	if p == nil && key.atServer && sv != nil && d.Seq != endOfPipe && s.ctx.Err() == nil && !s.ended.Contains(key) && s.pipesFrom(key.relay) < maxPipes {
		// One that does not start at 0 is from before this server began. It ends at once, and says so.
		p = s.newPipe(sv.ctx, key, d.Reply(answerKind, nil))
		s.running.Go(func() { sv.answerPipe(p) })
	}
	if p == nil {
		return
	}
	select {
	case p.arrivals <- d:
	default:
		p.end()
	}
}

func (s *Service) pipesFrom(relay identity.ID) (n int) {
	for key := range s.pipes {
		if key.relay == relay && key.atServer {
			n++
		}
	}
	return n
}
