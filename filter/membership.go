package filter

import (
	"fmt"
	"math/bits"
	"strconv"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter/region"
)

// This file reads the forms of IN that have no list: buckets, and the elements of arrays.

const maxBuckets = 1 << 32

// atBucket tells the start of a bucket from an attribute of that name.
func (p *parser) atBucket() bool { return p.tok.is("BUCKET") && p.ahead().kind == tokenNumber }

func (p *parser) atName() bool {
	return p.tok.kind == tokenQuoted || p.tok.kind == tokenWord && !p.tok.isReserved()
}

// bucket reads BUCKET k OF n, and returns k and how many bits it has.
func (p *parser) bucket() (k uint64, size int) {
	const usage = "write x IN BUCKET 5 OF 64"
	whole := func() (uint64, int) {
		n, err := strconv.ParseUint(p.tok.raw, 10, 64)
		if err != nil {
			p.failExpected("a whole number", usage)
		}
		return n, p.next().at
	}
	p.next()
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
	return k, bits.TrailingZeros64(n)
}

func (p *parser) inBucket(subject operand, negated bool) form {
	k, size := p.bucket()
	switch {
	case p.err != nil:
		return nil
	case p.listing:
		return p.list(subject, Condition{Value: event.String(fmt.Sprint("BUCKET ", k)), Textual: true})
	case size == 0:
		return test(subject, region.Axis{}, complementIf(negated, region.Set{Base: region.AnyString}, region.AnyString))
	default:
		return test(subject, region.Axis{View: region.Hashed}, complementIf(negated, region.Bucket(k, size), region.Number))
	}
}

// bucketInArray reads BUCKET k OF n [NOT] IN name.
func (p *parser) bucketInArray(negated bool) form {
	k, size := p.bucket()
	not := p.accept("NOT")
	if !p.accept("IN") || !p.atName() {
		p.failExpected("IN and the name of an array", "write BUCKET 5 OF 64 IN tags")
	}
	return p.inArray(region.ElementIn(k, size), Condition{}, negated != not)
}

// valueInArray reads the name in 'rain' IN tags.
func (p *parser) valueInArray(value operand, negated bool) form {
	if !value.isLiteral() || value.instant {
		p.fail(value.at, "only a string, a number or a boolean can be looked for in an array",
			"write 'rain' IN tags, or put a list in brackets, as in x IN ('a', 'b')")
	}
	return p.inArray(region.ElementEqual(value.literal), Condition{Value: value.literal, Equality: true}, negated)
}

func (p *parser) inArray(wanted region.Element, c Condition, negated bool) form {
	array := p.operand("the name of an array")
	if array.isLiteral() || array.Source != region.Event {
		p.fail(array.at, fmt.Sprintf("%s is not an array", array.token), `compare it with "="`)
	}
	if p.err != nil {
		return nil
	}
	if p.listing {
		c.Element = true
		return p.list(array, c)
	}
	return test(array, region.Axis{View: region.Has, Element: wanted}, outcome(negated))
}
