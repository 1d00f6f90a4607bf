package schema

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

// A rule is a shape made ready for checking.
type rule struct {
	shape
	members       map[string]member
	items, others *rule
}

type member struct {
	*rule
	required     bool
	onlyRequired bool // it has no shape of its own
	place        int  // in Required
}

// anyRule is the rule of a nil shape.
var anyRule = func() *rule {
	r := new(rule)
	r.items, r.others = r, r
	return r
}()

func newRule(s *shape) *rule {
	if s == nil {
		return anyRule
	}
	r := &rule{shape: *s, items: newRule(s.Items), others: newRule(s.Others)}
	if len(s.Members)+len(s.Required) > 0 {
		r.members = map[string]member{}
	}
	for key, s := range s.Members {
		r.members[key] = member{rule: newRule(s)}
	}
	for i, key := range s.Required {
		own := r.members[key].rule
		r.members[key] = member{rule: cmp.Or(own, r.others), required: true, onlyRequired: own == nil, place: i}
	}
	return r
}

var formsOf = [8]formSet{
	layout.Null: nulls, layout.False: falses, layout.True: trues, layout.Number: numbers,
	layout.String: texts, layout.Array: arrays, layout.Object: objects,
}

// valueFault is fault for a value that is not in an event.
func (s *shape) valueFault(v event.Value) string {
	switch {
	case v.Kind() == event.KindString:
		return s.fault(layout.String, v.Text())
	case v.Kind() == event.KindNone:
		return s.fault(layout.Null, "")
	case v.Kind() != event.KindBool:
		return s.fault(layout.Number, v.String())
	case v.Bool():
		return s.fault(layout.True, "")
	default:
		return s.fault(layout.False, "")
	}
}

// fault says how a value falls outside s, or is "". It does not look into arrays and objects.
func (s *shape) fault(f layout.Form, text string) string {
	switch {
	case formsOf[f]&^s.Not == 0:
		return s.wrongType()
	case f == layout.Number:
		return s.numberFault(text)
	case f == layout.String:
		return s.stringFault(text)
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
	if s.declared == "" && s.Not&numbers == 0 && s.Min.Kind() == event.KindNone && s.Max.Kind() == event.KindNone && len(s.Numbers) == 0 {
		return "" // any number will do, so it need not be read
	}
	v := event.ParseNumber(text)
	whole := v.Kind() == event.KindInt || v.Float() == math.Trunc(v.Float())
	low, _ := event.Compare(v, s.Min)
	high, _ := event.Compare(v, s.Max)
	if size := math.Abs(v.Float()); s.declared == "" && v.Kind() == event.KindFloat && (len(text) > 17 || size == 0 || size == math.MaxFloat64) {
		d := parseDecimal(text)
		if len(d.digits) > 17 || size == math.MaxFloat64 || size == 0 && d.digits != "" {
			v, whole, low, high = event.Value{}, len(d.digits) <= d.point, d.compare(s.Min), d.compare(s.Max)
		}
	}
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
	if s.Time && !s.isTime(text) {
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
		if !p.matches(text) {
			return fmt.Sprintf("not matched by the pattern %.80q", p.text)
		}
	}
	return unlisted(s.Strings, event.String(text))
}

// isTime follows filters for an Attribute, and else the grammar of RFC 3339, which
// has leap seconds and no space.
func (s *shape) isTime(text string) bool {
	if _, ok := event.String(text).Time(); ok {
		return s.declared != "" || text[10] != ' '
	}
	if s.declared != "" || len(text) < 20 || text[10] == ' ' || text[17:19] != "60" {
		return false
	}
	t, ok := event.String(text[:17] + "59" + text[19:]).Time()
	return ok && t.UTC().Hour() == 23 && t.UTC().Minute() == 59
}

func unlisted(list []event.Value, v event.Value) string {
	if len(list) == 0 || v.Kind() != event.KindNone && listed(list, v) {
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

// A decimal holds a number that fits no Value: sign × 0.digits × 10^point.
type decimal struct {
	sign, point int
	digits      string // with no zero at either end
}

func parseDecimal(text string) decimal {
	d := decimal{sign: 1}
	if text[0] == '-' {
		d.sign, text = -1, text[1:]
	}
	mantissa, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	power, _ := strconv.ParseInt(exponent, 10, 30) // saturates, far beyond any bound
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return decimal{}
	}
	d.point, d.digits = int(power)+len(digits)-len(fraction), strings.TrimRight(digits, "0")
	return d
}

// compare gives 0 if there is no bound.
func (d decimal) compare(bound event.Value) int {
	if bound.Kind() == event.KindNone {
		return 0
	}
	b := parseDecimal(bound.String())
	return cmp.Or(cmp.Compare(d.sign, b.sign), d.sign*cmp.Or(cmp.Compare(d.point, b.point), strings.Compare(d.digits, b.digits)))
}
