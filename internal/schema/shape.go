package schema

import (
	"cmp"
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

	booleans = falses | trues
	numbers  = integers | fractions
	allForms = ^formSet(0)
)

var eachForm = []formSet{nulls, falses, trues, numbers, texts, arrays, objects}

// formsOfType has the types of JSON Schema, and those of a policy.
var formsOfType = map[string]formSet{
	"null": nulls, "boolean": booleans, "integer": integers, "number": numbers, "string": texts, "array": arrays, "object": objects,
	"bool": booleans, "int": integers, "float": numbers, "time": texts,
}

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

// A shape is a set of JSON values that holds all those that a schema accepts, and unless it is
// unsure, no others. Each limit bears only on values of its own form. The zero shape holds
// every value, and so does a nil one.
type shape struct {
	Not    formSet // the forms that are refused
	Unsure formSet // those of which the schema asks more than the shape can say

	Numbers            []event.Value // if not empty, the only numbers allowed, in order
	Min, Max           event.Value   // the zero Value is no bound
	AboveMin, BelowMax bool          // the bound itself is refused

	Strings  []event.Value // if not empty, the only strings allowed, in order
	Length   lengths       // in characters
	Patterns []*pattern    // each has a table
	Time     bool

	Prefix map[int]*shape // of an array's elements, by index
	Items  *shape         // of the other elements
	Size   lengths

	Members  map[string]*shape // by key
	Others   *shape            // of the members with other keys
	Keys     []*pattern        // the other keys that are declared
	Required []string          // in order

	declared event.AttrType // if the shape comes from an event.Attribute
}

var (
	anyValue, noValue = &shape{}, &shape{Not: allForms}
	unknown           = &shape{Unsure: allForms, Keys: []*pattern{{}}}
)

// lengths is a range of lengths. Its zero value holds them all.
type lengths struct {
	Least int
	Under int // one more than the most, or 0 for no bound
}

func (l lengths) holds(n int) bool { return n >= l.Least && (l.Under == 0 || n < l.Under) }

func refusesAll(s *shape) bool { return s != nil && s.Not == allForms }

// isVague reports whether s may declare any key, as it does where its schema could not be followed.
func (s *shape) isVague() bool { return len(s.Keys) > 0 && s.Keys[0].text == "" }

// keys returns the keys that s declares or requires, in order.
func (s *shape) keys() []string { return union(sortedKeys(s.Members), s.Required) }

func (s *shape) member(key string) *shape { return cmp.Or(s.Members[key], s.Others, anyValue) }

func (s *shape) element(i int) *shape { return cmp.Or(s.Prefix[i], s.Items, anyValue) }

func (s *shape) requires(key string) bool {
	if len(s.Required) <= 16 { // mostly a matter of their lengths
		return slices.Contains(s.Required, key)
	}
	_, ok := slices.BinarySearch(s.Required, key)
	return ok
}

// takesAll reports whether s surely holds every value of a scalar form.
func (s *shape) takesAll(forms formSet) bool {
	switch {
	case (s.Not|s.Unsure)&forms != 0:
		return false
	case forms == numbers:
		return len(s.Numbers) == 0 && s.Min.Kind() == event.KindNone && s.Max.Kind() == event.KindNone
	default:
		return forms != texts || len(s.Strings)+len(s.Patterns) == 0 && s.Length == lengths{} && !s.Time
	}
}

// isBlank reports whether s neither limits nor declares anything.
func (s *shape) isBlank() bool {
	return s.Not|s.Unsure == 0 && s.takesAll(numbers) && s.takesAll(texts) && s.Items == nil && s.Others == nil &&
		len(s.Prefix)+len(s.Members)+len(s.Keys)+len(s.Required) == 0 && s.Size == lengths{}
}

// list returns the numbers or the strings that s lists.
func (s *shape) list(forms formSet) []event.Value {
	switch forms {
	case texts:
		return s.Strings
	case numbers:
		return s.Numbers
	default:
		return nil
	}
}

// choices leaves out of a list what the other limits refuse.
func (s *shape) choices(forms formSet) []event.Value {
	return slices.DeleteFunc(slices.Clone(s.list(forms)), func(v event.Value) bool { return s.valueFault(v) != "" })
}

// span returns bounds on the numbers of s.
func (s *shape) span() (least, most event.Value) {
	if len(s.Numbers) > 0 {
		return s.Numbers[0], s.Numbers[len(s.Numbers)-1]
	}
	return s.Min, s.Max
}
