package review

import (
	"cmp"
	"encoding/base64"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// chunkSize bounds the packets of a chunk that has more than one event.
	chunkSize = 256 << 10
	// chunkOverhead stands for the rest of a chunk's record, and for its place in memory.
	chunkOverhead = 1 << 10
	// packetOverhead stands for the JSON around a packet.
	packetOverhead = 64
	// leafOverhead is the most that an event adds to a packet besides its own bytes, its proof included.
	leafOverhead = 48
	// resendable is how long after it was held an event can still be sent again and be fresh.
	resendable = 12 * time.Minute
)

// A chunkRecord is held events of one case that were stored together, and are released together.
type chunkRecord struct {
	subject
	Chain string    `json:"chain"`
	Order int64     `json:"order,string"` // rises from each chunk to the next
	Time  time.Time `json:"time"`
	Why   string    `json:"why"`
	// Due is when slow start releases the events; zero if only an admin can.
	Due time.Time `json:"due,omitzero"`
	// Reported says that they are held for reports, which their publisher is not to notice.
	Reported bool         `json:"reported,omitzero"`
	Packets  []heldPacket `json:"packets"`
}

type heldPacket struct {
	Mark   wire.Mark `json:"mark"`
	Packet []byte    `json:"packet"`
	HeldAt int64     `json:"held_at,string,omitzero"` // as in [admission.Burst]
}

func (p heldPacket) size() int64 {
	return packetOverhead + int64(base64.StdEncoding.EncodedLen(len(p.Packet)))
}

// A chunk is what memory keeps of a chunkRecord. [Queue.mu] guards it, but a stored one changes only in notBefore.
type chunk struct {
	of        *spamCase
	sponsor   string // who is charged, which a new credential can change
	slot      int
	order     int64
	time, due time.Time
	reported  bool
	events    int64
	size      int64 // that it is charged
	spans     []span
	notBefore time.Time // when subscribers and links are back from a restart

	// These are for a chunk that has yet to be stored.
	record  *chunkRecord
	closed  bool // to more packets
	waiters []func(*wire.Refusal)
}

// A span is the events of a stream from first to before next.
type span struct {
	stream      pla.StreamID
	first, next uint64
}

// index returns the chunk of a record that is in a slot, and its grounds.
func (r *chunkRecord) index(slot int) (*chunk, grounds, error) {
	c := &chunk{sponsor: r.Sponsor, slot: slot, order: r.Order, time: r.Time, due: r.Due, reported: r.Reported, size: r.overhead()}
	var p pla.Packet
	for _, held := range r.Packets {
		if err := p.Parse(held.Packet); err != nil {
			return nil, grounds{}, err
		}
		c.events += int64(len(p.Leaves))
		c.size += held.size()
		c.cover(span{p.Stream, p.First + uint64(p.Leaves[0].Index), p.First + uint64(p.Leaves[len(p.Leaves)-1].Index) + 1})
	}
	if c.events == 0 {
		return nil, grounds{}, errors.New("it has no events")
	}
	last, err := event.Decode(p.Leaves[len(p.Leaves)-1].Data)
	return c, grounds{r.Time, r.Why, sampleOf(last)}, err
}

func (r *chunkRecord) overhead() int64 { return chunkOverhead + int64(len(r.Chain)) }

func (c *chunk) cover(s span) {
	if n := len(c.spans) - 1; n >= 0 && c.spans[n].stream == s.stream && c.spans[n].next == s.first {
		c.spans[n].next = s.next
	} else {
		c.spans = append(c.spans, s)
	}
}

// readChunk needs q.mu.
func (q *Queue) readChunk(name string, r *chunkRecord) (changed bool, _ error) {
	slot, err := strconv.Atoi(name)
	if err != nil {
		return false, err
	}
	return true, q.setChunk(slot, r)
}

