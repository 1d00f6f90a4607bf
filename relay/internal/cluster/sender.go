package cluster

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/relay/internal/store"
)

// maxQueued is how many bytes of events may wait for the sender before publishers wait too.
const maxQueued = 4 << 20

// A sender numbers one process's messages, so that the others can tell a loss or a replay.
type sender struct {
	bus     *store.Bus
	queue   async.Queue[*events]
	queued  atomic.Int64 // bytes
	due     chan struct{}
	charges async.Queue[charge]

	mu     sync.Mutex
	seq    uint64
	buffer bytes.Buffer
}

// queueEvents is for a publisher's goroutine. It takes no lock unless NATS is behind.
func (s *sender) queueEvents(e *events) {
	behind := s.queued.Add(e.size()) > maxQueued
	s.queue.Push(e)
	if behind {
		s.flush()
	} else {
		async.Wake(s.due)
	}
}

func (e *events) size() int64 { return int64(len(e.Chain) + len(e.packet)) }

// run sends the events and the charges that are queued, until ctx ends.
func (s *sender) run(ctx context.Context) {
	chargesDue := time.Tick(chargeEvery)
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.due:
			s.flush()
		case <-chargesDue:
			s.sendCharges()
		}
	}
}

func (s *sender) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.queue.Drain(nil) {
		s.write(&message{Events: e}, e.packet)
		s.queued.Add(-e.size())
	}
}

// send puts a message after the events that are queued, so that no claim ends before its events.
func (s *sender) send(m *message, tail []byte) {
	s.flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.write(m, tail)
}

// write needs s.mu.
func (s *sender) write(m *message, tail []byte) {
	s.seq++
	m.From, m.Seq, m.Time = s.bus.Name(), s.seq, time.Now().UnixMilli()
	s.buffer.Reset()
	if json.MarshalWrite(&s.buffer, m, jsontext.AllowInvalidUTF8(true)) == nil {
		s.buffer.WriteByte('\n')
		s.buffer.Write(tail)
		s.bus.Send(s.buffer.Bytes())
	}
}
