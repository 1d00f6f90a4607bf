package journal

import (
	"time"

	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// maxStreams is more than the gate lets live at once.
	maxStreams = 1 << 22
	// setSize bounds each memory of held or released events, in bytes.
	setSize = 16 << 20
)

// storedStreams is how far each stream that can still be sent again is in the logs, and which
// events are there as held or as released.
type storedStreams struct {
	streams  *pla.Window[int64] // with the heldAt of the last entry that is held
	held     eventset.Set
	released eventset.Set
	staged   eventset.Set // the releases that share the next write
	packet   pla.Packet
}

func newStoredStreams() *storedStreams {
	return &storedStreams{streams: pla.NewWindow[int64](maxStreams), held: eventset.Set{Limit: setSize}, released: eventset.Set{Limit: setSize}}
}

// add passes over a stream that it has no room for: twice is better than never, and
// subscribers drop duplicates.
func (s *storedStreams) add(now time.Time, r run) {
	h := pla.Header{Signer: r.Key.Signer, Stream: r.Key.Stream, Expiry: time.Unix(0, r.Key.Expiry)}
	if r.Key.Mark.Released() {
		s.released.Open(&h).Merge([]eventset.Span{{From: r.Key.First, To: r.End}})
		return
	}
	if !r.matters(now.UnixNano()) {
		return
	}
	stream, err := s.streams.Open(&h, now)
	if err != nil {
		return
	}
	stream.Take(r.End - 1)
	if r.Key.Mark.Held() {
		stream.State = max(stream.State, r.HeldAt)
		s.held.Open(&h).Merge([]eventset.Span{{From: r.Key.First, To: r.End}})
	}
}

// unstored appends the entries that store what no log has of e: none, e itself, or parts of it.
// The gate does not know of what was stored before a restart, or by another process.
func (s *storedStreams) unstored(dst []Entry, e Entry) []Entry {
	p := &s.packet
	if e.Copied != 0 || p.Parse(e.Packet) != nil {
		return append(dst, e)
	}
	release, next := e, uint64(0)
	if stream := s.streams.Find(&p.Header); stream != nil && !e.Mark.Released() {
		release.Mark, release.HeldAt, next = wire.MarkReleased, stream.State, stream.Next()
	}
	if !e.Mark.Released() && seqOf(p, 0) >= next {
		return append(dst, e)
	}
	var released, fresh []int
	wasHeld, wasReleased, isStaged := s.held.Find(&p.Header), s.released.Open(&p.Header), s.staged.Open(&p.Header)
	for i := range p.Leaves {
		switch seq := seqOf(p, i); {
		case !e.Mark.Released() && seq >= next:
			fresh = append(fresh, i)
		case wasReleased.Has(seq) || isStaged.Has(seq):
		case e.Mark.Held():
			if !wasHeld.Has(seq) {
				wasReleased.Add(seq) // every reader has it from its first coming
			}
		// An event that was held at first may pass when it is sent again, and then no other release follows.
		case e.Mark.Released() || wasHeld.Has(seq):
			released = append(released, i)
			isStaged.Add(seq)
		}
	}
	return appendCut(appendCut(dst, release, p, released), e, p, fresh)
}

// appendCut appends e with only some leaves of its packet p, unless that is none.
func appendCut(dst []Entry, e Entry, p *pla.Packet, positions []int) []Entry {
	if len(positions) == 0 {
		return dst
	}
	if len(positions) < len(p.Leaves) {
		if cut := pla.Cut(e.Packet, positions); cut != nil {
			e.Packet = cut
		}
	}
	return append(dst, e)
}

func seqOf(p *pla.Packet, position int) uint64 { return p.First + uint64(p.Leaves[position].Index) }
