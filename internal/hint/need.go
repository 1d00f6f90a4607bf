package hint

import (
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/filter/region"
)

// A need is the type that a condition asks of an attribute, whatever it asks of its value.
type need struct {
	name     string
	kinds    region.Kinds
	time     bool // the text must be one
	elements bool // it is an array's elements that must have the type
	anyArray bool // their type does not matter after all
}

// needOf reports false for a condition on the signer, and for IS NULL.
func needOf(d filter.Demand) (need, bool) {
	axis := d.Value()
	n := need{name: axis.Name, kinds: region.Text, time: axis.View == region.Instant}
	switch axis.View {
	case region.Value:
		n.kinds = d.Kinds
	case region.Has:
		_, wanted := axis.Element.Set()
		n.elements, n.anyArray, n.kinds = true, d.Kinds&region.False != 0 || axis.Element.IsBucket(), wanted.Kinds()
	}
	return n, axis.Source == region.Event && n.kinds != region.Missing
}

func (n *need) takes(v event.Value) bool {
	switch v.Kind() {
	case event.KindNone:
		return n.kinds&region.Missing != 0
	case event.KindBool:
		return n.kinds&region.AnyBool != 0
	case event.KindString:
		return n.kinds&region.AnyString != 0 && (!n.time || isTime(v.Text()))
	default:
		return n.kinds&region.Number != 0
	}
}

func isTime(text string) bool {
	_, ok := event.String(text).Time()
	return ok
}

// A sign is what an event has in place of a need, the most telling last.
type sign uint8

const (
	absent sign = iota
	null
	emptyArray // says nothing of its elements' type, and so calls for no hint
	wrongPath  // a part of the path is an array and has no index, or the reverse
	wrongType
)

// A finding is what events have had for a need.
type finding struct {
	need
	right, wrong int // events, by the attribute's type
	sign         sign
	advice       string
}

// met reports whether the attribute has come with the right type, and no less often than with another.
func (found *finding) met() bool { return found.right >= max(1, found.wrong) }

// look reports whether e has the right type. Only if it is thorough does it ask why a path leads nowhere.
func (found *finding) look(e event.Event, thorough bool) (right bool) {
	n := &found.need
	if stem, _, _ := strings.Cut(n.name, "["); !thorough && n.kinds&region.Missing == 0 && !strings.Contains(layout.AsString(e.Bytes()), stem) {
		return false // as most events of a long input do
	}
	f, present := e.Field(n.name)
	inArray := n.elements && f.Form() == layout.Array
	right = n.anyArray && inArray || !n.elements && n.takes(f.Value())
	if inArray && !right {
		found.sign, present = max(found.sign, emptyArray), false
		for element := range f.Elements() {
			f, present, right = element, true, n.takes(element.Value())
			if right {
				break
			}
		}
	}
	switch {
	case right:
		found.right++
	case present && f.Form() == layout.Null && !inArray:
		found.sign = max(found.sign, null)
	case present:
		found.wrong++
		if found.sign < wrongType {
			found.sign, found.advice = wrongType, n.advise(f, inArray)
		}
	case thorough && found.sign < wrongPath && !layout.IsTopic(n.name):
		found.follow(n.name, e)
	}
	return right
}

// follow looks for the step at which a path takes an array for something else, or the reverse.
func (found *finding) follow(path string, e event.Event) {
	for i := range min(len(path), maxNameLength) {
		if !strings.ContainsRune(".[", rune(path[i])) {
			continue
		}
		switch f, _ := e.Field(path[:i]); {
		case path[i] == '.' && f.Form() == layout.Array:
			found.sign, found.advice = wrongPath, show(f.Name)+" is an array; name an element, as in "+show(path[:i]+"[0]"+path[i:])
		case path[i] == '[' && f.Form() != layout.Array && f.Form() != layout.Null:
			found.sign, found.advice = wrongPath, adviseNoArray(f)
		}
	}
}
