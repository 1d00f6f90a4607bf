package region

import (
	"cmp"
	"encoding/binary"
	"math"
	"strings"
	"unique"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

// An Element is what a membership test looks for in an array: one value, or any in a bucket.
type Element struct{ unique.Handle[element] }

type element struct {
	value Point  // zero for a bucket
	json  string // the one spelling that a string has in an array; "" for any other
	first uint64 // the least hash in the bucket, or the value's own
	bits  int    // of the bucket's number; 64 for a value
}

// ElementEqual returns the elements that equal v.
func ElementEqual(v event.Value) Element {
	e := element{first: hashElement(v), bits: 64}
	e.value.SetValue(v)
	if v.Kind() == event.KindString {
		e.json = v.String()
	}
	return Element{unique.Make(e)}
}

// ElementIn returns the elements whose hashes have k as their top bits.
func ElementIn(k uint64, bits int) Element {
	return Element{unique.Make(element{first: k << (64 - bits), bits: bits})}
}

// hashElement is [Hash] for any scalar, and is part of the wire format too.
func hashElement(v event.Value) uint64 {
	if v.Kind() == event.KindString {
		return Hash(v.Text())
	}
	var buf [8]byte
	if f := choose(v.Bool(), 1, v.Float()); f != 0 {
		binary.BigEndian.PutUint64(buf[:], math.Float64bits(f))
	}
	return Hash(string(buf[:]))
}

// IsBucket reports whether e is a bucket and not one value.
func (e Element) IsBucket() bool { return e.Value().value.Kind == 0 }

func (e *element) holdsHash(h uint64) bool { return (h^e.first)>>(64-e.bits) == 0 }

// Implies reports whether an array that has e is sure to have other.
func (e Element) Implies(other Element) bool {
	a, b := e.Value(), other.Value()
	return e == other || other.IsBucket() && a.bits >= b.bits && b.holdsHash(a.first)
}

func (e Element) compare(other Element) int {
	if e == other {
		return 0
	}
	a, b := e.Value(), other.Value()
	return cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(a.bits, b.bits), a.value.Compare(&b.value))
}

// In returns whether f has the element, or [Missing] if f is no array.
func (e Element) In(f event.Field) Kinds {
	if f.Form() != layout.Array {
		return Missing
	}
	want := e.Value()
	if !strings.Contains(f.JSON(), want.json) { // far quicker than reading each element
		return False
	}
	for item := range f.Elements() {
		var p Point
		v := item.Value()
		p.SetValue(v)
		if p == want.value || want.value.Kind == 0 && p.Kind != Missing && want.holdsHash(hashElement(v)) {
			return True
		}
	}
	return False
}

// Set returns the view in which to look up each of an array's elements, and where e lies in it.
func (e Element) Set() (View, Set) {
	want := e.Value()
	if e.IsBucket() {
		return EachHashed, Bucket(want.first>>(64-want.bits), want.bits)
	}
	return Each, Compared(Equal, want.value)
}

// Span returns the bucket on an [EachHashed] axis that holds e.
func (e Element) Span() Span {
	want := e.Value()
	return Buckets(want.first, want.first, min(want.bits, 32))
}
