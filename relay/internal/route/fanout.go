package route

import (
	"math/bits"
	"sync"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

// A subset has a bit for each leaf of a packet.
type subset [pla.MaxLeaves / 64]uint64

func (s *subset) appendPositions(dst []int) []int {
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			dst = append(dst, i*64+bits.TrailingZeros64(word))
		}
	}
	return dst
}

// A share is what one subscription gets of a packet.
type share struct {
	slot   int32
	events int
	leaves subset
}

// A fanout is the scratch space for forwarding one packet.
type fanout struct {
	indexes   filter.Indexes[int32]
	hits      []int32
	shares    []share
	shareOf   []int32 // by slot: one more than the position in shares, or 0
	positions []int
	scratch   []byte
	encoded   map[subset]outbox.Delivery // subscribers with the same share get the same bytes
	delivery  outbox.Delivery
}

var fanouts = sync.Pool{New: func() any { return &fanout{encoded: map[subset]outbox.Delivery{}} }}

// Forward sends each subscription the admitted events of b that it matches, with
// their proof. frame is the buffer that b was parsed from.
func (t *Table) Forward(b *admission.Burst, frame *outbox.Buffer) {
	f := fanouts.Get().(*fanout)
	defer fanouts.Put(f)
	t.mu.RLock()
	defer t.mu.RUnlock()
	if f.indexes = t.filters.For(f.indexes[:0], b.Type); len(f.indexes) == 0 {
		return
	}
	f.match(t, b)
	for i := range f.shares {
		s := &f.shares[i]
		sub := &t.slots[s.slot]
		if f.shareOf[s.slot] = 0; sub.to.Drops(sub.claim.Subject, s.events) {
			continue
		}
		f.delivery = f.encode(&s.leaves, b, frame)
		f.delivery.Subject, f.delivery.Publisher = sub.claim.Subject, b.Publisher
		sub.to.Deliver(&f.delivery)
	}
	for _, d := range f.encoded {
		if d.Buffer != frame {
			d.Buffer.Release()
		}
	}
	clear(f.encoded)
}

func (f *fanout) match(t *Table, b *admission.Burst) {
	if missing := len(t.slots) - len(f.shareOf); missing > 0 {
		f.shareOf = append(f.shareOf, make([]int32, missing)...)
	}
	f.shares = f.shares[:0]
	by := b.Publisher.Signer()
	for i, e := range b.Admitted {
		f.hits = f.indexes.Match(f.hits[:0], e, by)
		at := b.Positions[i]
		for _, slot := range f.hits {
			if !t.slots[slot].claim.Scope.Allows(e, by) {
				continue
			}
			if f.shareOf[slot] == 0 {
				f.shares = append(f.shares, share{slot: slot})
				f.shareOf[slot] = int32(len(f.shares))
			}
			s := &f.shares[f.shareOf[slot]-1]
			s.leaves[at/64] |= 1 << (at % 64)
			s.events++
		}
	}
}

func (f *fanout) encode(leaves *subset, b *admission.Burst, frame *outbox.Buffer) outbox.Delivery {
	d, ok := f.encoded[*leaves]
	if ok {
		return d
	}
	f.positions = leaves.appendPositions(f.positions[:0])
	d = outbox.Delivery{Packet: b.Bytes(), Buffer: frame, Events: len(f.positions)}
	if len(f.positions) < len(b.Leaves) {
		f.scratch = b.AppendSubset(f.scratch[:0], f.positions)
		d.Buffer = outbox.NewBuffer(len(f.scratch))
		d.Buffer.B = append(d.Buffer.B, f.scratch...)
		d.Packet = d.Buffer.B
	}
	f.encoded[*leaves] = d
	return d
}
