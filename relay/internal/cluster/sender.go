package cluster

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/store"
)

const (
	// maxQueued bounds the bytes of events that wait for the sender. What comes past it is a gap,
	// since a publisher that waited could tell that another process has subscribers.
	maxQueued      = 64 << 20
	packetOverhead = 256
	// An envelope ends with the record that brings it to envelopeSize.
	envelopeSize = 128 << 10
	// longAgo is before any process started.
	longAgo = -100 * 365 * 24 * time.Hour
)

// A Bus is the part of a [store.Bus] that carries envelopes.
type Bus interface {
	Name() string
	Connected() bool
	Send(to string, message []byte)
	Next(context.Context) []store.Message
}

// A sender puts one process's records in envelopes, in the order in which they came.
type sender struct {
	bus     Bus
	started time.Time
	all     *route
	// targets is nil until this process has listened for long enough to know the others. So far all goes to all.
	targets atomic.Pointer[[]target]
	offered atomic.Int64 // when the targets were last asked about a packet, as clock

	queue   async.Queue[waitingPacket]
	queued  atomic.Int64 // bytes
	due     chan struct{}
	charges async.Queue[charge]

	mu     sync.Mutex // no packet of events waits for it
	seq    uint64
	filled []*route // those with records
	buffer []byte
}

// A target is a route, with the types that are wanted at its end.
type target struct {
	*route
	wants *typeSet
}

// A waitingPacket is events on their way to one route. Those to several share their bytes.
type waitingPacket struct {
	events
	to        *route
	publisher *identity.Credential
}

func (p *waitingPacket) size() int64 { return int64(packetOverhead + len(p.packet)) }

func newSender(bus Bus) *sender {
	s := &sender{bus: bus, started: time.Now(), all: new(route), due: make(chan struct{}, 1)}
	s.offered.Store(int64(longAgo))
	return s
}

// clock is never set back.
func (s *sender) clock() time.Duration { return time.Since(s.started) }

func (s *sender) currentTargets() []target {
	if known := s.targets.Load(); known != nil {
		return *known
	}
	return []target{{route: s.all}}
}

// offer queues a burst's admitted events for the processes that need them. It is for a
// publisher's goroutine, and never waits.
func (s *sender) offer(b *admission.Burst, source, flags uint64) {
	now := s.clock()
	if s.targets.Load() != nil {
		async.Raise(&s.offered, int64(now)) // before the targets are read, so that whoever replaces them sees it
	}
	p := waitingPacket{events: events{source: source, mark: b.Mark, eventType: b.Type}, publisher: b.Publisher}
	targets, honest := s.currentTargets(), source != 0 && b.Mark == 0
	for _, t := range targets {
		p.to, p.flags = t.route, flags
		if t.route == s.all || t.wants.takes(b.Type) {
			p.flags |= flagWanted
		}
		young := honest && t.isYoung(b.Type, len(b.Admitted))
		if young || honest && t.takeSample(now, len(b.Admitted), len(targets)) {
			p.flags |= flagSample
		}
		if p.flags == flags {
			continue
		}
		if p.packet == nil {
			p.packet = admittedPart(b)
		}
		s.push(p)
		if young || p.flags&flagWanted != 0 { // any other sample goes with the next charges
			async.Wake(s.due)
		}
	}
}

func admittedPart(b *admission.Burst) []byte {
	if len(b.Positions) < len(b.Leaves) {
		return b.AppendSubset(nil, b.Positions)
	}
	return bytes.Clone(b.Bytes())
}

func (s *sender) push(p waitingPacket) {
	if s.queued.Add(p.size()) <= maxQueued {
		s.queue.Push(p)
		return
	}
	s.queued.Add(-p.size())
	if p.flags&flagWanted != 0 {
		p.to.lost.Store(true)
	}
}

// run sends the events and the charges that are queued, until ctx ends.
func (s *sender) run(ctx context.Context) {
	chargesDue := time.Tick(chargeEvery)
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.due:
			s.flush(func() {})
		case <-chargesDue:
			s.flush(s.addCharges)
		}
	}
}

// flush sends the events that are queued, with the records that more adds after them.
func (s *sender) flush(more func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.queue.Drain(nil) {
		s.makeRoom(p.to)
		p.chain = p.to.numberOf(p.publisher)
		p.to.records = p.append(p.to.records)
		s.queued.Add(-p.size())
	}
	more()
	s.post()
}

// send gives all processes a message. It follows the events that are queued, so that no claim ends before its events.
func (s *sender) send(m *message, tail []byte) {
	s.flush(func() { s.addMessage(m, tail) })
}

// sendHeartbeat adds what each process needs to tell whether it has missed anything.
func (s *sender) sendHeartbeat(h *heartbeat, routes []*route) {
	s.flush(func() {
		s.post()
		h.Routes = map[string]routeState{}
		for _, r := range routes {
			s.noteLoss(r)
			if receipt := r.receipt.Load(); receipt != nil {
				h.Routes[r.name] = routeState{Last: r.last, Version: receipt.version, Quiet: int64(s.clock() - receipt.offered)}
			}
		}
		s.addMessage(&message{Heartbeat: h}, nil)
	})
}

// The methods from here on need s.mu.

func (s *sender) addMessage(m *message, tail []byte) {
	line, err := json.Marshal(m, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		s.post() // it may need a whole envelope
		s.makeRoom(s.all)
		s.all.records = appendRecord(s.all.records, recordMessage, append(line, '\n'), tail)
	}
}

// makeRoom comes before a record is added to a route.
func (s *sender) makeRoom(r *route) {
	if len(r.records) >= envelopeSize {
		s.post()
	}
	if len(r.records) == 0 {
		r.reviewChains()
		s.filled = append(s.filled, r)
		if r == s.all { // a publisher's events go that way before they go any other
			last := len(s.filled) - 1
			s.filled[0], s.filled[last] = r, s.filled[0]
		}
	}
}

// post sends the records of all routes.
func (s *sender) post() {
	for _, r := range s.filled {
		s.noteLoss(r)
		s.seq++
		e := envelope{from: s.bus.Name(), seq: s.seq, previous: r.last, firstChain: r.firstChain, time: time.Now(), records: r.records}
		s.buffer = e.append(s.buffer[:0])
		s.bus.Send(r.name, s.buffer)
		r.last, r.records = s.seq, r.records[:0]
	}
	clear(s.filled)
	s.filled = s.filled[:0]
}

// noteLoss uses up a number, as an envelope would that never arrives.
func (s *sender) noteLoss(r *route) {
	if r.lost.Swap(false) {
		s.seq++
		r.last = s.seq
	}
}
