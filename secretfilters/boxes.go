package secretfilters

import (
	"slices"
	"strings"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/filter/region"
)

// Bounds on what one filter can cost. Past them it is widened.
const (
	maxSpans = 1 << 14 // that are looked at
	maxBoxes = 1024
	maxLabel = 256 // bytes of a name and a pattern
)

// widen returns boxes on the grid that hold all that f matches.
func widen(f *filter.Filter, g grid, attributes map[string]Attribute) []region.Box {
	var boxes []region.Box
	alternatives := f.Regions(maxSpans)
	for _, terms := range alternatives {
		kept := terms[:0]
		for _, t := range terms {
			axis := t.Dim.Value()
			if len(kept) == region.MaxSides || len(axis.Name)+len(axis.Pattern.String()) > maxLabel || axis.Source == region.Event && IsSecret(axis.Name, attributes) {
				continue
			}
			for i, s := range t.Spans {
				t.Spans[i] = g.span(axis, s)
			}
			t.Spans = region.JoinTouching(t.Spans)
			if t.Spans[0] != region.WholeAxis {
				kept = append(kept, region.Term{Dim: g.axis(t.Dim), Spans: t.Spans})
			}
		}
		thin(kept, maxBoxes/len(alternatives))
		boxes = multiply(boxes, kept, make(region.Box, 0, region.MaxSides))
	}
	return boxes
}

// IsSecret reports whether the attribute is secret, or lies within an array or object that is.
func IsSecret(name string, attributes map[string]Attribute) bool {
	for !attributes[name].Secret {
		end := strings.LastIndexAny(name, ".[")
		if end < 0 {
			return false
		}
		name = name[:end]
	}
	return true
}

// thin joins neighbours in the longest lists until the terms multiply out to at
// most so many boxes, and to a size in proportion to their own.
func thin(terms []region.Term, most int) {
	spans := 0
	for _, t := range terms {
		spans += len(t.Spans)
	}
	for {
		boxes, longest := 1, 0
		for i, t := range terms {
			boxes = min(boxes*len(t.Spans), most+1)
			if len(t.Spans) > len(terms[longest].Spans) {
				longest = i
			}
		}
		if boxes <= most && boxes*len(terms) <= 256+8*spans {
			return
		}
		t := &terms[longest]
		joined := t.Spans[:0]
		for pair := range slices.Chunk(t.Spans, 2) {
			joined = append(joined, pair[0].Hull(pair[len(pair)-1]))
		}
		t.Spans = joined
		if t.Dim.Value().Source.IsID() {
			t.Spans = []region.Span{region.WholeAxis}
		}
	}
}

// multiply appends a box that starts with chosen for each way to take a span of each term.
func multiply(boxes []region.Box, terms []region.Term, chosen region.Box) []region.Box {
	if len(terms) == 0 {
		if b, ok := slices.Clone(chosen).Normalize(); ok {
			boxes = append(boxes, b)
		}
		return boxes
	}
	for _, s := range terms[0].Spans {
		boxes = multiply(boxes, terms[1:], append(chosen, region.Side{Dim: terms[0].Dim, Span: s}))
	}
	return boxes
}

// boundingBox returns one box that holds all that f matches, by which to index it.
func boundingBox(f *filter.Filter) region.Box {
	var box region.Box
	for n, terms := range f.Regions(0) {
		b := alternativeBox(terms)
		if n == 0 {
			box = b
			continue
		}
		for i := range box {
			box[i].Span = box[i].Hull(*b.Along(box[i].Dim))
		}
	}
	box, _ = box.Normalize()
	return box
}

// alternativeBox leaves patterns out and gives a lone string its hash too, so that a box
// is within that of a pattern or a bucket that covers it. It leaves arrays out too,
// since one event can have elements in two boxes that lie apart.
func alternativeBox(terms []region.Term) region.Box {
	b := make(region.Box, 0, 2*region.MaxSides)
	for _, t := range terms {
		axis, s := t.Dim.Value(), t.Spans[0].Hull(t.Spans[len(t.Spans)-1])
		if axis.View.IsTest() || axis.View == region.EachHashed || len(b) >= region.MaxSides || len(b) > 0 && b[len(b)-1].Dim == t.Dim {
			continue
		}
		b = append(b, region.Side{Dim: t.Dim, Span: s})
		if s.Lo.Kind == region.Text && s.IsPoint() && len(s.Lo.Text) <= maxLiteral && len(b) < region.MaxSides {
			h := region.Hash(s.Lo.Text)
			axis.View = region.Hashed
			b = append(b, region.Side{Dim: axis.Dimension(), Span: region.Buckets(h, h, 32)})
		}
	}
	return slices.Clone(b)
}

// Work is counted in steps of a search through an index.
const (
	minSearchWork  = 512
	comparisonWork = 32 // to start asking whether one filter covers another
)

// searchWork returns the work for each of n searches that one call makes. A few
// may be thorough, and many cost time in proportion to their number.
func searchWork(n int) int { return max(minSearchWork, min(1<<16, 1<<20/max(n, 1))) }
