package filter

import (
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter/region"
)

// A branch holds the edges that leave a node along one dimension.
type branch[T comparable] struct {
	dim      region.Dimension
	texts    table[string, T]
	numbers  table[uint32, T] // and the other values that are not text
	prefixes *prefixTable[T]

	numberSpans *spanTree[uint64, T]
	textSpans   *spanTree[string, T]
}

func (b *branch[T]) isEmpty() bool {
	return b.texts.used+b.numbers.used == 0 && b.prefixes == nil && b.numberSpans == nil && b.textSpans == nil
}

func (b *branch[T]) value(p *region.Point) slot[T] {
	if p.Kind == region.Text {
		return b.texts.get(textKey(p.Text))
	}
	return b.numbers.get(numberKey(p))
}

// someKey returns the key of one of the filters under b.
func (b *branch[T]) someKey() T {
	switch {
	case b.texts.used > 0:
		return b.texts.first().someKey()
	case b.numbers.used > 0:
		return b.numbers.first().someKey()
	case b.prefixes != nil:
		return b.prefixes.slots.first().someKey()
	case b.numberSpans != nil:
		return b.numberSpans.slot.someKey()
	default:
		return b.textSpans.slot.someKey()
	}
}

// match follows the edges that hold p.
func (b *branch[T]) match(dst []T, p *region.Point, e event.Event, by *Signer, w *walk[T]) []T {
	if s := b.value(p); !s.isEmpty() {
		dst = s.match(dst, e, by, w)
	}
	if p.Kind == region.Number && b.numberSpans != nil {
		dst = b.numberSpans.match(dst, p.Major, e, by, w)
	}
	if p.Kind == region.Text && b.prefixes != nil {
		for _, size := range b.prefixes.sizes {
			if size <= len(p.Text) {
				dst = b.prefixes.slots.get(textKey(p.Text[:size])).match(dst, e, by, w)
			}
		}
	}
	if p.Kind == region.Text && b.textSpans != nil {
		dst = b.textSpans.match(dst, min(p.Text, lastText), e, by, w)
	}
	return dst
}

// matchEach follows the edges that hold any element of b's array.
func (b *branch[T]) matchEach(dst []T, e event.Event, by *Signer, w *walk[T]) []T {
	array, _ := e.Field(b.dim.Value().Name)
	w.mayRepeat = true
	for element := range array.Elements() {
		var p region.Point
		b.dim.Project(&p, element.Value())
		dst = b.match(dst, &p, e, by, w)
	}
	return dst
}

// blame appends a key from under b if dst has not grown from its length before, and the walk asks for that.
func (b *branch[T]) blame(dst []T, before int, w *walk[T]) []T {
	if len(dst) == before && w.blames() {
		return append(dst, b.someKey())
	}
	return dst
}

func (b *branch[T]) get(k key) slot[T] {
	switch {
	case k.shape == shapeValue:
		return b.value(&k.lo)
	case k.shape == shapePrefix && b.prefixes == nil:
		return slot[T]{}
	case k.shape == shapePrefix:
		return b.prefixes.slots.get(textKey(k.lo.Text))
	case k.lo.Kind == region.Number:
		return b.numberSpans.get(k.lo.Major, k.hi.Major)
	default:
		return b.textSpans.get(k.lo.Text, k.hi.Text)
	}
}

// put stores s under k, or deletes k if s is empty. It copies strings, because a
// key may outlive the filter that brought it.
func (b *branch[T]) put(k key, s slot[T]) {
	switch lo := strings.Clone(k.lo.Text); {
	case k.shape == shapePrefix:
		b.prefixes = b.prefixes.put(lo, s)
	case k.shape == shapeSpan && k.lo.Kind == region.Number:
		b.numberSpans = b.numberSpans.put(k.lo.Major, k.hi.Major, s)
	case k.shape == shapeSpan:
		b.textSpans = b.textSpans.put(lo, strings.Clone(k.hi.Text), s)
	case k.lo.Kind == region.Text:
		word, extra := textKey(lo)
		b.texts.put(word, extra, s)
	default:
		word, extra := numberKey(&k.lo)
		b.numbers.put(word, extra, s)
	}
}

// remove takes e from under all the keys of s, and reports whether it was there.
func (b *branch[T]) remove(e *entry[T], s region.Set, at path) bool {
	for k := range keys(s) {
		under := b.get(k)
		old := under
		if !under.remove(e, at) {
			return false
		}
		if under != old {
			b.put(k, under)
		}
	}
	return true
}

// overlapShare estimates the share of b's ranges that overlap s. With few ranges to
// go by, it leans toward none, so that a new dimension gets tried.
func (b *branch[T]) overlapShare(s region.Set) float64 {
	if b == nil {
		return 0
	}
	share := 0.0
	for k := range keys(s) {
		var hits, of int
		switch {
		case k.shape == shapePrefix && b.prefixes != nil:
			hits, of = oneIf(!b.get(k).isEmpty()), b.prefixes.slots.used
		case k.shape == shapeSpan && k.lo.Kind == region.Number:
			hits, of = b.numberSpans.sample(k.lo.Major, k.hi.Major, sampleDepth)
		case k.shape == shapeSpan:
			hits, of = b.textSpans.sample(k.lo.Text, k.hi.Text, sampleDepth)
		}
		// A range that all filters share is one key, however many are under it.
		if hits == of && hits > 0 && b.get(k).node != nil {
			return 1
		}
		share += float64(hits) / float64(of+1)
	}
	return min(share, 1)
}

// A prefixTable finds the prefixes of a string with one lookup for each size in use.
type prefixTable[T comparable] struct {
	slots  table[string, T]
	sizes  []int
	counts []int // of the prefixes of each size
}

// put returns the table, which is nil when empty.
func (t *prefixTable[T]) put(prefix string, s slot[T]) *prefixTable[T] {
	if t == nil {
		t = new(prefixTable[T])
	}
	i, found := slices.BinarySearch(t.sizes, len(prefix))
	if !found {
		t.sizes, t.counts = slices.Insert(t.sizes, i, len(prefix)), slices.Insert(t.counts, i, 0)
	}
	before := t.slots.used
	word, extra := textKey(prefix)
	t.slots.put(word, extra, s)
	if t.slots.used == 0 {
		return nil
	}
	t.counts[i] += t.slots.used - before
	if t.counts[i] == 0 {
		t.sizes, t.counts = slices.Delete(t.sizes, i, i+1), slices.Delete(t.counts, i, i+1)
	}
	return t
}
