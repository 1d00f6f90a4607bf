package filter

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/weir-relay/weir/internal/bounded"
)

const (
	maxText  = 64 << 10
	maxDepth = 128
)

// Parse reads a filter. Blank text gives one that matches everything. Every
// error is a [*SyntaxError].
func Parse(text string) (*Filter, error) { return parseText(text, false) }

func parseText(text string, inGrant bool) (*Filter, error) {
	if len(text) > maxText {
		return nil, newSyntaxError(text[:maxText], 0, "the filter is over 64 KiB long", "split it into several filters")
	}
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)) {
			return nil, newSyntaxError(text, i, "the filter is not valid UTF-8", "convert it to UTF-8")
		}
	}
	// The filter's strings are cut from text, which may be part of something large.
	p := parser{lexer: lexer{text: strings.Clone(text)}, work: maxNormalWork, inGrant: inGrant}
	f, err := newFilter(strings.TrimSpace(p.text), p.filter())
	p.checkLimit(0, err)
	if p.err != nil {
		return nil, p.err
	}
	return f, nil
}

// A parser builds the normal form as it reads. Each rule is told whether it is
// under an odd number of NOTs, and if so returns the form that is true exactly
// when its text is false. Neither form is true when the text is unknown.
type parser struct {
	lexer
	depth int
	work  bounded.Work

	inGrant    bool // $holder is allowed
	listing    bool // collect the conditions, and build no form
	conditions []Condition
	rewriter   *rewriter // or nil
}

func (p *parser) filter() form {
	p.next()
	if p.tok.kind == tokenEnd {
		return always
	}
	if ahead := p.lexer; ahead.accept("WHERE") && ahead.startsCondition() {
		p.fail(p.tok.at, "a filter does not start with WHERE", "leave that word out")
	}
	f := p.or(false)
	if p.tok.is(")") {
		p.fail(p.tok.at, `this ")" closes nothing`, `remove it, or add a "(" before it`)
	} else if p.tok.kind != tokenEnd {
		p.failAfterCondition()
	}
	return f
}

// startsCondition tells a leading WHERE from an attribute of that name.
func (l *lexer) startsCondition() bool {
	l.accept("NOT")
	return operators[l.tok.raw] == 0 && l.tok.kind != tokenEnd && !l.tok.isAny("AND", "OR", "BETWEEN", "IN", "LIKE", "IS") &&
		(!l.tok.is("ILIKE") || l.ahead().kind != tokenString)
}

func (p *parser) or(negated bool) form {
	at, forms := p.tok.at, []form{p.and(negated)}
	for p.accept("OR") {
		forms = append(forms, p.and(negated))
	}
	return p.join(at, negated, forms...)
}

func (p *parser) and(negated bool) form {
	at, forms := p.tok.at, []form{p.not(negated)}
	for p.accept("AND") {
		forms = append(forms, p.not(negated))
	}
	return p.join(at, !negated, forms...)
}

func (p *parser) not(negated bool) form {
	for p.accept("NOT") {
		negated = !negated
	}
	if !p.tok.is("(") {
		start := p.tok.at
		f := p.predicate(negated)
		p.rewriter.visit(p, start, f, negated)
		return f
	}
	open := p.next()
	p.depth++
	if p.depth > maxDepth {
		p.fail(open.at, fmt.Sprintf("brackets nest over %d deep", maxDepth), "remove those that are not needed")
		return nil
	}
	f := p.or(negated)
	p.depth--
	if p.tok.kind == tokenEnd {
		p.failUnclosed(open)
	} else if !p.accept(")") {
		p.failAfterCondition()
	}
	return f
}

// join returns the conjunction of forms if all is set, and else their disjunction.
func (p *parser) join(at int, all bool, forms ...form) form {
	if len(forms) == 1 || p.err != nil || p.listing {
		return forms[0]
	}
	combine := anyOf
	if all {
		combine = allOf
	}
	f, err := combine(forms, &p.work)
	p.checkLimit(at, err)
	return f
}

func (p *parser) checkLimit(at int, err error) {
	if err != nil {
		p.fail(at, err.Error(), "use IN for lists of values, or split it into several filters")
	}
}

func (p *parser) failUnclosed(open token) {
	p.fail(open.at, `this "(" is never closed`, `add a ")"`)
}

func (p *parser) failExpected(what, fix string) {
	p.fail(p.tok.at, fmt.Sprintf("expected %s, found %s", what, p.tok), fix)
}

func (p *parser) failAfterCondition() {
	switch {
	case operators[p.tok.raw] != 0:
		p.fail(p.tok.at, "comparisons cannot be chained", "join them with AND, as in 1 < x AND x < 5")
	case p.tok.at > 0 && p.text[p.tok.at-1] == '\'':
		p.failExpected("AND or OR", "write '' for a quote inside a string")
	default:
		p.failExpected("AND or OR", "join conditions with one of them")
	}
}
