package filter

import (
	"slices"
	"strings"

	"github.com/weir-relay/weir/filter/region"
)

// Rename returns a filter that matches at least the events of f, for a reader who knows each signer by
// another name. A list of names becomes the list of all that rename returns for them, and any other
// condition on a name is left out. Conditions on ids stay.
//
// It is part of weir's implementation, and may change in any release.
func (f *Filter) Rename(rename func(name string) []string) *Filter {
	if !hasTerm(f.conjunctions(), region.Axis.ReadsName) {
		return f
	}
	renamed, err := Parse(rewriteNames(f.text, rename))
	if err != nil && rename != nil {
		return f.Rename(nil) // the lists have grown too long
	}
	return renamed
}

// A rewriter copies a filter's text as it is parsed, with other conditions on names.
type rewriter struct {
	rename func(string) []string
	out    strings.Builder
	copied int // of the text
}

func rewriteNames(text string, rename func(string) []string) string {
	r := &rewriter{rename: rename}
	p := parser{lexer: lexer{text: text}, work: maxNormalWork, rewriter: r}
	p.filter()
	return r.out.String() + text[r.copied:]
}

// visit is given each predicate, which p has just read, with the form that helps the filter to match.
func (r *rewriter) visit(p *parser, start int, helps form, negated bool) {
	if r == nil || !hasTerm(helps, region.Axis.ReadsName) {
		return
	}
	r.out.WriteString(p.text[r.copied:start] + " " + r.condition(helps, negated) + " ")
	r.copied = p.tok.at
}

// condition returns one that covers helps, or if negated its opposite.
func (r *rewriter) condition(helps form, negated bool) string {
	always, in := "TRUE", " IN ("
	if negated {
		always, in = "FALSE", " NOT IN ("
	}
	var literals []string
	for _, c := range helps {
		if r.rename == nil || len(c) != 1 || !c[0].listsSigners() {
			return always
		}
		for _, p := range c[0].cuts {
			names := []string{p.Text}
			if !c[0].dim.Value().Source.IsID() {
				names = r.rename(p.Text)
			}
			for _, name := range names {
				literals = append(literals, "'"+strings.ReplaceAll(name, "'", "''")+"'")
			}
		}
	}
	if len(literals) == 0 {
		return always
	}
	slices.Sort(literals)
	return helps[0][0].dim.Value().Source.Word() + in + strings.Join(slices.Compact(literals), ", ") + ")"
}

// listsSigners reports whether t is a list of names or of ids.
func (t *term) listsSigners() bool {
	a := t.dim.Value()
	return a.Source != region.Event && a.View == region.Value && t.base == 0 && t.set().IsFinite()
}
