package schema

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/bounded"
	"github.com/weir-relay/weir/internal/varint"
)

// A violation is a place where an event departs from its schema.
type violation struct{ path, what string }

func (m *violation) Error() string { return place(m.path) + " " + m.what }

// under puts the path of what encloses the place before it.
func (m *violation) under(path string) *violation {
	if m == nil {
		return nil
	}
	return &violation{path + m.path, m.what}
}

const (
	undeclared = "is not a declared attribute"
	unnested   = "has the path of a declared attribute; nest it as the schema does"
	missing    = "is required but missing"
)

// A scan holds an event to a shape, in place and in time that is linear in the event's size.
type scan struct {
	*Checker
	work   bounded.Work
	unsure formSet // those of the values of which the shape cannot tell whether they fit
}

func (s *scan) checkEvent(e event.Event) *violation {
	enc := layout.AsString(e.Bytes())
	_, afterPayload := varint.StringAt(enc, 0)
	bad := s.check(s.root, layout.Object, "")
	if bad == nil {
		_, bad = s.checkObject(s.root, enc[afterPayload:], 0, "")
	}
	if bad != nil {
		return bad
	}
	for _, path := range s.required {
		if f, _ := e.Field(path); f.Form() == layout.Null {
			return &violation{path, missing}
		}
	}
	for _, d := range s.inArrays {
		if !s.work.Spend(1 + len(enc)/32) {
			break
		}
		if v := e.Get(d.path); v.Kind() != event.KindNone && d.valueFault(v) != "" {
			return &violation{d.path, fmt.Sprintf("is %.60s, which is %s", v, d.valueFault(v))}
		}
	}
	return nil
}

// checkObject takes the members at the given depth from the start of members, and
// returns what follows them. path is the object's own.
func (s *scan) checkObject(object *shape, members string, depth int, path string) (rest string, bad *violation) {
	keyAt, required := len(path)+min(depth, 1), 0
	for rest = members; rest != "" && layout.Tag(rest[0]).Depth() == depth; {
		form := layout.Tag(rest[0]).Form()
		name, at := varint.StringAt(rest, 1)
		text, end := varint.StringAt(rest, at)
		rest = rest[end:]
		if depth == 0 && s.ignores(name) {
			rest = skipNested(rest)
			continue
		}
		if required < len(object.Required) && object.requires(name[keyAt:]) { // keys never repeat
			required++
		}
		m, twin := object.Members[name[keyAt:]], (*shape)(nil)
		if m == nil {
			m, twin, bad = s.twinOf(object, s.root, name)
		}
		if bad == nil {
			bad = s.check(m, form, text)
		}
		if bad == nil && form == layout.Array && (m.Items != nil || len(m.Prefix) > 0 || m.Size != lengths{}) {
			_, bad = s.checkItems(m, text)
		}
		switch {
		case bad != nil || twin == nil:
		case form == layout.Array:
			bad = s.checkTwin(twin, text)
		case form != layout.Object && twin.Unsure&formsOf[form] != 0:
			bad = &violation{what: unnested}
		default: // an object's members have twins of their own
			bad = s.check(twin, form, text)
		}
		if bad != nil {
			return "", bad.under(name)
		}
		if form == layout.Object {
			if rest, bad = s.checkObject(m, rest, depth+1, name); bad != nil {
				return "", bad
			}
		}
	}
	if required == len(object.Required) {
		return rest, nil
	}
	present := map[string]bool{}
	for own := members[:len(members)-len(rest)]; own != ""; {
		name, at := varint.StringAt(own, 1)
		_, end := varint.StringAt(own, at)
		present[name[keyAt:]] = present[name[keyAt:]] || layout.Tag(own[0]).Depth() == depth
		own = own[end:]
	}
	return "", object.absent(present).under((path + ".")[:keyAt])
}

func (s *shape) absent(present map[string]bool) *violation {
	i := 0
	for present[s.Required[i]] {
		i++
	}
	return &violation{s.Required[i], missing}
}

// twinOf returns the shape of a member that its object does not declare. Filters cannot tell
// {"a.b": 1} from {"a": {"b": 1}}, or {"a[0]": 1} from {"a": [1]}, so the member must also
// fit its twin: whatever from declares at its path.
func (s *scan) twinOf(object, from *shape, path string) (m, twin *shape, bad *violation) {
	m = cmp.Or(object.Others, anyValue)
	if strings.Contains(path, ".") || strings.Contains(path, "[") {
		twin = from.find(&s.work, path)
	}
	switch {
	case twin != nil && s.byPath:
		return twin, nil, nil
	case m.Not == allForms:
		return nil, nil, &violation{what: undeclared}
	default:
		return m, twin, nil
	}
}

