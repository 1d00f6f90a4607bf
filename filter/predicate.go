package filter

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter/region"
)

func (p *parser) predicate(negated bool) form {
	if p.atBucket() {
		return p.bucketInArray(negated)
	}
	subject := p.operand("a condition")
	if op := operators[p.tok.raw]; op != 0 {
		p.next()
		return p.comparison(subject, op, p.operand("a value"), negated)
	}
	if p.accept("IS") {
		return p.isNull(subject, negated)
	}
	not := p.accept("NOT")
	switch {
	case p.accept("BETWEEN"):
		return p.between(subject, negated != not)
	case p.accept("IN"):
		return p.in(subject, negated != not)
	case p.tok.isAny("LIKE", "ILIKE"):
		return p.like(subject, p.next().is("ILIKE"), negated != not)
	case not:
		p.failExpected("BETWEEN, IN, LIKE or ILIKE after NOT", `write "<>", "IS NOT NULL", or NOT before the whole condition`)
	case p.tok.kind == tokenWord && !p.tok.isReserved():
		p.fail(p.tok.at, fmt.Sprintf("%s is not an operator", p.tok), operatorList)
	case p.tok.kind != tokenEnd && !p.tok.isAny("AND", "OR", ")"):
		p.failExpected("an operator", operatorList)
	case subject.isLiteral() && subject.literal.Kind() != event.KindBool || subject.Source != region.Event:
		p.fail(subject.at, fmt.Sprintf("%s is not a condition", subject.token), "compare it with something")
	}
	return p.comparison(subject, region.Equal, operand{literal: event.Bool(true)}, negated)
}

// test returns the form that says that subject, seen along a, is in s.
func test(subject operand, a region.Axis, s region.Set) form {
	a.Attribute = subject.Attribute
	if subject.isLiteral() {
		var at region.Point
		a.Dimension().Project(&at, subject.literal)
		return constant(s.Has(&at))
	}
	if subject.Source != region.Event {
		s = region.Intersect(s, region.Set{Base: a.Possible()})
	}
	return single(a.Dimension(), s)
}

func (p *parser) comparison(left operand, op region.Ordering, right operand, negated bool) form {
	if !left.isLiteral() && !right.isLiteral() {
		return p.namesSigner(left, op, right, negated)
	}
	if p.err != nil {
		return nil
	}
	if !right.isLiteral() || left.instant {
		left, op, right = right, op.Mirrored(), left
	}
	equality := op == region.Equal || op == region.Less|region.Greater
	if p.listing {
		return p.list(left, Condition{Value: right.literal, Equality: equality && !right.instant, Textual: right.instant})
	}
	if left.Source != region.Event && equality && isID(right.literal.Text()) {
		left.Source++ // each id follows its name
	}
	if negated {
		op ^= region.Less | region.Equal | region.Greater
	}
	var bound region.Point
	if right.instant {
		t, _ := right.literal.Time()
		bound.SetInstant(t)
		return test(left, region.Axis{View: region.Instant}, region.Compared(op, bound))
	}
	bound.SetValue(right.literal)
	return test(left, region.Axis{}, region.Compared(clampToFinite(op, right.literal.Float()), bound))
}

// clampToFinite lets the nothing beyond the last float go with that float, so
// that "at most the largest number" is seen to be every number.
func clampToFinite(op region.Ordering, f float64) region.Ordering {
	if math.Abs(f) != math.MaxFloat64 {
		return op
	}
	beyond := region.Greater
	if f < 0 {
		beyond = region.Less
	}
	if op&region.Equal != 0 {
		return op | beyond
	}
	return op &^ beyond
}

// namesSigner reads the one comparison with no literal: of an attribute with $publisher, $issuer or $custodian.
func (p *parser) namesSigner(left operand, op region.Ordering, right operand, negated bool) form {
	attribute, signer := left, right
	if left.Source != region.Event {
		attribute, signer = right, left
	}
	switch {
	case signer.Source == region.Event || attribute.Source != region.Event:
		p.failTwoAttributes(right)
	case op != region.Equal && op != region.Less|region.Greater:
		p.fail(signer.at, "an attribute can only equal "+signer.raw+", or differ from it", `write "=" or "<>"`)
	case p.listing:
		return p.list(attribute, Condition{Value: event.String(signer.raw), Textual: true})
	}
	return test(attribute, region.Axis{View: region.Signer, Party: signer.Source}, outcome(negated == (op == region.Equal)))
}

