package schema

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

var formsOf = [8]formSet{
	layout.Null: nulls, layout.False: falses, layout.True: trues, layout.Number: numbers,
	layout.String: texts, layout.Array: arrays, layout.Object: objects,
}

// formOf gives a value's form by the first byte of its JSON.
var formOf = func() (forms [256]layout.Form) {
	for _, first := range []byte("-" + digits) {
		forms[first] = layout.Number
	}
	forms['f'], forms['t'], forms['"'], forms['['], forms['{'] = layout.False, layout.True, layout.String, layout.Array, layout.Object
	return forms
}()

// valueFault says how a scalar falls outside s, or is "".
func (s *shape) valueFault(v event.Value) string {
	switch form := typeOf(v); {
	case form&^s.Not == 0, form == booleans && s.Not&formsOf[formOf[v.String()[0]]] != 0:
		return s.wrongType()
	case form == texts:
		return s.stringFault(v.Text())
	case form == numbers:
		return s.numberFault(v.String())
	default:
		return ""
	}
}

func (s *shape) wrongType() string {
	if s.Not == allForms {
		return "not allowed"
	}
	return "not of type " + cmp.Or(string(s.declared), (^s.Not).String())
}

func (s *shape) numberFault(text string) string {
	if s.Not&numbers == 0 && s.Min.Kind() == event.KindNone && s.Max.Kind() == event.KindNone && len(s.Numbers) == 0 {
		return "" // any number will do, so it need not be read
	}
	v := event.ParseNumber(text)
	whole := v.Kind() == event.KindInt || v.Float() == math.Trunc(v.Float())
	low, _ := event.Compare(v, s.Min)
	high, _ := event.Compare(v, s.Max)
	switch {
	case whole && s.Not&integers != 0, !whole && s.Not&fractions != 0:
		return s.wrongType()
	case s.AboveMin && low <= 0:
		return "not above " + s.Min.String()
	case s.BelowMax && high >= 0:
		return "not below " + s.Max.String()
	case low < 0:
		return "below the minimum of " + s.Min.String()
	case high > 0:
		return "above the maximum of " + s.Max.String()
	default:
		return unlisted(s.Numbers, v)
	}
}

func (s *shape) stringFault(text string) string {
	if s.Time && !isTime(text) {
		if s.declared != "" {
			return s.wrongType()
		}
		return "not a date-time such as 2026-01-31T09:30:00Z"
	}
	if s.Length != (lengths{}) {
		if n := utf8.RuneCountInString(text); n < s.Length.Least {
			return fmt.Sprintf("shorter than %d characters", s.Length.Least)
		} else if s.Length.Under > 0 && n >= s.Length.Under {
			return fmt.Sprintf("longer than %d characters", s.Length.Under-1)
		}
	}
	for _, p := range s.Patterns {
		if !p.table.matches(text) {
			return fmt.Sprintf("not matched by the pattern %.80q", p.text)
		}
	}
	return unlisted(s.Strings, event.String(text))
}

func isTime(text string) bool {
	_, ok := event.String(text).Time()
	return ok
}

func unlisted(list []event.Value, v event.Value) string {
	if len(list) == 0 || listed(list, v) {
		return ""
	}
	const most = 8
	var shown []string
	for _, v := range list[:min(most, len(list))] {
		shown = append(shown, fmt.Sprintf("%.60s", v))
	}
	if len(list) > most {
		shown = append(shown, fmt.Sprintf("and %d more", len(list)-most))
	}
	return "not one of " + strings.Join(shown, ", ")
}
