package filter

import (
	"iter"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter/region"
)

// A Condition is one test of an event's attribute, as the filter's text has it.
type Condition struct {
	Attribute string
	Value     event.Value // what it is compared with; the zero Value for IS NULL
	Equality  bool        // the test is =, <> or IN, on the value as it is written
	Textual   bool        // the test is LIKE, IN BUCKET or against a TIMESTAMP
}

// Conditions yields the tests in f's text, in order, one for each value of an IN or a
// BETWEEN. It includes those that the normal form has merged or dropped.
//
// It is part of weir's implementation, and may change in any release.
func (f *Filter) Conditions() iter.Seq[Condition] {
	return func(yield func(Condition) bool) {
		p, more := parser{lexer: lexer{text: f.String()}}, true
		for p.next(); more && p.tok.kind != tokenEnd && p.err == nil; {
			if p.tok.isAny("(", ")", "AND", "OR", "NOT") {
				p.next()
			} else {
				p.conditions(func(c Condition) { more = more && yield(c) })
			}
		}
	}
}

// conditions reads one predicate, which is known to be valid.
func (p *parser) conditions(found func(Condition)) {
	subject := p.operand("a condition")
	add := func(other operand, c Condition) {
		attr, value := subject, other
		if attr.isLiteral() {
			attr, value = other, subject
		}
		if !attr.isLiteral() && attr.Source == region.Event {
			c.Attribute, c.Value = attr.Name, value.literal
			c.Equality, c.Textual = c.Equality && !value.instant, c.Textual || value.instant
			found(c)
		}
	}
	op := operators[p.tok.raw]
	switch p.accept("NOT"); {
	case op != 0:
		p.next()
		add(p.operand("a value"), Condition{Equality: op == region.Equal || op == region.Less|region.Greater})
	case p.accept("IS"):
		p.accept("NOT")
		if p.next(); !subject.isLiteral() {
			add(operand{}, Condition{})
		}
	case p.accept("BETWEEN"):
		add(p.operand("a value"), Condition{})
		p.next()
		add(p.operand("a value"), Condition{})
	case p.accept("LIKE"):
		add(p.operand("a pattern"), Condition{Textual: true})
		if p.accept("ESCAPE") {
			p.next()
		}
	case !p.accept("IN"):
		add(operand{literal: event.Bool(true)}, Condition{Equality: true})
	case p.accept("BUCKET"):
		add(operand{literal: event.String("BUCKET " + p.next().raw)}, Condition{Textual: true})
		p.next()
		p.next()
	default:
		for p.accept("(") || p.accept(",") {
			add(p.operand("a value"), Condition{Equality: true})
		}
	}
}
