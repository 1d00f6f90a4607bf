package mesh

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/pla"
)

// A page of the ledger is turned after this long or this many words, and the one before is kept.
const (
	pageLife  = 10 * time.Second
	pageWords = 1 << 18
)

// A ledger remembers exactly which events have lately come through a transit relay. The
// duplicate window cannot tell, since it knows only how far each stream has come.
type ledger struct {
	mu    sync.Mutex
	pages [2]page   // the current one first
	from  time.Time // nothing since has been forgotten
}

type page struct {
	began   time.Time
	words   int
	streams map[streamKey][]word
}

type streamKey struct {
	signer [32]byte
	id     pla.StreamID
}

// A word has a bit for each of the 64 sequence numbers from 64 times its index.
type word struct{ index, bits uint64 }

func search(words []word, seq uint64) (int, bool) {
	return slices.BinarySearchFunc(words, seq/64, func(w word, index uint64) int { return cmp.Compare(w.index, index) })
}

func (l *ledger) note(now time.Time, p *pla.Packet) {
	l.mu.Lock()
	defer l.mu.Unlock()
	current := &l.pages[0]
	if current.streams == nil || current.words >= pageWords || now.Sub(current.began) >= pageLife {
		if l.pages[1].streams != nil {
			l.from = current.began
		}
		l.pages = [2]page{{began: now, streams: map[streamKey][]word{}}, *current}
	}
	key := streamKey{p.Signer, p.Stream}
	words, at := current.streams[key], -1
	for _, leaf := range p.Leaves {
		seq := p.First + uint64(leaf.Index)
		if at < 0 || words[at].index != seq/64 {
			var found bool
			if at, found = search(words, seq); !found {
				words = slices.Insert(words, at, word{index: seq / 64})
				current.words++
			}
		}
		words[at].bits |= 1 << (seq % 64)
	}
	current.streams[key] = words
}

// lacks reports whether an event has surely not come since a time.
func (l *ledger) lacks(since time.Time, stream streamKey, seq uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.pages {
		if at, found := search(p.streams[stream], seq); found && p.streams[stream][at].bits>>(seq%64)&1 == 1 {
			return false
		}
	}
	return !l.from.After(since)
}
