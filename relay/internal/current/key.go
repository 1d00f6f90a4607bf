package current

import (
	"encoding/binary"
	"slices"
	"sort"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/filter/region"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
)

// A key is the values of some attributes, one after another, in a form that sorts as filters
// compare them. A value is its kind, and then a number's 12 bytes or a string's text.

const (
	maxKeySize = 1024
	// textEnd ends a string, in which a zero byte is written as textZero.
	textEnd, textZero = "\x00\x01", "\x00\x02"
	// above, after a value, sorts past every key that starts with that value.
	above = "\xff"
	// memberOverhead is what a member of an event takes beside its name and its value, with room for "1.0" in place of "1".
	memberOverhead = 8
	// maxSpans bounds the stretches of keys that one filter is looked for in.
	maxSpans = 1 << 16
)

var errKeySize = wire.Refuse(wire.TooLarge, "the event's key takes more than %d bytes; shorten its values", maxKeySize)

// appendKey refuses an event that has no key.
func appendKey(dst []byte, paths []string, e event.Event) ([]byte, *wire.Refusal) {
	for _, path := range paths {
		var p region.Point
		p.SetValue(e.Get(path))
		if p.Kind == region.Missing {
			return dst, wire.Refuse(wire.Schema, "the event has no %q, which is in its type's key; give it a string, a number or a boolean there, and do not seal it", path)
		}
		dst = appendPoint(dst, &p)
	}
	if len(dst) > maxKeySize {
		return dst, errKeySize
	}
	return dst, nil
}

// IsBareKey reports whether an event has nothing but the attributes of a key. It may also have a
// topic with no spaces, and a few attributes that repeat its levels, as one that clears a retained message has.
func IsBareKey(e event.Event, paths []string) bool {
	const maxBound, maxBoundName = 8, 32
	size, bound, name := 1, 0, e.Get(layout.Topic).Text() // the 1 is for an empty payload
	for f := range e.All() {
		switch {
		case slices.Contains(paths, f.Name), f.Name == layout.Topic && !strings.Contains(name, " "):
		case bound < maxBound && len(f.Name) <= maxBoundName && !strings.Contains(f.Name, " ") && topic.IsLevel(name, f.Value()):
			bound++
		default:
			return false
		}
		size += (len(f.Name)+memberOverhead)*(1+strings.Count(f.Name, ".")) + len(f.Value().String())
	}
	// A payload or an empty object shows only in the size.
	return len(e.Bytes()) <= size
}

func appendPoint(dst []byte, p *region.Point) []byte {
	switch p.Kind {
	case region.Number:
		return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(append(dst, byte(p.Kind)), p.Major), p.Minor)
	case region.Text, region.Empty:
		return append(append(append(dst, byte(region.Text)), strings.ReplaceAll(p.Text, "\x00", textZero)...), textEnd...)
	default:
		return append(dst, byte(p.Kind))
	}
}

// valueSize returns how many bytes the first value of a key takes.
func valueSize(key string) int {
	switch region.Kinds(key[0]) {
	case region.Number:
		return 1 + 8 + 4
	case region.Text:
		return strings.Index(key, textEnd) + len(textEnd)
	default:
		return 1
	}
}

// A span is the values from lo to before hi.
type span struct{ lo, hi string }

// A keyRange has, for each attribute of a key, the spans in which a filter's events can lie, in order.
type keyRange [][]span

func rangeOf(f *filter.Filter, paths []string) keyRange {
	alternatives := f.Regions(maxSpans)
	r := make(keyRange, len(paths))
	for i, path := range paths {
		axis := region.Axis{Attribute: region.Attribute{Name: path}}.Dimension()
		var spans []region.Span
		for _, terms := range alternatives {
			if at := slices.IndexFunc(terms, func(t region.Term) bool { return t.Dim == axis }); at >= 0 {
				spans = append(spans, terms[at].Spans...)
			} else {
				spans = append(spans, region.WholeAxis)
			}
		}
		for _, s := range region.JoinTouching(spans) {
			r[i] = append(r[i], span{boundText(s.Lo), boundText(s.Hi)})
		}
	}
	return r
}

func boundText(b region.Bound) string {
	text := string(appendPoint(nil, (*region.Point)(&b)))
	if b.Above {
		return text + above
	}
	return text
}

// skip returns "" for a key within the range, and else where the next such key can be.
func (r keyRange) skip(key string) string {
	start := 0
	for _, spans := range r {
		end := start + valueSize(key[start:])
		value := key[start:end]
		i := sort.Search(len(spans), func(i int) bool { return value < spans[i].hi })
		switch {
		case i == len(spans):
			return key[:start] + above
		case value < spans[i].lo:
			return key[:start] + spans[i].lo
		}
		start = end
	}
	return ""
}
