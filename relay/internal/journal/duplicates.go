package journal

import (
	"sync"
	"time"

	"github.com/weir-relay/weir/pla"
)

// maxStreams is more than the gate lets live at once.
const maxStreams = 1 << 22

// storedStreams is how far each stream that can still be sent again is in the logs.
type storedStreams struct {
	mu      sync.Mutex
	streams *pla.Window[struct{}]
	packet  pla.Packet
}

// add passes over a stream that it has no room for: twice is better than never, and
// subscribers drop duplicates.
func (s *storedStreams) add(now time.Time, b *batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &s.packet
	for _, e := range b.entries {
		if p.Parse(e.packet) != nil {
			continue
		}
		if stream, err := s.streams.Open(&p.Header, now); err == nil {
			stream.Take(p.First + uint64(p.Leaves[len(p.Leaves)-1].Index))
		}
	}
}

// next returns the number after a stream's last stored event, or 0.
func (s *storedStreams) next(h *pla.Header) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stream := s.streams.Find(h); stream != nil {
		return stream.Next()
	}
	return 0
}
