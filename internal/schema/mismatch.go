package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/bounded"
	"github.com/weir-relay/weir/internal/spelling"
)

// fits reports whether c makes sense for an attribute of shape s.
func fits(work *bounded.Work, c filter.Condition, s *shape) bool {
	if c.Element {
		c.Element = false
		found := !work.Spend(len(s.Prefix)) || fits(work, c, s.element(-1))
		for _, element := range s.Prefix {
			found = found || fits(work, c, element)
		}
		return found && s.Not&arrays == 0
	}
	if c.Value.Kind() == event.KindNone {
		return !isOpaque(s)
	}
	list := s.list(typeOf(c.Value))
	return typeOf(c.Value)&^s.Not != 0 && (!c.Equality || len(list) == 0 || listed(list, c.Value))
}

// isOpaque reports whether s holds arrays or objects, and nothing that a filter sees.
func isOpaque(s *shape) bool {
	forms := ^s.Not &^ nulls
	return forms != 0 && forms&^(arrays|objects) == 0
}

// mismatch says why c does not fit s.
func mismatch(c filter.Condition, s *shape) string {
	name, forms, v := fmt.Sprintf("%.80q", c.Attribute), cmp.Or(^s.Not&^nulls, nulls), c.Value
	switch {
	case c.Element && forms&arrays == 0:
		return fmt.Sprintf("%s is of type %v, so it has no elements; compare it with =", name, forms)
	case c.Element:
		c.Attribute, c.Element = c.Attribute+"[0]", false
		return mismatch(c, s.element(0))
	case forms == arrays && c.Equality && !isOpaque(s.element(0)):
		return fmt.Sprintf("%s is an array; did you mean %s IN %.80s?", name, literal(v), c.Attribute)
	case forms == arrays:
		return fmt.Sprintf("%s is of type array, which filters take as missing; name an element, such as %.80s[0]", name, c.Attribute)
	case forms == objects && len(s.Members) > 0:
		first := sortedKeys(s.Members)[0]
		return fmt.Sprintf("%s is an object, which filters take as missing; did you mean %.80q?", name, below(c.Attribute, first))
	case isOpaque(s):
		return fmt.Sprintf("%s is of type %v, which filters take as missing; filter on another attribute", name, forms)
	case forms&typeOf(v) == 0:
		return fmt.Sprintf("%s is of type %v, so it cannot be compared with %s; %s", name, forms, literal(v), retype(c, s))
	default:
		list := s.list(typeOf(v))
		return fmt.Sprintf("%s is never %s, only %s; did you mean %s?", name, literal(v), listFew(list, literal), literal(nearestValue(list, v)))
	}
}

func typeOf(v event.Value) formSet {
	switch v.Kind() {
	case event.KindBool:
		return booleans
	case event.KindString:
		return texts
	case event.KindNone:
		return nulls
	default:
		return numbers
	}
}

// retype suggests the value in a type that s has.
func retype(c filter.Condition, s *shape) string {
	v, forms := c.Value, ^s.Not
	text := strings.ToLower(strings.TrimSpace(cmp.Or(v.Text(), v.String())))
	switch number := event.ParseNumber(text); {
	case c.Textual:
		return "LIKE, ILIKE, BUCKET, TIMESTAMP and $publisher apply only to strings, so use =, < or >"
	case forms&numbers != 0 && number.Kind() != event.KindNone:
		return fmt.Sprintf("did you mean %v, without quotes?", number)
	case forms&booleans != 0 && slices.Contains([]string{"true", "yes", "1"}, text):
		return "did you mean TRUE?"
	case forms&booleans != 0 && slices.Contains([]string{"false", "no", "0"}, text):
		return "did you mean FALSE?"
	case forms&texts != 0 && s.Time:
		return "write a time such as TIMESTAMP '2026-01-31T09:30:00Z'"
	case forms&texts != 0 && len(s.Strings) > 0:
		return fmt.Sprintf("did you mean %s?", literal(nearestValue(s.Strings, event.String(text))))
	case forms&texts != 0:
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
	work := bounded.Work(maxAdviceWork)
	texts := make([]string, len(list))
	for i, choice := range list {
		texts[i] = choice.Text()
	}
	guess, near := nearest(&work, v.Text(), texts)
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

func listFew[T any](list []T, show func(T) string) string {
	const most = 6
	var shown []string
	for _, item := range list[:min(len(list), most)] {
		shown = append(shown, show(item))
	}
	if len(list) > most {
		shown = append(shown, fmt.Sprintf("%d more", len(list)-most))
	}
	return spelling.List(shown, "or")
}
