package journal

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// maxStreams is more than the gate lets live at once.
	maxStreams = 1 << 22
	// maxWords bounds an eventSet.
	maxWords = 1 << 17
)

// storedStreams is how far each stream that can still be sent again is in the logs, and which
// events are there as held or as released.
type storedStreams struct {
	mu       sync.Mutex
	streams  *pla.Window[int64] // with the heldAt of the last entry that is held
	held     eventSet
	released eventSet
	packet   pla.Packet
}

func newStoredStreams() *storedStreams {
	return &storedStreams{streams: pla.NewWindow[int64](maxStreams)}
}

// add passes over a stream that it has no room for: twice is better than never, and
// subscribers drop duplicates. Of a batch that is old, it notes only the releases.
func (s *storedStreams) add(now time.Time, b *batch, old bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &s.packet
	for _, e := range b.entries {
		if old && !e.mark.Released() || p.Parse(e.packet) != nil {
			continue
		}
		if e.mark.Released() {
			s.released.addAll(p)
			continue
		}
		stream, err := s.streams.Open(&p.Header, now)
		if err != nil {
			continue
		}
		stream.Take(seqOf(p, len(p.Leaves)-1))
		if e.mark.Held() {
			stream.State = e.heldAt
			s.held.addAll(p)
		}
	}
}

// unstored appends the entries that store what no log has of e: none, e itself, or parts of it.
// The gate does not know of what was stored before a restart, or by another process. staged has
// the releases that share this write.
func (s *storedStreams) unstored(dst []entry, e entry, staged *eventSet) []entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &s.packet
	if p.Parse(e.packet) != nil {
		return append(dst, e)
	}
	release, next := e, uint64(0)
	if stream := s.streams.Find(&p.Header); stream != nil && !e.mark.Released() {
		release.mark, release.heldAt, next = wire.MarkReleased, stream.State, stream.Next()
	}
	if !e.mark.Released() && seqOf(p, 0) >= next {
		return append(dst, e)
	}
	var released, fresh []int
	for i := range p.Leaves {
		switch seq := seqOf(p, i); {
		case !e.mark.Released() && seq >= next:
			fresh = append(fresh, i)
		case s.released.has(p, seq) || staged.has(p, seq):
		case e.mark.Held():
			if !s.held.has(p, seq) {
				s.released.add(p, seq) // every reader has it from its first coming
			}
		// An event that was held at first may pass when it is sent again, and then no other release follows.
		case e.mark.Released() || s.held.has(p, seq):
			released = append(released, i)
			staged.add(p, seq)
		}
	}
	return appendCut(appendCut(dst, release, p, released), e, p, fresh)
}

// appendCut appends e with only some leaves of its packet p, unless that is none.
func appendCut(dst []entry, e entry, p *pla.Packet, positions []int) []entry {
	if len(positions) == 0 {
		return dst
	}
	if len(positions) < len(p.Leaves) {
		// Verifying builds the tree that a proof is cut from.
		if key, err := pla.NewPublicKey(p.Signer[:]); err == nil && p.Verify(key) == nil {
			e.packet = p.AppendSubset(nil, positions)
		}
	}
	return append(dst, e)
}

func seqOf(p *pla.Packet, position int) uint64 { return p.First + uint64(p.Leaves[position].Index) }

// An eventSet has a bit for each event, in words of 64 neighbours in a stream. When it is full it
// forgets the word that was added to longest ago. Its zero value is empty.
type eventSet struct {
	words *simplelru.LRU[wordKey, uint64]
}

type wordKey struct {
	signer [32]byte
	stream pla.StreamID
	expiry int64 // after which the signer may use the stream's id again
	word   uint64
}

func wordOf(p *pla.Packet, seq uint64) wordKey {
	return wordKey{p.Signer, p.Stream, p.Expiry.UnixNano(), seq / 64}
}

func (s *eventSet) has(p *pla.Packet, seq uint64) bool {
	if s.words == nil {
		return false
	}
	word, _ := s.words.Peek(wordOf(p, seq))
	return word&(1<<(seq%64)) != 0
}

func (s *eventSet) add(p *pla.Packet, seq uint64) {
	if s.words == nil {
		s.words, _ = simplelru.NewLRU[wordKey, uint64](maxWords, nil) // fails only on a size below 1
	}
	key := wordOf(p, seq)
	word, _ := s.words.Peek(key)
	s.words.Add(key, word|1<<(seq%64))
}

func (s *eventSet) addAll(p *pla.Packet) {
	for i := range p.Leaves {
		s.add(p, seqOf(p, i))
	}
}
