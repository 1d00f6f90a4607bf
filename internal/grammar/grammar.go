// Package grammar lends the module parts of the filter parser that are not for its users.
// Package filter sets the functions, so they work wherever that is imported.
package grammar

import (
	"iter"

	"github.com/weir-relay/weir/event"
)

// A Condition is one test of an event's attribute, as the filter's text has it.
type Condition struct {
	Attribute string
	Value     event.Value // what it is compared with; the zero Value for IS NULL
	Equality  bool        // the test is =, <> or IN, on the value as it is written
	Textual   bool        // the test is LIKE, IN BUCKET or against a TIMESTAMP
}

// Conditions yields the tests in a valid filter's text, in order, one for each value of an IN
// or a BETWEEN. It has even those that the normal form has merged or dropped.
var Conditions func(text string) iter.Seq[Condition]

// Place returns a filter's SyntaxError as a fault in a longer text, in which the filter starts
// at the given byte.
var Place func(syntax error, text string, start int) error
