package schema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/textfile"
)

// maxAdviceWork bounds the search for near names. Past it, a name that an open
// schema does not declare is let pass.
const maxAdviceWork = 1 << 15

// Advise reports the first condition of f that is at odds with s, and what its author
// may have meant. Either may be nil. The error is safe to print.
func Advise(s *event.Schema, f *filter.Filter) error {
	if s == nil || f == nil {
		return nil
	}
	a := adviser{root: s.Shape(), declared: map[string][]*event.Shape{}, harmless: map[string]bool{}, work: maxAdviceWork}
	a.declare(a.root, "")
	for _, c := range f.Conditions() {
		if advice := a.condition(c); advice != "" {
			return fmt.Errorf("%s", textfile.Printable(advice))
		}
	}
	return nil
}

type adviser struct {
	root     *event.Shape
	declared map[string][]*event.Shape // by path, which dotted keys can share
	names    []string                  // of declared, in order, once they are needed
	harmless map[string]bool           // undeclared, and near nothing
	work     budget
}

func (a *adviser) declare(object *event.Shape, prefix string) {
	for _, key := range union(slices.Collect(maps.Keys(object.Members)), object.Required) {
		if m := cmp.Or(memberOf(object, key), everything); !refusesAll(m) {
			if a.declared[prefix+key] = append(a.declared[prefix+key], m); object.Members[key] != nil {
				a.declare(m, prefix+key+".")
			}
		}
	}
}

func (a *adviser) condition(c filter.Condition) string {
	shapes := a.declared[c.Attribute]
	if shapes == nil {
		return a.undeclared(c.Attribute)
	}
	var advice string
	for _, s := range shapes {
		if advice = a.value(c, s); advice == "" {
			break
		}
	}
	return advice
}

func (a *adviser) undeclared(name string) string {
	if a.harmless[name] {
		return ""
	}
	if a.names == nil {
		a.names = slices.Sorted(maps.Keys(a.declared))
	}
	guess, near := a.work.nearest(name, slices.Values(a.names))
	possible, enclosing := a.possible(name)
	if !near && a.work.spend(len(a.names)/8) {
		// The name may lack its object, or be cut short.
		if i := slices.IndexFunc(a.names, func(n string) bool { return strings.HasSuffix(n, "."+name) }); i >= 0 {
			guess, near = a.names[i], true
		}
	}
	switch {
	case near:
		return fmt.Sprintf("the type has no attribute %.80q; did you mean %.80q?", name, guess)
	case possible:
		a.harmless[name] = true
		return ""
	case enclosing != nil && enclosing.Not&event.Arrays == 0 && enclosing.Not&event.Objects != 0:
		return fmt.Sprintf("%.80q lies inside an array, where filters do not look; filter on another attribute", name)
	case len(a.names) == 0:
		return fmt.Sprintf("the type has no attribute %.80q, nor any other; leave the filter out", name)
	default:
		return fmt.Sprintf("the type has no attribute %.80q; use %s", name, some(a.names, func(n string) string { return fmt.Sprintf("%.40q", n) }))
	}
}

// possible reports whether the nearest declared thing around name may hold it undeclared.
func (a *adviser) possible(name string) (_ bool, enclosing *event.Shape) {
	enclosing = a.root
	for i, dots := 0, 0; i < len(name) && dots < maxNesting; i++ {
		if name[i] == '.' {
			if dots++; a.declared[name[:i]] != nil {
				enclosing = a.declared[name[:i]][0]
			}
		}
	}
	return enclosing.Not&event.Objects == 0 && !refusesAll(enclosing.Others), enclosing
}

