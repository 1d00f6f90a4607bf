package filter

import (
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter/region"
)

// A Condition is one test of an event's attribute, as the filter's text has it.
type Condition struct {
	Attribute string
	Value     event.Value // what it is compared with; the zero Value for IS NULL
	Equality  bool        // the test is =, <> or IN, on the value as it is written
	Textual   bool        // the test is LIKE, ILIKE, IN BUCKET, or against a TIMESTAMP or the signer
	Element   bool        // the test is of the elements of Attribute, an array; with no Value, of their buckets
}

// Conditions returns the tests in f's text, in order, one for each value of an IN or a
// BETWEEN. It includes those that the normal form has merged or dropped.
//
// It is part of weir's implementation, and may change in any release.
func (f *Filter) Conditions() []Condition {
	p := parser{lexer: lexer{text: f.String()}, listing: true}
	p.filter()
	return p.conditions
}

// list notes c if its subject is an attribute of the event, and returns no form.
func (p *parser) list(subject operand, c Condition) form {
	if !subject.isLiteral() && subject.Source == region.Event {
		c.Attribute = subject.Name
		p.conditions = append(p.conditions, c)
	}
	return nil
}
