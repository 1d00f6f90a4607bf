package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/varint"
)

// A violation is a place where an event departs from its schema.
type violation struct{ path, what string }

func (m *violation) Error() string { return fmt.Sprintf("%.80q %s", m.path, m.what) }

// under puts the path of what encloses the place before it.
func (m *violation) under(path string) *violation {
	m.path = path + m.path
	return m
}

const (
	undeclared = "is not a declared attribute"
	missing    = "is required but missing"
)

// Check reports the first way in which e departs from the schema. It reads e in
// place, in time that is linear in its size.
func (c *Checker) Check(e event.Event) error {
	var m *violation
	enc := layout.AsString(e.Bytes())
	_, afterPayload := varint.StringAt(enc, 0)
	if members := enc[afterPayload:]; c.parents != nil {
		m = c.checkPaths(e, members)
	} else {
		_, m = c.checkObject(c.root, members, 0, "")
	}
	if m != nil {
		return m
	}
	return nil
}

// checkPaths finds each member's rule by its path. A null counts as missing.
func (c *Checker) checkPaths(e event.Event, members string) *violation {
	required := 0
	for i := 0; i < len(members); {
		tag := layout.Tag(members[i])
		name, at := varint.StringAt(members, i+1)
		var text string
		text, i = varint.StringAt(members, at)
		m, declared := c.root.members[name]
		if !declared && c.root.Others != nil && !c.mayEnclose(tag, name, members[i:]) {
			return &violation{name, undeclared}
		}
		if !declared || tag.Form() == layout.Null {
			continue
		}
		if bad := m.check(tag.Form(), text); bad != nil {
			return bad.under(name)
		}
		if m.required {
			required++
		}
	}
	if required == len(c.root.Required) {
		return nil
	}
	absent := slices.IndexFunc(c.root.Required, func(name string) bool { return e.Get(name).Kind() == event.KindNone })
	return &violation{c.root.Required[absent], missing}
}

// mayEnclose reports whether a member is an object that a closed schema can let pass.
// One with members is judged by those; an empty one could carry data in its name.
func (c *Checker) mayEnclose(tag layout.Tag, name, following string) bool {
	if tag.Form() != layout.Object {
		return false
	}
	return following != "" && layout.Tag(following[0]).Depth() > tag.Depth() || c.parents[name]
}

// checkObject takes the members at the given depth from the start of members, and
// returns what follows them. path is the object's own.
func (c *Checker) checkObject(r *rule, members string, depth int, path string) (rest string, bad *violation) {
	keyAt := len(path) + min(depth, 1)
	var seen requiredKeys
	for rest = members; rest != "" && layout.Tag(rest[0]).Depth() == depth; {
		form := layout.Tag(rest[0]).Form()
		name, at := varint.StringAt(rest, 1)
		text, end := varint.StringAt(rest, at)
		rest = rest[end:]
		m, declared := r.member(name[keyAt:], &seen)
		if !declared && m.Not == allForms {
			return "", &violation{name, undeclared}
		}
		bad = m.checkWhole(form, text)
		// Filters cannot tell {"a.b": 1} from {"a": {"b": 1}}, so neither may slip past
		// what is declared for the other.
		if twin := c.samePath(name, declared); bad == nil && twin != nil {
			bad = twin.check(form, text)
		}
		if bad != nil {
			return "", bad.under(name)
		}
		if form == layout.Object {
			if rest, bad = c.checkObject(m, rest, depth+1, name); bad != nil {
				return "", bad
			}
		}
	}
	if key, ok := seen.absent(r); ok {
		return "", &violation{(path + ".")[:keyAt] + key, missing}
	}
	return rest, nil
}

func (c *Checker) samePath(path string, declared bool) *rule {
	if declared || !strings.Contains(path, ".") {
		return nil
	}
	return c.byPath[path]
}

// requiredKeys notes which of an object's required keys have come. Keys never repeat,
// so the count decides, and the bits serve only to name one that is absent.
type requiredKeys struct {
	count int
	bits  [layout.MaxAttributes / 64]uint64
}

func (r *rule) member(key string, seen *requiredKeys) (_ *rule, declared bool) {
	m, ok := r.members[key]
	if !ok {
		return r.others, false
	}
	if m.required {
		seen.count++
		seen.bits[m.place/64%len(seen.bits)] |= 1 << (m.place % 64)
	}
	return m.rule, !m.onlyRequired
}

func (k *requiredKeys) absent(r *rule) (key string, ok bool) {
	if k.count == len(r.Required) {
		return "", false
	}
	for i, key := range r.Required {
		if k.bits[i/64%len(k.bits)]>>(i%64)&1 == 0 {
			return key, true
		}
	}
	return r.Required[len(r.Required)-1], true
}

func (r *rule) check(f layout.Form, text string) *violation {
	if fault := r.fault(f, text); fault != "" {
		return &violation{what: fmt.Sprintf("is %.60s, which is %s", layout.AppendValue(nil, f, text[:min(len(text), 256)]), fault)}
	}
	return nil
}

// checkWhole also looks into an array.
func (r *rule) checkWhole(f layout.Form, text string) *violation {
	if bad := r.check(f, text); bad != nil || f != layout.Array || r.items == anyRule && r.Size == (lengths{}) {
		return bad
	}
	_, bad := r.checkItems(text)
	return bad
}

// checkJSON takes one value from s, which is compact and valid, and returns what follows.
func (r *rule) checkJSON(s string) (rest string, bad *violation) {
	switch s[0] {
	case '[':
		if r.Not&arrays != 0 {
			return "", r.check(layout.Array, "[…]")
		}
		return r.checkItems(s)
	case '{':
		if r.Not&objects != 0 {
			return "", r.check(layout.Object, "")
		}
		return r.checkPairs(s)
	case '"':
		text, rest := cutString(s)
		return rest, r.check(layout.String, text)
	case 'n':
		return s[len("null"):], r.check(layout.Null, "")
	case 't':
		return s[len("true"):], r.check(layout.True, "")
	case 'f':
		return s[len("false"):], r.check(layout.False, "")
	default:
		end := layout.NumberEnd(s, 0)
		return s[end:], r.check(layout.Number, s[:end])
	}
}

func (r *rule) checkItems(s string) (rest string, bad *violation) {
	n := 0
	for s = s[1:]; s[0] != ']'; n++ {
		if s, bad = r.items.checkJSON(strings.TrimPrefix(s, ",")); bad != nil {
			return "", bad.under(fmt.Sprintf("[%d]", n))
		}
	}
	switch {
	case n < r.Size.Least:
		return "", &violation{what: fmt.Sprintf("has too few items: %d, and the least is %d", n, r.Size.Least)}
	case r.Size.Under > 0 && n >= r.Size.Under:
		return "", &violation{what: fmt.Sprintf("has too many items: %d, and the most is %d", n, r.Size.Under-1)}
	}
	return s[1:], nil
}

func (r *rule) checkPairs(s string) (rest string, bad *violation) {
	var seen requiredKeys
	for s = s[1:]; s[0] != '}'; {
		var key string
		key, s = cutString(strings.TrimPrefix(s, ","))
		m, declared := r.member(key, &seen)
		if !declared && m.Not == allForms {
			return "", &violation{"." + key, undeclared}
		}
		if s, bad = m.checkJSON(s[len(":"):]); bad != nil {
			return "", bad.under("." + key)
		}
	}
	if key, ok := seen.absent(r); ok {
		return "", &violation{"." + key, missing}
	}
	return s[1:], nil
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
