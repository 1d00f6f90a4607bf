package event

import (
	"errors"
	"fmt"
	"slices"
)

// An AttrType is the type that a schema declares for an attribute.
type AttrType string

// The declarable types. A whole number is an int however it is written, any
// number is a float, and a time is an RFC 3339 string.
const (
	TypeInt    AttrType = "int"
	TypeFloat  AttrType = "float"
	TypeString AttrType = "string"
	TypeBool   AttrType = "bool"
	TypeTime   AttrType = "time"
)

var formsOfType = map[AttrType]Forms{
	TypeInt: Integers, TypeFloat: Integers | Fractions, TypeString: Strings, TypeBool: Falses | Trues, TypeTime: Strings,
}

// An Attribute declares the values that one attribute may take.
type Attribute struct {
	Name      string
	Type      AttrType
	Min, Max  Value   // inclusive bounds of a number; the zero Value is no bound
	Values    []Value // if not empty, the only values allowed
	Required  bool    // else it may be missing or null
	MaxLength int     // of a string, in characters; 0 is no bound
}

// Validate reports a declaration that contradicts itself.
func (a Attribute) Validate() error {
	if formsOfType[a.Type] == 0 {
		return fmt.Errorf(`the type %q is unknown; use "int", "float", "string", "bool" or "time"`, a.Type)
	}
	for _, bound := range []Value{a.Min, a.Max} {
		switch {
		case bound.kind == KindNone:
		case a.Type != TypeInt && a.Type != TypeFloat:
			return errors.New("min and max apply only to numbers; remove them or change the type")
		case (Attribute{Type: a.Type}).rule().fault(bound.encode()) != "":
			return fmt.Errorf("the bound %v is not of type %s; change it or the type", bound, a.Type)
		}
	}
	if order, _ := Compare(a.Min, a.Max); order > 0 {
		return fmt.Errorf("min %v is above max %v; swap them", a.Min, a.Max)
	}
	if a.MaxLength < 0 || a.MaxLength > 0 && a.Type != TypeString {
		return errors.New("max_length takes a positive number and applies only to strings; remove it")
	}
	listed := a.Values
	a.Values = nil
	for _, v := range listed {
		if fault := a.rule().fault(v.encode()); fault != "" {
			return fmt.Errorf("the listed value %v is %s; change it or the declaration", v, fault)
		}
	}
	return nil
}

// rule needs a's Values to be in order.
func (a Attribute) rule() *rule {
	r := &rule{Shape: Shape{Not: ^formsOfType[a.Type], Min: a.Min, Max: a.Max, Time: a.Type == TypeTime}, declared: a.Type}
	if a.MaxLength > 0 {
		r.Length.Under = a.MaxLength + 1
	}
	switch {
	case len(a.Values) == 0:
	case a.Type == TypeInt || a.Type == TypeFloat:
		r.Numbers = a.Values
	case a.Type != TypeBool:
		r.Strings = a.Values
	case a.Values[0].Bool():
		r.Not |= Falses
		r.declared = "bool, with the value true"
	case !a.Values[len(a.Values)-1].Bool():
		r.Not |= Trues
		r.declared = "bool, with the value false"
	}
	return r
}

// A Schema says which events a type may have. It is immutable.
type Schema struct {
	root   *rule
	attrs  []Attribute      // each with sorted Values
	byPath map[string]*rule // of a Shape's members

	// Attributes are declared by path, however an event nests them. Then they are all
	// members of root, and parents has the paths of the objects that may hold them.
	parents map[string]bool
}

// NewSchema makes a schema. A closed one also refuses undeclared attributes.
func NewSchema(attrs []Attribute, closed bool) (*Schema, error) {
	root := &rule{Shape: Shape{Members: map[string]*Shape{}}, members: map[string]member{}}
	if closed {
		root.Others = &Shape{Not: ^Forms(0)}
	}
	s := &Schema{root: root, attrs: slices.Clone(attrs), parents: map[string]bool{}}
	for i := range s.attrs {
		a := &s.attrs[i]
		if err := a.Validate(); err != nil {
			return nil, fmt.Errorf("attribute %q: %w", a.Name, err)
		}
		if root.Members[a.Name] != nil {
			return nil, fmt.Errorf("attribute %q is declared twice; remove one", a.Name)
		}
		a.Values = slices.SortedFunc(slices.Values(a.Values), order)
		r := a.rule()
		root.Members[a.Name], root.members[a.Name] = &r.Shape, member{rule: r, required: a.Required}
		for end, c := range a.Name {
			if c == '.' {
				s.parents[a.Name[:end]] = true
			}
		}
		if a.Required {
			root.Required = append(root.Required, a.Name)
		}
	}
	return s, nil
}

// Attributes returns the declarations, which the caller must not change. Of a
// schema made from a [Shape], they outline the domains of its scalar members.
func (s *Schema) Attributes() []Attribute { return s.attrs }

// Shape returns what s declares, which the caller must not change. Of a schema
// made from attributes, it has one member for each, under its whole path.
func (s *Schema) Shape() *Shape { return &s.root.Shape }
