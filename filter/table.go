package filter

import (
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/weir-relay/weir/filter/region"
)

// A table maps keys to slots by open addressing. A large index spends its time
// waiting for memory, and a lookup here touches one place where a Go map touches
// four. The zero table is empty.
type table[X, T comparable] struct {
	cells []cell[X, T] // a power of two, never full
	used  int
}

// A cell's key is word and extra together; only word decides its place.
type cell[X, T comparable] struct {
	word  uint64
	extra X
	slot  slot[T]
}

// minCells is the least size that has a cell to spare when three quarters full.
const minCells = 4

// Secret seeds keep subscribers from choosing keys that collide.
var (
	textSeed = maphash.MakeSeed()
	wordSeed = [2]uint64{rand.Uint64(), rand.Uint64() | 1}
)

// textKey packs a short string into a word, and hashes a longer one.
func textKey(s string) (word uint64, extra string) {
	if len(s) >= 8 {
		return maphash.String(textSeed, s), s
	}
	word = 1
	for i := range len(s) {
		word = word<<8 | uint64(s[i])
	}
	return word, ""
}

// numberKey serves for any point but text. Numbers that differ only in their
// minor part still get different words.
func numberKey(p *region.Point) (word uint64, extra uint32) {
	extra = p.Minor<<8 | uint32(p.Kind)
	return p.Major + uint64(extra)*wordSeed[1], extra
}

func (t *table[X, T]) home(word uint64) int {
	hi, lo := bits.Mul64(word^wordSeed[0], wordSeed[1])
	return int((hi^lo)*0x9e3779b97f4a7c15>>32) & (len(t.cells) - 1)
}

// find returns the place of a key, or the empty one where it would go.
func (t *table[X, T]) find(word uint64, extra X) int {
	for i := t.home(word); ; i = (i + 1) & (len(t.cells) - 1) {
		if c := &t.cells[i]; c.word == word && c.extra == extra || c.slot.isEmpty() {
			return i
		}
	}
}

func (t *table[X, T]) get(word uint64, extra X) slot[T] {
	if t.used == 0 {
		return slot[T]{}
	}
	return t.cells[t.find(word, extra)].slot
}

// first returns a slot of a table that is not empty.
func (t *table[X, T]) first() slot[T] {
	return t.cells[slices.IndexFunc(t.cells, func(c cell[X, T]) bool { return !c.slot.isEmpty() })].slot
}

// put stores s under a key, or deletes the key if s is empty.
func (t *table[X, T]) put(word uint64, extra X, s slot[T]) {
	if 4*t.used >= 3*len(t.cells) {
		t.resize(max(minCells, 2*len(t.cells)))
	}
	i := t.find(word, extra)
	t.used += oneIf(t.cells[i].slot.isEmpty()) - oneIf(s.isEmpty())
	t.cells[i] = cell[X, T]{word, extra, s}
	if !s.isEmpty() {
		return
	}
	// Close the hole, or later keys of the same run could not be found.
	mask := len(t.cells) - 1
	for j := (i + 1) & mask; !t.cells[j].slot.isEmpty(); j = (j + 1) & mask {
		if (j-t.home(t.cells[j].word))&mask >= (j-i)&mask {
			t.cells[i], i = t.cells[j], j
		}
	}
	t.cells[i] = cell[X, T]{}
	if 8*t.used < len(t.cells) && len(t.cells) > minCells {
		t.resize(len(t.cells) / 2)
	}
}

func (t *table[X, T]) resize(size int) {
	old := t.cells
	t.cells = make([]cell[X, T], size)
	for _, c := range old {
		if !c.slot.isEmpty() {
			t.cells[t.find(c.word, c.extra)] = c
		}
	}
}
