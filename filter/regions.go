package filter

import (
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir-relay/weir/filter/region"
)

// Regions returns how many alternatives f has, and yields the terms of each, in
// the order of their axes. To keep to about the given number of spans in all, it
// gives a long list as one span from end to end.
//
// It serves package secretfilters. Its types are internal and may change.
func (f *Filter) Regions(spans int) (int, iter.Seq[[]region.Term]) {
	form, terms := f.conjunctions(), 0
	for _, c := range form {
		terms += len(c)
	}
	return len(form), func(yield func([]region.Term) bool) {
		for _, c := range form {
			out := make([]region.Term, len(c))
			for i := range c {
				out[i] = c[i].region(spans / terms)
			}
			slices.SortFunc(out, func(a, b region.Term) int { return a.Axis.Compare(b.Axis) })
			empty := slices.ContainsFunc(out, func(t region.Term) bool { return len(t.Spans) == 0 })
			if !empty && !yield(out) {
				return
			}
		}
	}
}

var (
	regionViews   = [...]region.View{viewValue: region.Value, viewInstant: region.Instant, viewHash: region.Hashed, viewPattern: region.Like}
	patternToText = strings.NewReplacer(anyOne, "_", anyRun, "%", "_", `\_`, "%", `\%`, `\`, `\\`)
)

func (t *term) region(most int) region.Term {
	a := t.dim.Value()
	label := region.Label{Name: a.name, Source: region.Source(a.source), View: regionViews[a.view]}
	if a.view == viewPattern {
		label.Pattern = patternToText.Replace(string(a.pattern))
	}
	var out tracer
	s := t.set()
	texts, _ := s.search(&point{kind: kindText})
	if a.view == viewHash {
		out.set(region.Cut{Kind: region.Text}, s.base&kindNumber != 0)
		out.cuts(region.Text, s.cuts, most)
	} else {
		out.set(region.Cut{Kind: region.Missing}, s.base&kindMissing != 0)
		out.set(region.Cut{Kind: region.False}, s.base&kindFalse != 0)
		out.set(region.Cut{Kind: region.True}, s.base&kindTrue != 0)
		out.set(region.Cut{Kind: region.Number}, s.base&kindNumber != 0)
		out.cuts(region.Number, s.cuts[:texts], most)
		out.set(region.Cut{Kind: region.Text}, s.base&kindEmpty != 0)
		out.set(region.Cut{Kind: region.Text, Above: true}, s.base&kindText != 0)
		out.cuts(region.Text, s.cuts[texts:], most)
	}
	out.set(region.Cut{Kind: region.End}, false)
	return region.Term{Axis: label.Axis(), Spans: out.spans}
}

// A tracer goes up a line and notes the spans that are in a set.
type tracer struct {
	spans  []region.Span
	from   region.Cut
	inside bool
}

// set says whether the values from c on are in the set.
func (t *tracer) set(c region.Cut, inside bool) {
	if inside && !t.inside {
		t.from = c
	} else if t.inside && !inside && t.from != c {
		t.spans = append(t.spans, region.Span{Lo: t.from, Hi: c})
	}
	t.inside = inside
}

// cuts passes the cuts of one kind, or if there are over most, only the two ends.
func (t *tracer) cuts(kind region.Kind, cuts []point, most int) {
	if last := len(cuts) - 1; last >= max(most, 2) {
		t.set(cuts[0].cut(kind, false), true)
		t.set(cuts[last].cut(kind, cuts[last].at), cuts[last].above)
		return
	}
	for i := range cuts {
		t.set(cuts[i].cut(kind, false), cuts[i].at)
		t.set(cuts[i].cut(kind, true), cuts[i].above)
	}
}

func (p *point) cut(kind region.Kind, above bool) region.Cut {
	// Only the end of a prefix's range can be other than UTF-8.
	if r, size := utf8.DecodeLastRuneInString(p.text); r == utf8.RuneError && size == 1 {
		prefix := []byte(p.text)
		prefix[len(prefix)-1]--
		return region.AfterPrefix(string(prefix))
	}
	return region.Cut{Text: p.text, Major: p.major, Minor: p.minor, Kind: kind, Above: above}
}
