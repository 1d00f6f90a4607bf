package filter

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/filter/region"
)

// An operand is a literal or an attribute.
type operand struct {
	token
	region.Attribute
	literal event.Value // of KindNone for an attribute
	instant bool        // the literal is a TIMESTAMP
}

func (o operand) isLiteral() bool { return o.literal.Kind() != event.KindNone }

// operand reads one; what names it in an error.
func (p *parser) operand(what string) operand {
	o := operand{token: p.tok}
	switch t := p.tok; {
	case t.kind == tokenString:
		o.literal = event.String(p.next().value)
	case t.kind == tokenNumber || t.isAny("-", "+"):
		o.literal = p.signedNumber()
	case t.isAny("TRUE", "FALSE"):
		o.literal = event.Bool(p.next().is("TRUE"))
	case t.raw == holderWord:
		o.literal = event.String(p.holder())
	case t.is("NULL"):
		p.fail(t.at, "nothing can be compared with NULL", `write "IS NULL" or "IS NOT NULL"`)
	case t.isReserved():
		p.failExpected(what, "add it, or put a name that is also a keyword in double quotes")
	case t.kind == tokenWord || t.kind == tokenQuoted:
		p.next()
		if t.is("TIMESTAMP") && p.tok.kind == tokenString {
			o.literal, o.instant = p.timestamp(), true
		} else {
			o.Attribute = p.attribute(t)
		}
	default:
		p.failExpected(what, "write a condition such as mag >= 4.5 or place = 'Alaska'")
	}
	if p.tok.isAny("+", "-", "*", "/", "%") {
		fix := "compare an attribute with a literal"
		if p.tok.is("-") && p.tok.at == o.at+len(o.raw) {
			fix = `if "-" is part of a name, put the name in double quotes; of a string, in single quotes`
		}
		p.fail(p.tok.at, "filters have no arithmetic", fix)
	}
	return o
}

func (p *parser) attribute(t token) region.Attribute {
	switch {
	case t.raw == "$publisher":
		return region.Attribute{Source: region.PublisherName}
	case t.raw == "$issuer":
		return region.Attribute{Source: region.IssuerName}
	case t.raw == "$custodian":
		return region.Attribute{Source: region.CustodianName}
	case t.raw[0] == '$' && !layout.IsMQTT(t.value):
		p.fail(t.at, fmt.Sprintf("%s is not known", t),
			"write $publisher, $issuer, $custodian or $topic, or put an attribute's name in double quotes")
	case p.tok.is("("):
		p.fail(t.at, fmt.Sprintf("%s is used as a function, and filters have none", t), operatorList)
	}
	return region.Attribute{Name: t.value}
}

// signedNumber takes SQL's spellings, such as +1, 007, .5 and 5., and reads them
// as the same number would be read in an event.
func (p *parser) signedNumber() event.Value {
	at, sign := p.tok.at, ""
	if p.accept("-") {
		sign = "-"
	} else {
		p.accept("+")
	}
	if p.tok.kind != tokenNumber {
		p.fail(at, "filters have no arithmetic", "put a sign only before a number")
	}
	t := p.tok
	mantissa, exponent, scaled := strings.Cut(strings.ToLower(t.raw), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	power := strings.TrimLeft(exponent, "+-")
	if strings.Trim(whole+fraction+power, "0123456789") != "" || scaled && power == "" {
		p.fail(at, fmt.Sprintf("%s is not a number", t),
			"write one like 42, -0.5 or 1e6, or put a string in single quotes")
	}
	if whole = strings.TrimLeft(whole, "0"); whole == "" {
		whole = "0"
	}
	if fraction != "" {
		whole += "." + fraction
	}
	if scaled {
		whole += "e" + exponent
	}
	v := event.ParseNumber(sign + whole)
	if _, err := strconv.ParseFloat(whole, 64); err != nil && math.Abs(v.Float()) == math.MaxFloat64 {
		p.fail(at, fmt.Sprintf("%s is too large a number", t), "keep it within 1e308, or put a string in single quotes")
	}
	p.next()
	return v
}

func (p *parser) timestamp() event.Value {
	v := event.String(p.tok.value)
	if _, ok := v.Time(); !ok {
		example := "2026-01-31T09:30:00Z"
		for _, rest := range []string{"Z", "T00:00:00Z"} {
			if _, ok := event.String(v.Text() + rest).Time(); ok {
				example = v.Text() + rest
			}
		}
		p.fail(p.tok.at, fmt.Sprintf("%s is not an ISO 8601 time with a zone", p.tok),
			fmt.Sprintf("give the date, time and zone, as in '%s'", shorten(example)))
	}
	p.next()
	return v
}

// isID reports whether s has the form of an identity's id, which no name has.
func isID(s string) bool {
	return len(s) == 52 && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz234567") == ""
}
