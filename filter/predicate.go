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
	case subject.isLiteral() && subject.literal.Kind() != event.KindBool || subject.source != fromEvent:
		p.fail(subject.at, fmt.Sprintf("%s is not a condition", subject.token), "compare it with something")
	}
	return p.comparison(subject, equal, operand{literal: event.Bool(true)}, negated)
}

// test returns the form that says that subject, seen along a, is in s.
func test(subject operand, a axis, s set) form {
	a.attribute = subject.attribute
	if subject.isLiteral() {
		var at point
		a.dimension().project(&at, subject.literal)
		return constant(s.has(&at))
	}
	if subject.source != fromEvent {
		s = intersect(s, set{base: a.possible()})
	}
	return single(a.dimension(), s)
}

func (p *parser) comparison(left operand, op ordering, right operand, negated bool) form {
	if !left.isLiteral() && !right.isLiteral() {
		p.failTwoAttributes(left, right)
	}
	if p.err != nil {
		return nil
	}
	if !right.isLiteral() || left.instant {
		left, op, right = right, op.mirrored(), left
	}
	if left.source != fromEvent && (op == equal || op == less|greater) && isID(right.literal.Text()) {
		left.source++ // each id follows its name
	}
	if negated {
		op ^= less | equal | greater
	}
	var bound point
	if right.instant {
		t, _ := right.literal.Time()
		bound.setInstant(t)
		return test(left, axis{view: viewInstant}, compared(op, bound))
	}
	bound.setValue(right.literal)
	return test(left, axis{}, compared(clampToFinite(op, right.literal.Float()), bound))
}

// clampToFinite lets the nothing beyond the last float go with that float, so
// that "at most the largest number" is seen to be every number.
func clampToFinite(op ordering, f float64) ordering {
	if math.Abs(f) != math.MaxFloat64 {
		return op
	}
	beyond := greater
	if f < 0 {
		beyond = less
	}
	if op&equal != 0 {
		return op | beyond
	}
	return op &^ beyond
}

func (p *parser) failTwoAttributes(left, right operand) {
	if right.source != fromEvent {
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
	s := set{base: kindMissing}
	if p.accept("NOT") != negated {
		s.base = anyPresent
	}
	if !p.accept("NULL") {
		p.failExpected("NULL", `use "=" or "<>" to compare with a value`)
	}
	return test(subject, axis{}, s)
}

func (p *parser) between(subject operand, negated bool) form {
	low := p.comparison(subject, greater|equal, p.operand("a value"), negated)
	if !p.accept("AND") {
		p.failExpected("AND", "write x BETWEEN 1 AND 5")
	}
	high := p.comparison(subject, less|equal, p.operand("a value"), negated)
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
		forms = append(forms, p.comparison(subject, equal, p.operand("a value"), negated))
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
	if n == 1 {
		return test(subject, axis{}, complementIf(negated, set{base: anyString}, anyString))
	}
	return test(subject, axis{view: viewHash}, complementIf(negated, bucket(k, bits.TrailingZeros64(n)), kindNumber))
}

func (p *parser) like(subject operand, negated bool) form {
	text, escape := p.stringLiteral("a pattern"), token{}
	if p.accept("ESCAPE") {
		if escape = p.stringLiteral("an escape character"); utf8.RuneCountInString(escape.value) != 1 {
			p.fail(escape.at, "ESCAPE takes exactly one character", `write ESCAPE '\'`)
		}
	}
	pat, err := compilePattern(text.value, escape.value)
	if errors.Is(err, errEscape) {
		p.fail(text.at, err.Error(), "double it to match the character itself")
	} else if err != nil {
		p.fail(text.at, err.Error(), "shorten that part")
	}
	if s, exact := pat.bounds(); exact {
		return test(subject, axis{}, complementIf(negated, s, anyString))
	}
	return test(subject, axis{view: viewPattern, pattern: pat}, complementIf(negated, set{base: kindTrue}, anyBool))
}

func (p *parser) stringLiteral(what string) token {
	if p.tok.kind != tokenString {
		p.failExpected(what, "put it in single quotes")
	}
	return p.next()
}

// complementIf returns s, or if negated the other values of the given kinds.
func complementIf(negated bool, s set, among kinds) set {
	if negated {
		s = s.not()
		s.base &= among
	}
	return s
}