// checkTwin takes a value's JSON. It refuses what the twin is unsure of, since the library
// would not hold the value to it.
func (s *scan) checkTwin(twin *shape, json string) *violation {
	if s.work < 0 {
		return nil
	}
	second := scan{Checker: s.Checker, work: s.work}
	rest, bad := second.checkJSON(twin, json)
	s.work = second.work - bounded.Work(len(json)-len(rest))/4
	if bad == nil && second.unsure != 0 {
		return &violation{what: unnested}
	}
	return bad
}

// check does not look into arrays and objects.
func (s *scan) check(m *shape, f layout.Form, text string) *violation {
	s.unsure |= m.Unsure & formsOf[f]
	var fault string
	switch {
	case formsOf[f]&^m.Not == 0:
		fault = m.wrongType()
	case f == layout.Number:
		fault = m.numberFault(text)
	case f == layout.String:
		fault = m.stringFault(text)
	}
	if fault == "" {
		return nil
	}
	return &violation{what: fmt.Sprintf("is %.60s, which is %s", layout.AppendValue(nil, f, text[:min(len(text), 256)]), fault)}
}

// checkJSON takes one value from json, which is compact and valid, and returns what follows.
func (s *scan) checkJSON(m *shape, json string) (rest string, bad *violation) {
	switch f := formOf[json[0]]; {
	case f == layout.Number:
		end := layout.NumberEnd(json, 0)
		return json[end:], s.check(m, f, json[:end])
	case f == layout.String:
		text, rest := cutString(json)
		return rest, s.check(m, f, text)
	case f < layout.Number:
		return json[len(layout.Literals[f]):], s.check(m, f, "")
	case m.Not&formsOf[f] != 0:
		return "", s.check(m, f, "[…]")
	case f == layout.Array:
		s.unsure |= m.Unsure & arrays
		return s.checkItems(m, json)
	default:
		s.unsure |= m.Unsure & objects
		return s.checkPairs(m, json)
	}
}

func (s *scan) checkItems(array *shape, json string) (rest string, bad *violation) {
	n, items := 0, cmp.Or(array.Items, anyValue)
	for json = json[1:]; json[0] != ']'; n++ {
		m := items
		if len(array.Prefix) > 0 {
			m = array.element(n)
		}
		if json, bad = s.checkJSON(m, strings.TrimPrefix(json, ",")); bad != nil {
			return "", bad.under(fmt.Sprintf("[%d]", n))
		}
	}
	switch {
	case n < array.Size.Least:
		return "", &violation{what: fmt.Sprintf("has too few items: %d, and the least is %d", n, array.Size.Least)}
	case !array.Size.holds(n):
		return "", &violation{what: fmt.Sprintf("has too many items: %d, and the most is %d", n, array.Size.Under-1)}
	}
	return json[1:], nil
}

// checkPairs takes an object that lies inside an array.
func (s *scan) checkPairs(object *shape, pairs string) (rest string, bad *violation) {
	required := 0
	for rest = pairs[1:]; rest[0] != '}'; {
		var key string
		key, rest = cutString(strings.TrimPrefix(rest, ","))
		rest = rest[len(":"):]
		if required < len(object.Required) && object.requires(key) {
			required++
		}
		m, twin := object.Members[key], (*shape)(nil)
		if m == nil {
			m, twin, bad = s.twinOf(object, object, key)
		}
		if twin != nil {
			bad = s.checkTwin(twin, rest)
		}
		if bad == nil {
			rest, bad = s.checkJSON(m, rest)
		}
		if bad != nil {
			return "", bad.under("." + key)
		}
	}
	if required == len(object.Required) {
		return rest[1:], nil
	}
	present := map[string]bool{}
	for key := range decode(layout.AsBytes(pairs[:len(pairs)-len(rest)+1])).(map[string]any) {
		present[key] = true
	}
	return "", object.absent(present).under(".")
}

// cutString takes a valid JSON string from the start of s.
func cutString(s string) (text, rest string) {
	end, escaped := 1, false
	for ; s[end] != '"'; end++ {
		if s[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	if !escaped {
		return s[1:end], s[end+1:]
	}
	unquoted, _ := jsontext.AppendUnquote(nil, layout.AsBytes(s[:end+1]))
	return layout.AsString(unquoted), s[end+1:]
}
