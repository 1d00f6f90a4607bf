package schema

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/textfile"
)

// Refines reports where d, a subtype's schema, promises what its parents refuse, or
// shuts out an attribute that they declare. What d leaves unsaid, it inherits.
func (d *Document) Refines(parents ...*Document) error {
	inherited, err := intersectAll(parents)
	if err == nil {
		_, err = intersectAll(append(slices.Clone(parents), d))
	}
	if err != nil {
		return err
	}
	return refines(d.shape, inherited, "")
}

func refines(own, inherited *shape, path string) error {
	if own == nil || inherited == nil {
		return nil
	}
	if what := loosened(own, inherited); what != "" {
		return fmt.Errorf("%s %s; a subtype can only add to what it inherits, so narrow that or leave it out", place(path), what)
	}
	for _, key := range own.keys() {
		if refusesAll(memberOf(inherited, key)) && !refusesAll(own.Members[key]) {
			return fmt.Errorf("%s is not allowed by the parent type; have its owner add it there first", place(below(path, key)))
		}
		if err := refines(own.Members[key], memberOf(inherited, key), below(path, key)); err != nil {
			return err
		}
	}
	for _, key := range inherited.keys() {
		mine, theirs := cmp.Or(memberOf(own, key), anyValue), cmp.Or(memberOf(inherited, key), anyValue)
		if mine.Not|theirs.Not == allForms && !refusesAll(theirs) {
			return fmt.Errorf(`%s is inherited, and this schema shuts it out; list it under "properties", where {} will do`, place(below(path, key)))
		}
	}
	return cmp.Or(refines(own.Items, inherited.Items, path+"[]"), refines(own.Others, inherited.Others, below(path, "*")))
}

// loosened names a limit that own states and that is wider than the inherited one, or at odds with it.
func loosened(own, inherited *shape) string {
	extra := inherited.Not &^ own.Not
	if len(own.Numbers) > 0 {
		extra &^= numbers // judged one by one
	}
	if own.Not != 0 && extra != 0 {
		return fmt.Sprintf("may be %v, which the parent type refuses", extra)
	}
	for _, v := range slices.Concat(own.Numbers, own.Strings) {
		if fault := inherited.valueFault(v); fault != "" && own.valueFault(v) == "" {
			return textfile.Printable(fmt.Sprintf("lists a value that the parent type refuses (%.60s is %s)", v, fault))
		}
	}
	low, _ := event.Compare(own.Min, inherited.Max)
	high, _ := event.Compare(own.Max, inherited.Min)
	switch {
	case own.Min.Kind() != event.KindNone && tighter(inherited.Min, inherited.AboveMin, own.Min, own.AboveMin, 1):
		return fmt.Sprintf("has a minimum of %v, which is wider than the parent type's %v", own.Min, inherited.Min)
	case own.Max.Kind() != event.KindNone && tighter(inherited.Max, inherited.BelowMax, own.Max, own.BelowMax, -1):
		return fmt.Sprintf("has a maximum of %v, which is wider than the parent type's %v", own.Max, inherited.Max)
	case low > 0 || high < 0:
		return "has a range that lies outside the parent type's"
	case !within(own.Length, inherited.Length):
		return "allows a length that the parent type refuses"
	case !within(own.Size, inherited.Size):
		return "allows a number of items that the parent type refuses"
	}
	return ""
}

// within reports whether the ends that own states lie in the inherited range.
func within(own, inherited lengths) bool {
	holds := func(n int) bool { return n >= inherited.Least && (inherited.Under == 0 || n < inherited.Under) }
	return (own.Least == 0 || holds(own.Least)) && (own.Under == 0 || holds(own.Under-1))
}

// Extends reports where d differs from old by more than new optional attributes
// and annotations.
func (d *Document) Extends(old *Document) error { return extends(d.shape, old.shape, "") }

func extends(now, old *shape, path string) error {
	if now == nil && old == nil {
		return nil
	}
	now, old = cmp.Or(now, anyValue), cmp.Or(old, anyValue)
	refuse := func(path, what string) error {
		return fmt.Errorf("%s %s; an update can only add optional attributes, so undo that, or create a new type", place(path), what)
	}
	if what := changed(now, old); what != "" {
		return refuse(path, "has changed its "+what)
	}
	for _, key := range union(now.Required, old.Required) {
		if _, was := slices.BinarySearch(old.Required, key); !was {
			return refuse(below(path, key), "has become required")
		} else if _, is := slices.BinarySearch(now.Required, key); !is {
			return refuse(below(path, key), "is no longer required")
		}
	}
	for _, key := range old.keys() {
		if now.Members[key] == nil {
			if old.Members[key] != nil {
				return refuse(below(path, key), "has been removed")
			}
		} else if err := extends(now.Members[key], memberOf(old, key), below(path, key)); err != nil {
			return err
		}
	}
	if refusesAll(now.Others) != refusesAll(old.Others) {
		return refuse(path, "has changed its additionalProperties")
	}
	return cmp.Or(extends(now.Items, old.Items, path+"[]"), extends(now.Others, old.Others, below(path, "*")))
}

// changed names a limit on which x and y differ.
func changed(x, y *shape) string {
	same := func(a, b event.Value) bool {
		order, ok := event.Compare(a, b)
		return ok && order == 0 || a == b
	}
	switch {
	case x.Not != y.Not:
		return "type"
	case !slices.EqualFunc(x.Numbers, y.Numbers, same) || !slices.EqualFunc(x.Strings, y.Strings, same):
		return "enum"
	case !same(x.Min, y.Min) || x.AboveMin != y.AboveMin:
		return "minimum"
	case !same(x.Max, y.Max) || x.BelowMax != y.BelowMax:
		return "maximum"
	case x.Length != y.Length:
		return "minLength or maxLength"
	case x.Size != y.Size:
		return "minItems or maxItems"
	case !slices.EqualFunc(x.Patterns, y.Patterns, samePattern):
		return "pattern"
	case x.Time != y.Time:
		return "format"
	}
	return ""
}

func refusesAll(s *shape) bool { return s != nil && s.Not == allForms }

func below(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func place(path string) string {
	if path == "" {
		return "the event"
	}
	return fmt.Sprintf("%.80q", path)
}
