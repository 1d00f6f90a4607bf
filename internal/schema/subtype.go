package schema

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/bounded"
	"github.com/weir-relay/weir/internal/textfile"
)

// Refines reports where d, a subtype's schema, promises what its parents refuse, or
// shuts out an attribute that they declare. What d leaves unsaid, it inherits.
func (d *Document) Refines(parents ...*Document) error {
	return refines(new(bounded.Work(maxShapeWork)), d.shape, shapeOfAll(parents), "")
}

// refines lets pass what it has no work left for, since events are held to the parents anyway.
func refines(work *bounded.Work, own, inherited *shape, path string) error {
	if own == nil || inherited == nil || inherited == anyValue || *work < 0 || !work.Spend(weight(own)+weight(inherited)+len(path)/16*len(own.Members)) {
		return nil
	}
	if what := loosened(own, inherited); what != "" {
		return fmt.Errorf("%s %s; a subtype can only add to what it inherits, so narrow that or leave it out", place(path), what)
	}
	for _, key := range own.keys() {
		if refusesAll(inherited.member(key)) && !refusesAll(own.Members[key]) {
			return fmt.Errorf("%s is not allowed by the parent type; have its owner add it there first", place(below(path, key)))
		}
		if err := refines(work, own.Members[key], inherited.member(key), below(path, key)); err != nil {
			return err
		}
	}
	for _, key := range inherited.keys() {
		mine, theirs := own.member(key), inherited.member(key)
		if mine.Not|theirs.Not == allForms && !refusesAll(theirs) {
			return fmt.Errorf(`%s is inherited, and this schema shuts it out; list it under "properties", where {} will do`, place(below(path, key)))
		}
	}
	for _, i := range sortedKeys(own.Prefix) {
		if err := refines(work, own.Prefix[i], inherited.element(i), fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return cmp.Or(refines(work, own.Items, inherited.Items, path+"[]"), refines(work, own.Others, inherited.Others, below(path, "*")))
}

// loosened names a limit that own states and that is wider than the inherited one, or at odds with it.
func loosened(own, inherited *shape) string {
	extra := inherited.Not &^ own.Not &^ own.Unsure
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
	return (own.Least == 0 || inherited.holds(own.Least)) && (own.Under == 0 || inherited.holds(own.Under-1))
}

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
