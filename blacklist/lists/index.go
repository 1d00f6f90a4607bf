package lists

import (
	"hash/maphash"
	"math/bits"
	"slices"
)

// An index maps paths to terms. In a big list a lookup's cost is its cache
// misses, of which a Go map takes several for each prefix length tried. Here an
// absent path is nearly always turned away by a filter of two bytes an
// entry, which stays in cache, and a present one reads one slot and not the
// path itself.
type index struct {
	filter []uint64 // a Bloom filter with all of a path's bits in one word
	slots  []slot   // probed in order from a path's home; never over two thirds full
	added  int      // since the filter was new; it cannot forget
}

// A slot knows its path by 128 bits of hash, under seeds that nobody outside knows.
type slot struct {
	hash, check uint64
	*terms      // nil in a free slot
}

var hashSeed, checkSeed = maphash.MakeSeed(), maphash.MakeSeed()

func newIndex(capacity int) index {
	return index{filter: make([]uint64, capacity/4+1), slots: make([]slot, capacity*3/2+2)}
}

func (x *index) clone() index { return index{slices.Clone(x.filter), slices.Clone(x.slots), x.added} }

// scale maps a hash, by its high bits, to a number below n.
func scale(hash uint64, n int) int {
	high, _ := bits.Mul64(hash, uint64(n))
	return int(high)
}

func (x *index) filterBits(hash uint64) (word *uint64, mask uint64) {
	return &x.filter[scale(hash, len(x.filter))], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63)
}

func (x *index) next(i int) int {
	if i+1 == len(x.slots) {
		return 0
	}
	return i + 1
}

// place returns the slot that has these hashes, or else the free one for them.
func (x *index) place(hash, check uint64) int {
	i := scale(hash, len(x.slots))
	for x.slots[i].terms != nil && (x.slots[i].hash != hash || x.slots[i].check != check) {
		i = x.next(i)
	}
	return i
}

func hashOf(p []byte) uint64 { return maphash.Bytes(hashSeed, p) }

// sift sets to zero the hashes whose paths may be present. It has no branch,
// so the processor waits for all the filter's words at once.
func (x *index) sift(hashes []uint64) {
	for i, hash := range hashes {
		word, mask := x.filterBits(hash)
		hashes[i] = mask &^ *word
	}
}

// get takes a path as bytes, so that a lookup allocates nothing.
func (x *index) get(p []byte) *terms {
	hash := hashOf(p)
	if word, mask := x.filterBits(hash); *word&mask != mask {
		return nil
	}
	return x.slots[x.place(hash, maphash.Bytes(checkSeed, p))].terms
}

func slotOf(e entry) slot {
	return slot{maphash.String(hashSeed, string(e.path)), maphash.String(checkSeed, string(e.path)), e.terms}
}

func (x *index) set(e entry) {
	if (x.added+1)*3 > len(x.slots)*2 {
		kept := slices.DeleteFunc(x.slots, func(s slot) bool { return s.terms == nil })
		*x = newIndex(2*len(kept) + 8)
		for _, s := range kept {
			x.fill(s)
		}
	}
	x.fill(slotOf(e))
}

func (x *index) fill(s slot) {
	word, mask := x.filterBits(s.hash)
	*word |= mask
	x.slots[x.place(s.hash, s.check)] = s
	x.added++
}

func (x *index) delete(e entry) {
	gone := slotOf(e)
	i := x.place(gone.hash, gone.check)
	x.slots[i] = slot{}
	// The slots up to the next free one may have been pushed past this one.
	for i = x.next(i); x.slots[i].terms != nil; i = x.next(i) {
		s := x.slots[i]
		x.slots[i] = slot{}
		x.slots[x.place(s.hash, s.check)] = s
	}
}