func (a *adviser) value(c filter.Condition, s *event.Shape) string {
	name, forms := fmt.Sprintf("%.80q", c.Attribute), ^s.Not&^event.Nulls
	v := c.Value
	switch {
	case forms == event.Objects && len(s.Members) > 0:
		return fmt.Sprintf("%s is an object, which filters take as missing; did you mean %.80q?", name, below(c.Attribute, slices.Min(slices.Collect(maps.Keys(s.Members)))))
	case forms != 0 && forms&^(event.Arrays|event.Objects) == 0:
		return fmt.Sprintf("%s is of type %v, which filters take as missing; filter on another attribute", name, forms)
	case v.Kind() == event.KindNone:
		return ""
	case forms&typeOf(v) == 0:
		return fmt.Sprintf("%s is of type %v, so it cannot be compared with %s; %s", name, cmp.Or(forms, event.Nulls), literal(v), retype(c, s))
	case !c.Equality:
		return ""
	}
	list := s.Numbers
	if v.Kind() == event.KindString {
		list = s.Strings
	}
	if len(list) == 0 || v.Kind() == event.KindBool || listed(list, v) {
		return ""
	}
	return fmt.Sprintf("%s is never %s; did you mean %s? It can be %s", name, literal(v), literal(nearestValue(list, v)), some(list, literal))
}

func typeOf(v event.Value) event.Forms {
	switch v.Kind() {
	case event.KindBool:
		return booleans
	case event.KindString:
		return event.Strings
	default:
		return numbers
	}
}

// retype suggests the value in a type that s has.
func retype(c filter.Condition, s *event.Shape) string {
	v, forms := c.Value, ^s.Not
	text := strings.ToLower(strings.TrimSpace(cmp.Or(v.Text(), v.String())))
	switch number := event.ParseNumber(text); {
	case c.Textual:
		return "LIKE, BUCKET and TIMESTAMP apply only to strings, so use =, < or >"
	case forms&numbers != 0 && number.Kind() != event.KindNone:
		return fmt.Sprintf("did you mean %v, without quotes?", number)
	case forms&booleans != 0 && slices.Contains([]string{"true", "yes", "1"}, text):
		return "did you mean TRUE?"
	case forms&booleans != 0 && slices.Contains([]string{"false", "no", "0"}, text):
		return "did you mean FALSE?"
	case forms&event.Strings != 0 && s.Time:
		return "write a time such as TIMESTAMP '2026-01-31T09:30:00Z'"
	case forms&event.Strings != 0 && len(s.Strings) > 0:
		return fmt.Sprintf("did you mean %s?", literal(nearestValue(s.Strings, event.String(text))))
	case forms&event.Strings != 0:
		return fmt.Sprintf("did you mean '%s', in quotes?", text)
	default:
		return "write a value of that type"
	}
}

func nearestValue(list []event.Value, v event.Value) event.Value {
	i, _ := slices.BinarySearchFunc(list, v, order)
	before, after := list[max(i-1, 0)], list[min(i, len(list)-1)]
	if v.Kind() != event.KindString {
		if v.Float()-before.Float() <= after.Float()-v.Float() {
			return before
		}
		return after
	}
	work := budget(maxAdviceWork)
	guess, near := work.nearest(v.Text(), func(yield func(string) bool) {
		for i := 0; i < len(list) && yield(list[i].Text()); i++ {
		}
	})
	if guess == "" || !near && strings.HasPrefix(after.Text(), v.Text()) {
		return after
	}
	return event.String(guess)
}

// literal writes v as a filter would.
func literal(v event.Value) string {
	switch v.Kind() {
	case event.KindString:
		return "'" + strings.ReplaceAll(shorten(v.Text()), "'", "''") + "'"
	case event.KindBool:
		return strings.ToUpper(v.String())
	default:
		return v.String()
	}
}

func some[T any](list []T, show func(T) string) string {
	const most = 6
	var shown []string
	for _, item := range list[:min(len(list), most)] {
		shown = append(shown, show(item))
	}
	if len(list) > most {
		shown = append(shown, fmt.Sprintf("%d more", len(list)-most))
	}
	if last := len(shown) - 1; last > 0 {
		return strings.Join(shown[:last], ", ") + " or " + shown[last]
	}
	return shown[0]
}
