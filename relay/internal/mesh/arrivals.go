package mesh

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A generation of arrivals ends after this long or this many words, and the one before is kept.
const (
	generationLife  = 10 * time.Second
	generationWords = 1 << 18
)

// arrivals remember exactly which events have lately come through a transit relay. The
// duplicate window cannot tell, since it knows only how far each stream has come.
type arrivals struct {
	mu          sync.Mutex
	generations [2]generation // the current one first
	from        time.Time     // nothing since has been forgotten
}

type generation struct {
	began   time.Time
	words   int
	streams map[streamKey][]word
}

// A streamKey has the mark, so that an event whose mark was changed on the way counts as missing.
type streamKey struct {
	signer [32]byte
	id     pla.StreamID
	mark   wire.Mark
}

// A word has a bit for each of the 64 sequence numbers from 64 times its index.
type word struct{ index, bits uint64 }

func search(words []word, seq uint64) (int, bool) {
	return slices.BinarySearchFunc(words, seq/64, func(w word, index uint64) int { return cmp.Compare(w.index, index) })
}

func (a *arrivals) note(now time.Time, p *pla.Packet, mark wire.Mark) {
	a.mu.Lock()
	defer a.mu.Unlock()
	current := &a.generations[0]
	if current.streams == nil || current.words >= generationWords || now.Sub(current.began) >= generationLife {
		if a.generations[1].streams != nil {
			a.from = current.began
		}
		a.generations = [2]generation{{began: now, streams: map[streamKey][]word{}}, *current}
	}
	key := streamKey{p.Signer, p.Stream, mark}
	words, at := current.streams[key], -1
	for _, leaf := range p.Leaves {
		seq := p.First + uint64(leaf.Index)
		if at < 0 || words[at].index != seq/64 {
			var found bool
			at, found = search(words, seq)
			if !found {
				words = slices.Insert(words, at, word{index: seq / 64})
				current.words++
			}
		}
		words[at].bits |= 1 << (seq % 64)
	}
	current.streams[key] = words
}

// lacks reports whether an event has surely not come since a time.
func (a *arrivals) lacks(since time.Time, stream streamKey, seq uint64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, p := range a.generations {
		if at, found := search(p.streams[stream], seq); found && p.streams[stream][at].bits>>(seq%64)&1 == 1 {
			return false
		}
	}
	return !a.from.After(since)
}