// setChunk notes what a slot has, which is nothing if r is nil. It needs q.mu.
func (q *Queue) setChunk(slot int, r *chunkRecord) error {
	if old := q.chunks.set(slot, nil); old != nil {
		k := old.of
		k.chunks = without(k.chunks, old)
		q.charge(old, -old.size)
		defer q.tidy(k)
		if k.confirmed(old) && !k.discarding() {
			async.Wake(q.notesDue)
		}
	}
	if r == nil {
		return nil
	}
	c, g, err := r.index(slot)
	if err != nil {
		return err
	}
	k := q.caseOf(r.subject)
	k.update(g)
	at, _ := slices.BinarySearchFunc(k.chunks, c, func(a, b *chunk) int { return cmp.Compare(a.order, b.order) })
	c.of, k.chunks = k, slices.Insert(k.chunks, at, c)
	q.chunks.set(slot, c)
	q.charge(c, c.size)
	q.lastOrder = max(q.lastOrder, c.order)
	if _, at := q.fateOf(c); q.nextRelease.IsZero() || at.Before(q.nextRelease) {
		async.Wake(q.releaseDue)
	}
	return nil
}

func without(chunks []*chunk, c *chunk) []*chunk {
	if i := slices.Index(chunks, c); i >= 0 {
		return slices.Delete(chunks, i, i+1)
	}
	return chunks
}

// charge needs q.mu.
func (q *Queue) charge(c *chunk, bytes int64) { q.roomFor(c.reported).add(c.sponsor, bytes) }

// putChunk stores a record, or deletes the slot's if r is nil. It is for [Queue.change].
func (q *Queue) putChunk(slot int, r *chunkRecord) error {
	if err := put(q.storedChunks, strconv.Itoa(slot), r); err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.setChunk(slot, r)
}

// put deletes the record if value is nil.
func put[V any](table records.Table[V], name string, value *V) error {
	if value == nil {
		return table.Delete(name)
	}
	return table.Put(name, *value)
}

// load returns nil if another process has meanwhile removed the chunk.
func (q *Queue) load(c *chunk) (*chunkRecord, error) {
	r, err := q.storedChunks.Get(strconv.Itoa(c.slot))
	if r == nil || r.Order != c.order {
		return nil, err
	}
	return r, nil
}

// recentSpans returns the events of a case that are stored and may be sent again. It needs q.mu.
func (k *spamCase) recentSpans(now time.Time) (spans []span) {
	for _, c := range slices.Backward(k.chunks) {
		if now.Sub(c.time) > resendable {
			break
		}
		spans = append(spans, c.spans...)
	}
	return spans
}

// without returns a copy that lacks the events in some spans. The gate does not know of those
// that were held before a restart, or by another process.
func (r chunkRecord) without(stored []span) *chunkRecord {
	packets := r.Packets
	r.Packets = nil
	var p pla.Packet
	for _, held := range packets {
		if p.Parse(held.Packet) != nil {
			continue
		}
		keep := positionsOutside(&p, stored)
		if len(keep) == 0 {
			continue
		}
		// Verifying builds the tree that a proof is cut from.
		if len(keep) < len(p.Leaves) && verifies(&p) {
			held.Packet = p.AppendSubset(nil, keep)
		}
		r.Packets = append(r.Packets, held)
	}
	return &r
}

func positionsOutside(p *pla.Packet, spans []span) (positions []int) {
	var overlaps []span
	for _, s := range spans {
		if s.next > p.First && s.first < p.First+uint64(p.Count) && s.stream == p.Stream {
			overlaps = append(overlaps, s)
		}
	}
	for i, leaf := range p.Leaves {
		seq := p.First + uint64(leaf.Index)
		if !slices.ContainsFunc(overlaps, func(s span) bool { return s.first <= seq && seq < s.next }) {
			positions = append(positions, i)
		}
	}
	return positions
}

func verifies(p *pla.Packet) bool {
	key, err := pla.NewPublicKey(p.Signer[:])
	return err == nil && p.Verify(key) == nil
}
