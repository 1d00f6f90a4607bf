package schema

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
)

// formSet is a set of the forms that a JSON value can take.
type formSet uint8

// The forms. A number is whole or has a fraction by its value, however it is written.
const (
	nulls formSet = 1 << iota
	falses
	trues
	integers
	fractions
	texts
	arrays
	objects
)

// String names the forms as JSON Schema does, as in "integer or null".
func (f formSet) String() string {
	var names []string
	for _, t := range []struct {
		forms formSet
		name  string
	}{
		{numbers, "number"}, {integers, "integer"}, {fractions, "fraction"}, {texts, "string"},
		{booleans, "boolean"}, {falses, "false"}, {trues, "true"}, {arrays, "array"}, {objects, "object"}, {nulls, "null"},
	} {
		if f&t.forms == t.forms {
			names, f = append(names, t.name), f&^t.forms
		}
	}
	return strings.Join(names, " or ")
}

// A shape is a set of JSON values. Each limit bears only on values of its own
// form. The zero shape holds every value, and so does a nil one.
type shape struct {
	Not formSet // the forms that are refused

	Numbers            []event.Value // if not empty, the only numbers allowed, in order
	Min, Max           event.Value   // the zero Value is no bound
	AboveMin, BelowMax bool          // the bound itself is refused

	Strings  []event.Value // if not empty, the only strings allowed, in order
	Length   lengths       // in characters
	Patterns []*automaton
	Time     bool // an RFC 3339 date-time

	Items *shape
	Size  lengths // of an array

	Members  map[string]*shape // by key
	Others   *shape            // of the members with other keys
	Required []string          // distinct keys

	declared event.AttrType // if the shape comes from an event.Attribute
}

// keys returns the keys that s declares or requires, in order.
func (s *shape) keys() []string { return union(slices.Collect(maps.Keys(s.Members)), s.Required) }

// lengths is a range of lengths. Its zero value holds them all.
type lengths struct {
	Least int
	Under int // one more than the most, or 0 for no bound
}

// compileShape returns the checker of the events that have the given shape, which must
// not change afterwards. Its cost grows with the shape written out as a tree.
func compileShape(s *shape) *Checker {
	c := &Checker{root: newRule(cmp.Or(s, anyValue)), byPath: map[string]*rule{}}
	c.index(c.root, "")
	c.declared.Attributes = domains(c.byPath)
	return c
}

func (c *Checker) index(object *rule, prefix string) {
	for _, key := range slices.Sorted(maps.Keys(object.Members)) {
		r := object.members[key].rule
		if c.byPath[prefix+key] == nil {
			c.byPath[prefix+key] = r
		}
		c.index(r, prefix+key+".")
	}
}

const (
	// maxDomainBytes bounds an event made up from a shape's attributes, since those
	// who measure domains make thousands.
	maxDomainBytes = 2 << 10
	// Generators write the limits of machine integers as bounds. Those say nothing
	// about where values lie.
	machineLimit = math.MaxInt32
)

// domains describes the scalar members, preferring those that have a finite domain.
func domains(byPath map[string]*rule) []event.Attribute {
	var finite, endless, kept []event.Attribute
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		switch a, ok := byPath[path].attribute(path); {
		case !ok:
		case len(a.Values) > 0 || a.Type == event.TypeBool || a.Min.Kind() != event.KindNone && a.Max.Kind() != event.KindNone:
			finite = append(finite, a)
		default:
			endless = append(endless, a)
		}
	}
	room := maxDomainBytes
	for _, a := range append(finite, endless...) {
		longest := 16
		for _, v := range a.Values {
			longest = max(longest, len(v.Text()))
		}
		if size := len(a.Name) + longest; size <= room {
			kept, room = append(kept, a), room-size
		}
	}
	return kept
}

// attribute is false for a member that no comparison can match.
func (s *shape) attribute(path string) (event.Attribute, bool) {
	a := event.Attribute{Name: path, Type: event.TypeString} // also for mixed types, which have no order
	forms := ^s.Not &^ (nulls | arrays | objects)
	switch {
	case forms == texts:
		a.Values = s.Strings
		if s.Time {
			a.Type = event.TypeTime
		}
	case forms&^booleans == 0:
		a.Type = event.TypeBool
		if forms != booleans {
			a.Values = []event.Value{event.Bool(forms == trues)}
		}
	case forms&^numbers == 0:
		a.Type, a.Values = event.TypeFloat, s.Numbers
		if forms == integers {
			a.Type = event.TypeInt
		}
		a.Min, a.Max = edge(a.Type, s.Min, s.AboveMin, 1), edge(a.Type, s.Max, s.BelowMax, -1)
	}
	return a, forms != 0
}

// edge returns the outermost value of type t inside a bound. inward is 1 or -1.
func edge(t event.AttrType, bound event.Value, exclusive bool, inward float64) event.Value {
	f := bound.Float()
	if bound.Kind() == event.KindNone || math.Abs(f) >= machineLimit {
		return event.Value{}
	}
	if exclusive {
		f = math.Nextafter(f, inward*math.Inf(1))
	}
	if t == event.TypeInt {
		return event.Int(int64(inward * math.Ceil(inward*f)))
	}
	return event.Float(f)
}
