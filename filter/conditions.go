package filter

import (
	"errors"
	"iter"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/grammar"
)

func init() {
	grammar.Conditions = conditionsOf
	grammar.Place = func(err error, text string, start int) error {
		e, _ := errors.AsType[*SyntaxError](err)
		return newSyntaxError(text, start+e.at, e.Cause, e.Fix)
	}
}

func conditionsOf(text string) iter.Seq[grammar.Condition] {
	return func(yield func(grammar.Condition) bool) {
		p, more := parser{lexer: lexer{text: text}}, true
		for p.next(); more && p.tok.kind != tokenEnd && p.err == nil; {
			if p.tok.isAny("(", ")", "AND", "OR", "NOT") {
				p.next()
			} else {
				p.conditions(func(c grammar.Condition) { more = more && yield(c) })
			}
		}
	}
}

// conditions reads one predicate, which is known to be valid.
func (p *parser) conditions(found func(grammar.Condition)) {
	subject := p.operand("a condition")
	add := func(other operand, c grammar.Condition) {
		attr, value := subject, other
		if attr.isLiteral() {
			attr, value = other, subject
		}
		if !attr.isLiteral() && attr.source == fromEvent {
			c.Attribute, c.Value = attr.name, value.literal
			c.Equality, c.Textual = c.Equality && !value.instant, c.Textual || value.instant
			found(c)
		}
	}
	op := operators[p.tok.raw]
	switch p.accept("NOT"); {
	case op != 0:
		p.next()
		add(p.operand("a value"), grammar.Condition{Equality: op == equal || op == less|greater})
	case p.accept("IS"):
		p.accept("NOT")
		if p.next(); !subject.isLiteral() {
			add(operand{}, grammar.Condition{})
		}
	case p.accept("BETWEEN"):
		add(p.operand("a value"), grammar.Condition{})
		p.next()
		add(p.operand("a value"), grammar.Condition{})
	case p.accept("LIKE"):
		add(p.operand("a pattern"), grammar.Condition{Textual: true})
		if p.accept("ESCAPE") {
			p.next()
		}
	case !p.accept("IN"):
		add(operand{literal: event.Bool(true)}, grammar.Condition{Equality: true})
	case p.accept("BUCKET"):
		add(operand{literal: event.String("BUCKET " + p.next().raw)}, grammar.Condition{Textual: true})
		p.next()
		p.next()
	default:
		for p.accept("(") || p.accept(",") {
			add(p.operand("a value"), grammar.Condition{Equality: true})
		}
	}
}
