package event

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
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

func (t AttrType) admits(v Value) bool {
	switch t {
	case TypeInt:
		return v.kind == KindInt || v.kind == KindFloat && v.Float() == math.Trunc(v.Float())
	case TypeFloat:
		return v.kind == KindInt || v.kind == KindFloat
	case TypeString:
		return v.kind == KindString
	case TypeBool:
		return v.kind == KindBool
	default:
		_, ok := v.Time()
		return ok
	}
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
	if !slices.Contains([]AttrType{TypeInt, TypeFloat, TypeString, TypeBool, TypeTime}, a.Type) {
		return fmt.Errorf(`the type %q is unknown; use "int", "float", "string", "bool" or "time"`, a.Type)
	}
	for _, bound := range []Value{a.Min, a.Max} {
		switch {
		case bound.kind == KindNone:
		case a.Type != TypeInt && a.Type != TypeFloat:
			return errors.New("min and max apply only to numbers; remove them or change the type")
		case !a.Type.admits(bound):
			return fmt.Errorf("the bound %v is not of type %s; change it or the type", bound, a.Type)
		}
	}
	if order, _ := Compare(a.Min, a.Max); order > 0 {
		return fmt.Errorf("min %v is above max %v; swap them", a.Min, a.Max)
	}
	if a.MaxLength < 0 || a.MaxLength > 0 && a.Type != TypeString {
		return errors.New("max_length takes a positive number and applies only to strings; remove it")
	}
	for _, v := range a.Values {
		if fault := a.fault(v); fault != "" {
			return fmt.Errorf("the listed value %v is %s; change it or the declaration", v, fault)
		}
	}
	return nil
}

// fault says how v falls outside the type and bounds, or is "".
func (a *Attribute) fault(v Value) string {
	if !a.Type.admits(v) {
		return "not of type " + string(a.Type)
	}
	if order, _ := Compare(v, a.Min); order < 0 {
		return "below the minimum of " + a.Min.String()
	}
	if order, _ := Compare(v, a.Max); order > 0 {
		return "above the maximum of " + a.Max.String()
	}
	if a.MaxLength > 0 && utf8.RuneCountInString(v.text) > a.MaxLength {
		return fmt.Sprintf("longer than %d characters", a.MaxLength)
	}
	return ""
}

// A Schema declares the attributes of a type. It is immutable.
type Schema struct {
	attrs    []Attribute // each with sorted Values
	byName   map[string]*Attribute
	parents  map[string]bool // paths of the objects that may hold declared attributes
	required int
	closed   bool
}

// NewSchema makes a schema. A closed one also refuses undeclared attributes.
func NewSchema(attrs []Attribute, closed bool) (*Schema, error) {
	s := &Schema{attrs: slices.Clone(attrs), byName: map[string]*Attribute{}, parents: map[string]bool{}, closed: closed}
	for i := range s.attrs {
		a := &s.attrs[i]
		if err := a.Validate(); err != nil {
			return nil, fmt.Errorf("attribute %q: %w", a.Name, err)
		}
		if s.byName[a.Name] != nil {
			return nil, fmt.Errorf("attribute %q is declared twice; remove one", a.Name)
		}
		a.Values = slices.SortedFunc(slices.Values(a.Values), order)
		s.byName[a.Name] = a
		for end, c := range a.Name {
			if c == '.' {
				s.parents[a.Name[:end]] = true
			}
		}
		if a.Required {
			s.required++
		}
	}
	return s, nil
}

func order(a, b Value) int {
	n, _ := Compare(a, b)
	return n
}

// Attributes returns the declarations, which the caller must not change.
func (s *Schema) Attributes() []Attribute { return s.attrs }

// Check reports the first way in which e departs from the schema.
func (s *Schema) Check(e Event) error {
	required := 0
	_, members := e.split()
	for i := 0; i < len(members); {
		var f Field
		f, i = fieldAt(members, i)
		a := s.byName[f.Name]
		if a == nil && s.closed && !s.mayEnclose(f, members[i:]) {
			return fmt.Errorf("%.80q is not a declared attribute", f.Name)
		}
		if a == nil || f.form() == formNull {
			continue
		}
		if err := a.check(f); err != nil {
			return err
		}
		if a.Required {
			required++
		}
	}
	if required == s.required {
		return nil
	}
	missing := slices.IndexFunc(s.attrs, func(a Attribute) bool { return a.Required && e.Get(a.Name).kind == KindNone })
	return fmt.Errorf("%q is required but missing", s.attrs[missing].Name)
}

// mayEnclose reports whether f is an object that a closed schema can let pass.
// One with members is judged by those; an empty one could carry data in its name.
func (s *Schema) mayEnclose(f Field, following string) bool {
	if f.form() != formObject {
		return false
	}
	return following != "" && (tag(following[0])).depth() > f.depth() || s.parents[f.Name]
}

func (a *Attribute) check(f Field) error {
	v := f.Value()
	fault := a.fault(v)
	if fault == "" && len(a.Values) > 0 {
		if _, ok := slices.BinarySearchFunc(a.Values, v, order); !ok {
			fault = "not one of " + a.someValues()
		}
	}
	if fault == "" {
		return nil
	}
	return fmt.Errorf("%q is %.60s, which is %s", a.Name, appendValue(nil, f.form(), f.text), fault)
}

func (a *Attribute) someValues() string {
	const most = 8
	var shown []string
	for _, v := range a.Values[:min(most, len(a.Values))] {
		shown = append(shown, v.String())
	}
	if len(a.Values) > most {
		shown = append(shown, fmt.Sprintf("and %d more", len(a.Values)-most))
	}
	return strings.Join(shown, ", ")
}
