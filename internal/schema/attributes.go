package schema

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

// ValidateAttribute reports a declaration that contradicts itself.
func ValidateAttribute(a event.Attribute) error {
	if !slices.Contains([]event.AttrType{event.TypeInt, event.TypeFloat, event.TypeString, event.TypeBool, event.TypeTime}, a.Type) {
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

// shapeOf needs a's Values to be in order. A null counts as missing.
func shapeOf(a event.Attribute) *shape {
	s := &shape{Not: ^(formsOfType[string(a.Type)] | nulls), Min: a.Min, Max: a.Max, Time: a.Type == event.TypeTime, declared: a.Type}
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

// NewChecker returns the checker of a policy's attributes, which have passed [ValidateAttribute].
func NewChecker(s *event.Schema) *Checker {
	enclosing := func(form formSet) *shape {
		if s.Closed {
			return &shape{Not: ^form, Others: noValue}
		}
		return new(shape)
	}
	root, declared := enclosing(objects), event.Schema{Closed: s.Closed}
	var required []string
	for _, a := range s.Attributes {
		a.Values = slices.SortedFunc(slices.Values(a.Values), order)
		declared.Attributes = append(declared.Attributes, a)
		root = declare(root, "."+a.Name, shapeOf(a), enclosing)
		if a.Required {
			required = append(required, a.Name)
		}
	}
	c := newChecker(root)
	c.declared, c.byPath, c.required = declared, true, required
	return c
}

var firstKey = regexp.MustCompile(`(?s)^\.([^.]*?)((?:\[(?:0|[1-9]\d{0,8})\])*(?:\..*)?)$`)

// declare puts leaf at a path below s, which may be nil, and returns s.
func declare(s *shape, path string, leaf *shape, enclosing func(formSet) *shape) *shape {
	if path == "" {
		s = cmp.Or(s, anyValue)
		leaf.Members, leaf.Prefix = s.Members, s.Prefix
		return leaf
	}
	if n, rest, ok := layout.CutIndex(path); ok {
		s = cmp.Or(s, enclosing(arrays))
		s.Prefix = with(s.Prefix, n, declare(s.Prefix[n], rest, leaf, enclosing))
		return s
	}
	s, parts := cmp.Or(s, enclosing(objects)), firstKey.FindStringSubmatch(path)
	s.Members = with(s.Members, parts[1], declare(s.Members[parts[1]], parts[2], leaf, enclosing))
	return s
}

func with[K comparable](m map[K]*shape, key K, s *shape) map[K]*shape {
	if m == nil {
		m = map[K]*shape{}
	}
	m[key] = s
	return m
}