// outcome returns the set that says that a test passes or, if negated, that it fails.
func outcome(negated bool) region.Set {
	return complementIf(negated, region.Set{Base: region.True}, region.AnyBool)
}

func (p *parser) failTwoAttributes(right operand) {
	asString := "'" + strings.ReplaceAll(shorten(right.value), "'", "''") + "'"
	switch {
	case right.Source != region.Event:
		p.fail(right.at, "$publisher, $issuer and $custodian cannot be compared with each other", "compare one with an attribute or a string")
	case right.kind == tokenQuoted:
		p.fail(right.at, "double quotes make a name, and two attributes cannot be compared",
			"for a string, write "+asString)
	case right.isAny("TIMESTAMP", "DATE", "TIME") && (p.tok.kind == tokenString || p.tok.kind == tokenQuoted):
		p.fail(right.at, "this is not a time", "write TIMESTAMP '2026-01-31T09:30:00Z'")
	default:
		p.fail(right.at, fmt.Sprintf("%s is a name, and two attributes cannot be compared", right.token),
			"for a string, write "+asString)
	}
}

func (p *parser) isNull(subject operand, negated bool) form {
	s := region.Set{Base: region.Missing}
	if p.accept("NOT") != negated {
		s.Base = region.AnyPresent
	}
	if !p.accept("NULL") {
		p.failExpected("NULL", `use "=" or "<>" to compare with a value`)
	}
	if p.listing {
		return p.list(subject, Condition{})
	}
	return test(subject, region.Axis{}, s)
}

func (p *parser) between(subject operand, negated bool) form {
	low := p.comparison(subject, region.Greater|region.Equal, p.operand("a value"), negated)
	if !p.accept("AND") {
		p.failExpected("AND", "write x BETWEEN 1 AND 5")
	}
	high := p.comparison(subject, region.Less|region.Equal, p.operand("a value"), negated)
	return p.join(subject.at, !negated, low, high)
}

func (p *parser) in(subject operand, negated bool) form {
	if p.tok.is("BUCKET") && (!subject.isLiteral() || p.atBucket()) {
		return p.inBucket(subject, negated)
	}
	if p.atName() {
		return p.valueInArray(subject, negated)
	}
	open := p.tok
	if !p.accept("(") {
		p.failExpected("a list", "write x IN (1, 2)")
	} else if p.tok.is(")") {
		p.fail(open.at, "the list is empty", "give it a value, or write FALSE to match nothing")
	}
	var forms []form
	for more := true; more; more = p.accept(",") {
		forms = append(forms, p.comparison(subject, region.Equal, p.operand("a value"), negated))
	}
	if p.tok.kind == tokenEnd {
		p.failUnclosed(open)
	} else if !p.accept(")") {
		p.failExpected(`"," or ")"`, "put commas between the values")
	}
	return p.join(subject.at, negated, forms...)
}

func (p *parser) like(subject operand, anyCase, negated bool) form {
	text, escape := p.stringLiteral("a pattern"), token{}
	if p.accept("ESCAPE") {
		if escape = p.stringLiteral("an escape character"); utf8.RuneCountInString(escape.value) != 1 {
			p.fail(escape.at, "ESCAPE takes exactly one character", `write ESCAPE '\'`)
		}
	}
	if p.listing {
		return p.list(subject, Condition{Value: event.String(text.value), Textual: true})
	}
	pat, err := region.CompilePattern(text.value, escape.value)
	if errors.Is(err, region.ErrEscape) {
		p.fail(text.at, err.Error(), "double it to match the character itself")
	} else if err != nil {
		p.fail(text.at, err.Error(), "shorten that part")
	}
	if anyCase {
		pat = pat.InAnyCase()
	}
	if s, exact := pat.Bounds(); exact {
		return test(subject, region.Axis{}, complementIf(negated, s, region.AnyString))
	}
	return test(subject, region.Axis{View: region.Like, Pattern: pat}, outcome(negated))
}

func (p *parser) stringLiteral(what string) token {
	if p.tok.kind != tokenString {
		p.failExpected(what, "put it in single quotes")
	}
	return p.next()
}

// complementIf returns s, or if negated the other values of the given kinds.
func complementIf(negated bool, s region.Set, among region.Kinds) region.Set {
	if negated {
		s = s.Not()
		s.Base &= among
	}
	return s
}
