package schema

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/bounded"
)

// Bounds on a list of declarations, which references can make endless.
const (
	maxShapes    = 4096
	maxPathBytes = 256 << 10
	maxSteps     = 64 // the dots and brackets of a path at which a key may end
)

var index = regexp.MustCompile(`\[\d+\]`)

// A declaration is a place that a schema names.
type declaration struct {
	*shape
	path     string
	repeated bool // it stands for every item of an array
	element  bool // it lies inside an array
	posing   bool // its key, such as "a[0]", is also the path of something else inside an array
}

// declarations lists those below root by path. If there are too many, it leaves out the deepest.
func declarations(root *shape) []declaration {
	list, room := []declaration{{shape: root}}, bounded.Work(maxPathBytes)
	for i := 0; i < len(list) && len(list) <= maxShapes && room >= 0; i++ {
		d := list[i]
		add := func(s *shape, step string, child declaration) {
			if room.Spend(len(d.path)+len(step)) && !refusesAll(s) {
				list = append(list, declaration{s, d.path + step, d.repeated || child.repeated, d.element || child.element, d.posing || child.posing})
			}
		}
		for _, key := range d.keys() {
			if d.Not&objects == 0 || d.declared != "" {
				add(d.member(key), "."[:min(i, 1)]+key, declaration{posing: index.MatchString(key) || d.element && strings.Contains(key, ".")})
			}
		}
		if i > 0 && d.Not&arrays == 0 {
			for _, n := range sortedKeys(d.Prefix) {
				add(d.Prefix[n], fmt.Sprintf("[%d]", n), declaration{element: true})
			}
			if d.Items != nil {
				add(d.Items, fmt.Sprintf("[%d]", len(d.Prefix)), declaration{element: true, repeated: true})
			}
		}
	}
	list = list[1:]
	slices.SortStableFunc(list, func(a, b declaration) int { return strings.Compare(a.path, b.path) })
	return slices.CompactFunc(list, func(a, b declaration) bool { return a.path == b.path })
}

// descend visits what s declares along a path that starts with a key, each with the rest of the path.
// Keys can hold dots and brackets, so there may be several ways.
func (s *shape) descend(work *bounded.Work, path string, visit func(at *shape, rest string)) {
	for end, steps := 0, 0; end <= len(path) && steps < maxSteps && len(s.Members) > 0; end++ {
		if end < len(path) && path[end] != '.' && path[end] != '[' {
			continue
		}
		if steps++; !work.Spend(1 + end/16) {
			return
		}
		at, rest := s.Members[path[:end]], path[end:]
		for at != nil {
			visit(at, rest)
			if strings.HasPrefix(rest, ".") {
				at.descend(work, rest[1:], visit)
			}
			n, after, ok := layout.CutIndex(rest)
			if !ok || at.Not&arrays != 0 || at.Prefix[n] == nil && at.Items == nil {
				break
			}
			at, rest = at.element(n), after
		}
	}
}

// find returns what s declares at a path, or nil.
func (s *shape) find(work *bounded.Work, path string) (found *shape) {
	s.descend(work, path, func(at *shape, rest string) {
		if rest == "" && found == nil {
			found = at
		}
	})
	return found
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
func domains(declared []declaration) []event.Attribute {
	var finite, endless, kept []event.Attribute
	for _, d := range declared {
		switch a, ok := d.attribute(d.path); {
		case !ok || d.repeated && len(a.Values) == 0: // one tag stands for a list of them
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
