package admission

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/blacklist/evidence"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// No stream is forgotten early, since that would let a replay through; new ones are refused instead.
const (
	maxIdentityStreams = 8192
	maxStreams         = 1 << 20 // past it, only an identity with fewStreams gets another
	fewStreams         = 8
)

// An identityState is what the connections of one identity share, besides budgets.
type identityState struct {
	reading atomic.Int64 // bytes of large frames being read

	claimsMu sync.Mutex  // is never taken for a packet of events, unless a claim has expired
	claims   [2]claimSet // subscriptions, advertisements

	mu       sync.Mutex // is held only briefly
	streams  *pla.Window[history]
	witness  *evidence.Witness // once it has published
	refusals int               // runs in the streams' histories
}

type stream = pla.Stream[history]

func newIdentityState() *identityState {
	return &identityState{streams: pla.NewWindow[history](maxIdentityStreams)}
}

func (id *identityState) claimsOf(kind pla.Kind) *claimSet {
	return &id.claims[kind-pla.KindSubscription]
}

// findStream returns nil for a stream that is not known.
func (id *identityState) findStream(h *pla.Header) *stream {
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.streams.Find(h)
}

// openStream returns the stream of a verified burst, which it starts if need be. all counts every identity's.
func (id *identityState) openStream(now time.Time, b *Burst, all *atomic.Int64) (*stream, *wire.Refusal) {
	id.mu.Lock()
	defer id.mu.Unlock()
	isNew := id.streams.Find(&b.Header) == nil
	if isNew && b.aheadOf(0) {
		return nil, errOutOfOrder
	}
	s, r := openStream(now, id.streams, &b.Header, all, maxStreams, errStreams)
	if isNew && r == nil {
		s.State.floor = b.First
	}
	return s, r
}

// openStream returns full for a new stream that the window has no room for, or that would take
// a count of many windows' streams past most.
func openStream[T any](now time.Time, w *pla.Window[T], h *pla.Header, count *atomic.Int64, most int64, full *wire.Refusal) (*pla.Stream[T], *wire.Refusal) {
	isNew := w.Find(h) == nil
	if isNew && count.Load() >= most && w.Live(now) >= fewStreams {
		return nil, full
	}
	s, err := w.Open(h, now)
	if err != nil {
		return nil, full
	}
	if isNew {
		count.Add(1)
	}
	return s, nil
}

// recordAnswer needs the stream's lock.
func (id *identityState) recordAnswer(s *stream, x wire.Exception) {
	id.mu.Lock()
	defer id.mu.Unlock()
	s.State.record(x, &id.refusals)
}

// noteSigned returns the proof of a flood, if the identity's packets so far make one.
func (id *identityState) noteSigned(b *Burst) (_ []byte, why string) {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.witness == nil {
		id.witness = new(evidence.Witness)
	}
	return id.witness.Note(&b.Packet, b.Publisher)
}

// pruneStreams returns how many are still live.
func (id *identityState) pruneStreams(now time.Time) (live int) {
	id.mu.Lock()
	defer id.mu.Unlock()
	live = id.streams.Live(now)
	if id.refusals > 0 {
		id.refusals = 0
		for s := range id.streams.All() {
			id.refusals += len(s.State.runs)
		}
	}
	return live
}
