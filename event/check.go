package event

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A misfit is a place where an event departs from its schema.
type misfit struct{ path, what string }

func (m *misfit) Error() string { return fmt.Sprintf("%.80q %s", m.path, m.what) }

// under puts the path of what encloses the place before it.
func (m *misfit) under(path string) *misfit {
	m.path = path + m.path
	return m
}

const (
	undeclared = "is not a declared attribute"
	missing    = "is required but missing"
)

// Check reports the first way in which e departs from the schema. It reads e in
// place, in time that is linear in its size.
func (s *Schema) Check(e Event) error {
	var m *misfit
	if _, members := e.split(); s.parents != nil {
		m = s.checkPaths(e, members)
	} else {
		_, m = s.checkObject(s.root, members, 0, "")
	}
	if m != nil {
		return m
	}
	return nil
}

// checkPaths finds each member's rule by its path. A null counts as missing.
func (s *Schema) checkPaths(e Event, members string) *misfit {
	required := 0
	for i := 0; i < len(members); {
		var f Field
		f, i = fieldAt(members, i)
		m, declared := s.root.members[f.Name]
		if !declared && s.root.Others != nil && !s.mayEnclose(f, members[i:]) {
			return &misfit{f.Name, undeclared}
		}
		if !declared || f.form() == formNull {
			continue
		}
		if bad := m.check(f.form(), f.text); bad != nil {
			return bad.under(f.Name)
		}
		if m.required {
			required++
		}
	}
	if required == len(s.root.Required) {
		return nil
	}
	absent := slices.IndexFunc(s.root.Required, func(name string) bool { return e.Get(name).kind == KindNone })
	return &misfit{s.root.Required[absent], missing}
}

// mayEnclose reports whether f is an object that a closed schema can let pass.
// One with members is judged by those; an empty one could carry data in its name.
func (s *Schema) mayEnclose(f Field, following string) bool {
	if f.form() != formObject {
		return false
	}
	return following != "" && (tag(following[0])).depth() > f.depth() || s.parents[f.Name]
}

// checkObject takes the members at the given depth from the start of members, and
// returns what follows them. path is the object's own.
func (s *Schema) checkObject(r *rule, members string, depth int, path string) (rest string, bad *misfit) {
	keyAt := len(path) + min(depth, 1)
	var seen requiredKeys
	for rest = members; rest != "" && tag(rest[0]).depth() == depth; {
		form := tag(rest[0]).form()
		name, at := stringAt(rest, 1)
		text, end := stringAt(rest, at)
		rest = rest[end:]
		m, declared := r.member(name[keyAt:], &seen)
		if !declared && m.Not == ^Forms(0) {
			return "", &misfit{name, undeclared}
		}
		bad = m.checkWhole(form, text)
		// Filters cannot tell {"a.b": 1} from {"a": {"b": 1}}, so neither may slip past
		// what is declared for the other.
		if twin := s.twin(name, declared); bad == nil && twin != nil {
			bad = twin.check(form, text)
		}
		if bad != nil {
			return "", bad.under(name)
		}
		if form == formObject {
			if rest, bad = s.checkObject(m, rest, depth+1, name); bad != nil {
				return "", bad
			}
		}
	}
	if key, ok := seen.absent(r); ok {
		return "", &misfit{(path + ".")[:keyAt] + key, missing}
	}
	return rest, nil
}

func (s *Schema) twin(path string, declared bool) *rule {
	if declared || !strings.Contains(path, ".") {
		return nil
	}
	return s.byPath[path]
}

// requiredKeys notes which of an object's required keys have come. Keys never repeat,
// so the count decides, and the bits serve only to name one that is absent.
type requiredKeys struct {
	count int
	bits  [maxAttributes / 64]uint64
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

func (r *rule) check(f form, text string) *misfit {
	if fault := r.fault(f, text); fault != "" {
		return &misfit{what: fmt.Sprintf("is %.60s, which is %s", appendValue(nil, f, text[:min(len(text), 256)]), fault)}
	}
	return nil
}

// checkWhole also looks into an array.
func (r *rule) checkWhole(f form, text string) *misfit {
	if bad := r.check(f, text); bad != nil || f != formArray || r.items == anything && r.Size == (Count{}) {
		return bad
	}
	_, bad := r.checkItems(text)
	return bad
}

// checkJSON takes one value from s, which is compact and valid, and returns what follows.
func (r *rule) checkJSON(s string) (rest string, bad *misfit) {
	switch s[0] {
	case '[':
		if r.Not&Arrays != 0 {
			return "", r.check(formArray, "[…]")
		}
		return r.checkItems(s)
	case '{':
		if r.Not&Objects != 0 {
			return "", r.check(formObject, "")
		}
		return r.checkPairs(s)
	case '"':
		text, rest := cutString(s)
		return rest, r.check(formString, text)
	case 'n':
		return s[len("null"):], r.check(formNull, "")
	case 't':
		return s[len("true"):], r.check(formTrue, "")
	case 'f':
		return s[len("false"):], r.check(formFalse, "")
	default:
		end := numberEnd(s, 0)
		return s[end:], r.check(formNumber, s[:end])
	}
}

func (r *rule) checkItems(s string) (rest string, bad *misfit) {
	n := 0
	for s = s[1:]; s[0] != ']'; n++ {
		if s, bad = r.items.checkJSON(strings.TrimPrefix(s, ",")); bad != nil {
			return "", bad.under(fmt.Sprintf("[%d]", n))
		}
	}
	switch {
	case n < r.Size.Least:
		return "", &misfit{what: fmt.Sprintf("has too few items: %d, and the least is %d", n, r.Size.Least)}
	case r.Size.Under > 0 && n >= r.Size.Under:
		return "", &misfit{what: fmt.Sprintf("has too many items: %d, and the most is %d", n, r.Size.Under-1)}
	}
	return s[1:], nil
}

func (r *rule) checkPairs(s string) (rest string, bad *misfit) {
	var seen requiredKeys
	for s = s[1:]; s[0] != '}'; {
		var key string
		key, s = cutString(strings.TrimPrefix(s, ","))
		m, declared := r.member(key, &seen)
		if !declared && m.Not == ^Forms(0) {
			return "", &misfit{"." + key, undeclared}
		}
		if s, bad = m.checkJSON(s[len(":"):]); bad != nil {
			return "", bad.under("." + key)
		}
	}
	if key, ok := seen.absent(r); ok {
		return "", &misfit{"." + key, missing}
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
	unquoted, _ := jsontext.AppendUnquote(nil, asBytes(s[:end+1]))
	return asString(unquoted), s[end+1:]
}
