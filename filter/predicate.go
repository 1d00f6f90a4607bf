package filter

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter/region"
)

const maxBuckets = 1 << 32

func (p *parser) predicate(negated bool) form {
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
	case p.accept("LIKE"):
		return p.like(subject, negated != not)
	case not:
		p.failExpected("BETWEEN, IN or LIKE after NOT", `write "<>", "IS NOT NULL", or NOT before the whole condition`)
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
		p.failTwoAttributes(left, right)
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

func (p *parser) failTwoAttributes(left, right operand) {
	if right.Source != region.Event {
		right = left
	}
	asString := "'" + strings.ReplaceAll(shorten(right.value), "'", "''") + "'"
	switch {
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
	if p.accept("BUCKET") {
		return p.inBucket(subject, negated)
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

func (p *parser) inBucket(subject operand, negated bool) form {
	const usage = "write x IN BUCKET 5 OF 64"
	whole := func() (uint64, int) {
		n, err := strconv.ParseUint(p.tok.raw, 10, 64)
		if err != nil {
			p.failExpected("a whole number", usage)
		}
		return n, p.next().at
	}
	k, kAt := whole()
	if !p.accept("OF") {
		p.failExpected("OF", usage)
	}
	n, nAt := whole()
	if bits.OnesCount64(n) != 1 || n > maxBuckets {
		p.fail(nAt, "the number of buckets must be a power of two", "use one of 1, 2, 4 and so on up to 4294967296")
	} else if k >= n {
		p.fail(kAt, fmt.Sprintf("there is no bucket %d of %d", k, n), fmt.Sprintf("use one from 0 to %d", n-1))
	}
	if p.err != nil {
		return nil
	}
	if p.listing {
		return p.list(subject, Condition{Value: event.String(fmt.Sprint("BUCKET ", k)), Textual: true})
	}
	if n == 1 {
		return test(subject, region.Axis{}, complementIf(negated, region.Set{Base: region.AnyString}, region.AnyString))
	}
	return test(subject, region.Axis{View: region.Hashed}, complementIf(negated, region.Bucket(k, bits.TrailingZeros64(n)), region.Number))
}

func (p *parser) like(subject operand, negated bool) form {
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
	if s, exact := pat.Bounds(); exact {
		return test(subject, region.Axis{}, complementIf(negated, s, region.AnyString))
	}
	return test(subject, region.Axis{View: region.Like, Pattern: pat}, complementIf(negated, region.Set{Base: region.True}, region.AnyBool))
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
