package current

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/journal"
)

// A Source is a log, at this relay or another.
type Source struct {
	Relay identity.ID // zero for this one
	Type  string      // the name of the log, or of the part of it that is fetched
	Log   wire.LogID
}

// SourceOf returns that of one of this relay's logs.
func SourceOf(l *journal.Log) Source { return Source{Type: l.Type, Log: l.ID} }

func (s Source) local() bool { return s.Relay == identity.ID{} }

// A packet is one that has values, or deletions. Only its last fields change, under its table's lock.
type packet struct {
	raw     []byte
	leaves  []leaf
	signer  *signer
	index   *index
	source  *sourceState
	typ     string
	stream  pla.StreamID
	first   uint64
	signed  int64 // when
	stored  int64 // the stamp of its batch
	order   int64 // the stamp at which it first entered its log, or was held
	mark    wire.Mark
	deletes bool
	copied  bool

	size, liveSize int32   // the bytes of its events, and of those that are in the index
	cutTo          *packet // has its items, since it became sparse
}

type leaf struct {
	event event.Event
	index uint16 // among those that were signed
}

// read copies an entry's packet, so that its batch can go.
func (p *packet) read(e *journal.Entry, parsed *pla.Packet) bool {
	p.raw = slices.Clone(e.Packet)
	if parsed.Parse(p.raw) != nil {
		return false
	}
	p.typ, p.stream, p.first, p.signed = parsed.Type, parsed.Stream, parsed.First, parsed.Time.UnixNano()
	p.mark, p.deletes, p.copied = e.Mark, parsed.Kind == pla.KindDeletion, e.Copied != 0
	p.leaves = make([]leaf, len(parsed.Leaves))
	for i, l := range parsed.Leaves {
		decoded, err := event.Decode(l.Data)
		if err != nil {
			return false
		}
		p.leaves[i] = leaf{decoded, uint16(l.Index)}
		p.size += int32(len(l.Data))
	}
	return true
}

// entry returns what stores some of p's leaves again.
func (p *packet) entry(places []int) journal.Entry {
	return journal.Entry{Chain: p.signer.String(), Packet: pla.Cut(p.raw, places), Mark: p.mark, HeldAt: p.order, Copied: p.order}
}

// sparse reports whether most of the memory that p takes is for events that have been replaced.
func (p *packet) sparse() bool { return p.size > unitSize && p.liveSize < p.size/2 }

// expired reports whether p has outlived its type's key_ttl, or its hold.
func (p *packet) expired(now time.Time, holdFor time.Duration) bool {
	age := now.Sub(time.Unix(0, p.order))
	return p.index.ttl > 0 && age >= p.index.ttl || p.mark.Held() && age >= holdFor
}

// An item is one publisher's value for a key, or its deletion. A held one stands beside that.
type item struct {
	key    string
	slot   uint64 // the publisher's, plus 1 if the value is held
	packet *packet
	place  uint16 // in packet.leaves
}

func (a item) less(b item) bool {
	order := cmp.Compare(a.key, b.key)
	return order < 0 || order == 0 && a.slot < b.slot
}

func (a item) event() event.Event { return a.packet.leaves[a.place].event }

func (a item) seq() uint64 { return a.packet.first + uint64(a.packet.leaves[a.place].index) }

// compare orders the items of one publisher. Every relay must find the same, since each
// discards the earlier. Their clocks differ, and so the publisher's own decides between them.
func (a item) compare(b item) int {
	p, q := a.packet, b.packet
	wasHeld := (p.mark|q.mark)&(wire.MarkHeld|wire.MarkReleased) != 0 // a hold is stamped before the batch that it joins
	switch {
	case p.stream == q.stream:
		return cmp.Or(cmp.Compare(a.seq(), b.seq()), cmp.Compare(p.order, q.order))
	case p.source != q.source || wasHeld:
		return cmp.Or(cmp.Compare(p.signed, q.signed), cmp.Compare(p.order, q.order))
	default:
		return cmp.Compare(p.order, q.order)
	}
}
