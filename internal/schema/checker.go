package schema

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir-relay/weir/event"
)

var formsOfType = map[event.AttrType]formSet{
	event.TypeInt: integers, event.TypeFloat: numbers, event.TypeString: texts, event.TypeBool: booleans, event.TypeTime: texts,
}

// ValidateAttribute reports a declaration that contradicts itself.
func ValidateAttribute(a event.Attribute) error {
	if formsOfType[a.Type] == 0 {
		return fmt.Errorf(`the type %q is unknown; use "int", "float", "string", "bool" or "time"`, a.Type)
	}
	for _, bound := range []event.Value{a.Min, a.Max} {
		switch {
		case bound.Kind() == event.KindNone:
		case a.Type != event.TypeInt && a.Type != event.TypeFloat:
			return errors.New("min and max apply only to numbers; remove them or change the type")
		case shapeOf(event.Attribute{Type: a.Type}).valueFault(bound) != "":
			return fmt.Errorf("the bound %v is not of type %s; change it or the type", bound, a.Type)
		}
	}
	if order, _ := event.Compare(a.Min, a.Max); order > 0 {
		return fmt.Errorf("min %v is above max %v; swap them", a.Min, a.Max)
	}
	if a.MaxLength < 0 || a.MaxLength > 0 && a.Type != event.TypeString {
		return errors.New("max_length takes a positive number and applies only to strings; remove it")
	}
	listed := a.Values
	a.Values = nil
	for _, v := range listed {
		if fault := shapeOf(a).valueFault(v); fault != "" {
			return fmt.Errorf("the listed value %v is %s; change it or the declaration", v, fault)
		}
	}
	return nil
}

// shapeOf needs a's Values to be in order.
func shapeOf(a event.Attribute) *shape {
	s := &shape{Not: ^formsOfType[a.Type], Min: a.Min, Max: a.Max, Time: a.Type == event.TypeTime, declared: a.Type}
	if a.MaxLength > 0 {
		s.Length.Under = a.MaxLength + 1
	}
	switch {
	case len(a.Values) == 0:
	case a.Type == event.TypeInt || a.Type == event.TypeFloat:
		s.Numbers = a.Values
	case a.Type != event.TypeBool:
		s.Strings = a.Values
	case a.Values[0].Bool():
		s.Not |= falses
		s.declared = "bool, with the value true"
	case !a.Values[len(a.Values)-1].Bool():
		s.Not |= trues
		s.declared = "bool, with the value false"
	}
	return s
}

// A Checker says which events a type may have. It is immutable.
type Checker struct {
	root     *rule
	declared event.Schema     // with sorted Values
	byPath   map[string]*rule // of a shape's members

	// Attributes are declared by path, however an event nests them. Then they are all
	// members of root, and parents has the paths of the objects that may hold them.
	parents map[string]bool
}

// NewChecker returns the checker of a schema whose attributes have passed [ValidateAttribute].
func NewChecker(s *event.Schema) *Checker {
	root := &shape{Members: map[string]*shape{}}
	if s.Closed {
		root.Others = noValue
	}
	c := &Checker{declared: event.Schema{Closed: s.Closed}, parents: map[string]bool{}}
	for _, a := range s.Attributes {
		a.Values = slices.SortedFunc(slices.Values(a.Values), order)
		c.declared.Attributes = append(c.declared.Attributes, a)
		root.Members[a.Name] = shapeOf(a)
		for end, char := range a.Name {
			if char == '.' {
				c.parents[a.Name[:end]] = true
			}
		}
		if a.Required {
			root.Required = append(root.Required, a.Name)
		}
	}
	c.root = newRule(root)
	return c
}

// Declared returns the attributes, which the caller must not change, or nil if c is.
// Those of a JSON Schema outline the domains of its scalar members.
func (c *Checker) Declared() *event.Schema {
	if c == nil {
		return nil
	}
	return &c.declared
}
