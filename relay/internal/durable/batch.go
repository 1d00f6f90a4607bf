package durable

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/journal"
)

const (
	// verifyTogether is how many signatures are verified in one step.
	verifyTogether = 16
	// cacheSize bounds the verified batches that readers share, in bytes.
	cacheSize = 32 << 20
	// cacheLife keeps readers that come now and then from filling the cache with what nobody will read again.
	cacheLife = 30 * time.Second
)

// A batch is one of a log, with the packets that have been verified. It is immutable.
type batch struct {
	stamp, previous int64
	entries         []journal.Entry // as they were stored
	packets         []*packet
	unverified      []int         // the places of the entries that are not sound
	withheld        []wire.Reason // why the log's relay has left events out
	trust           *authority.Trust
	size            int64
}

// A packet has all of its events in Admitted. Whether they may still be delivered is judged each time.
type packet struct {
	admission.Burst
	place  int  // in the batch
	copied bool // it has current values that were stored before, and is no news
	// sound checks the signature, once. It is nil if that has been done.
	sound func() bool
}

func (p *packet) isSound() bool { return p.sound == nil || p.sound() }

// verify checks signatures, and credentials as of the signed time. If there are ingresses, a packet
// must have entered at one of them. lazy leaves each signature until a reader wants its packet, since
// most of a log of all types is for none. It returns nil if ctx ends first.
func (s *Service) verify(ctx context.Context, t *turn, stored *journal.Batch, ingresses []identity.ID, lazy bool) *batch {
	b := &batch{stamp: stored.Stamp, previous: stored.Previous, entries: stored.Entries, trust: s.setup.Authority.Trust(), size: 256}
	var (
		signatures pla.Batch
		pending    []*packet
		publishers = map[string]*identity.Credential{}
	)
	for place, e := range stored.Entries {
		if !t.work(ctx) {
			return nil
		}
		if len(e.Packet) > 0 {
			b.size += int64(len(e.Packet) + len(e.Chain))
			if publishers[e.Chain] == nil {
				publishers[e.Chain] = s.setup.Authority.Verify(e.Chain)
			}
			p := &packet{Burst: admission.Burst{Publisher: publishers[e.Chain], HeldAt: e.HeldAt}, place: place, copied: e.Copied != 0}
			p.Mark = e.Mark
			switch {
			case !p.parse(e.Packet, ingresses):
				b.unverified = append(b.unverified, place)
			case lazy:
				p.sound = sync.OnceValue(func() bool { return p.Verify(s.keys.Of(p.Publisher.Key())) == nil })
				b.packets, b.size = append(b.packets, p), b.size+p.CloneSize(nil)
			default:
				signatures.Add(&p.Packet, s.keys.Of(p.Publisher.Key()))
				pending = append(pending, p)
			}
		}
		if len(pending) == verifyTogether || place == len(stored.Entries)-1 {
			b.add(pending, signatures.Verify(nil))
			pending = pending[:0]
		}
	}
	return b
}

// parse reports whether the packet is sound but for its signature.
func (p *packet) parse(raw []byte, ingresses []identity.ID) bool {
	by := p.Publisher
	if by == nil || p.Parse(raw) != nil || !p.Kind.HasEvents() || p.Credential != by.Hash() || by.ValidAt(p.Time) != nil {
		return false
	}
	if len(ingresses) > 0 && !slices.Contains(ingresses, p.Ingress) {
		return false
	}
	p.DecodeAll()
	return len(p.Admitted) == len(p.Leaves)
}

func (b *batch) add(packets []*packet, results []error) {
	for i, p := range packets {
		if results[i] != nil {
			b.unverified = append(b.unverified, p.place)
			continue
		}
		b.packets = append(b.packets, p)
		b.size += p.CloneSize(nil)
	}
}

// A batchCache lets readers that are near each other in one of this relay's logs verify it once.
// The zero batchCache is empty.
type batchCache struct {
	mu      sync.Mutex
	batches lru.Cache[cacheKey, cachedBatch]
	size    int64
}

// A cacheKey names a batch by the stamp of the one before.
type cacheKey struct {
	log      *journal.Log
	previous int64
}

type cachedBatch struct {
	*batch
	next  uint64 // the number of the one after
	added time.Time
}

// get returns no batch unless it was verified under the same trust.
func (c *batchCache) get(key cacheKey, trust *authority.Trust) cachedBatch {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.batches != nil {
		if b, ok := c.batches.Get(key); ok && b.trust == trust {
			return b
		}
	}
	return cachedBatch{}
}

func (c *batchCache) put(log *journal.Log, b cachedBatch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.batches == nil {
		c.batches = lru.New(math.MaxInt, func(_ cacheKey, b cachedBatch) { c.size -= b.size })
	}
	key := cacheKey{log, b.previous}
	c.batches.Remove(key)
	c.batches.Add(key, b)
	c.size += b.size
	for {
		_, oldest, found := c.batches.GetOldest()
		if !found || c.size <= cacheSize && b.added.Sub(oldest.added) < cacheLife {
			return
		}
		c.batches.RemoveOldest()
	}
}

func (c *batchCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.batches, c.size = nil, 0
}
