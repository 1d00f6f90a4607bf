package topic

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
)

// These bounds keep any filter cheap and within the language's limits. Past them, it only matches more.
const (
	maxLevelTests  = 6
	maxNativeTests = 16
	maxNativeText  = 16 << 10
)

// isNative is true of the events whose topic comes from their type and its template.
const isNative = "$topic IS NULL"

// FilterText returns a weir filter that matches at least every event of eventType whose topic
// matches. eventType is FilterType(filter) or, for a leading wildcard, any type.
//
// A topic filter that names nothing but a type gives "", and so is judged as the whole of that type.
func FilterText(filter, eventType string, templates []*Template) string {
	levels := strings.Split(filter, "/")
	first, rest := levels[0], levels[1:]
	literal := func(level string) bool { return !isWildcard(level) }
	if hasWildcard(filter) && !slices.ContainsFunc(rest, literal) && (isWildcard(first) || event.IsType(first)) {
		return ""
	}
	var native []string
	switch {
	case event.IsType(filter):
		native = []string{isNative}
	case event.IsType(first) || first == "+":
		for _, t := range inForce(templates, eventType, first == "+") {
			if test, possible := t.test(rest); possible && !slices.Contains(native, test) {
				native = append(native, test)
			}
		}
	}
	if len(native) > maxNativeTests || len(strings.Join(native, "")) > maxNativeText {
		native = []string{isNative}
	}
	return strings.Join(append([]string{topicTest(filter, levels)}, native...), " OR ")
}

// inForce returns the template of a type, and if asked those of its subtypes.
func inForce(templates []*Template, eventType string, subtypes bool) (found []*Template) {
	var nearest *Template
	for _, t := range templates {
		switch name := t.Type(); {
		case t == nil:
		case event.Includes(name, eventType):
			if len(name) > len(nearest.Type()) {
				nearest = t
			}
		case subtypes && event.Includes(eventType, name):
			found = append(found, t)
		}
	}
	if nearest != nil {
		found = append(found, nearest)
	}
	return found
}

// topicTest returns the condition on $topic. It says the leading levels twice: as a prefix, which is
// exact, and one by one, which secret filters can carry.
func topicTest(filter string, levels []string) string {
	wild := slices.IndexFunc(levels, isWildcard)
	if wild < 0 {
		return "$topic = " + quote(filter)
	}
	var tests []string
	for i, level := range slices.Backward(levels) {
		if !isWildcard(level) && len(tests) < maxLevelTests && (i > 0 || !event.IsType(level)) {
			tests = append(tests, fmt.Sprintf("$topic[%d] = %s", i, quote(level)))
		}
	}
	if wild > 0 {
		tests = append(tests, prefixTest(strings.Join(levels[:wild], "/"), levels[wild] == "#"))
	}
	slices.Reverse(tests)
	fixed, open := len(levels), levels[len(levels)-1] == "#"
	if open {
		fixed--
	}
	if levels[fixed-1] == "+" && fixed-1 > wild {
		tests = append(tests, fmt.Sprintf("$topic[%d] IS NOT NULL", fixed-1))
	}
	if !open {
		tests = append(tests, fmt.Sprintf("$topic[%d] IS NULL", fixed))
	}
	return strings.Join(tests, " AND ")
}

var likeEscapes = strings.NewReplacer(`\`, `\\`, "%", `\%`, "_", `\_`)

func prefixTest(parent string, orParent bool) string {
	escaped := likeEscapes.Replace(parent)
	test := "$topic LIKE " + quote(escaped+"/%")
	if escaped != parent {
		test += ` ESCAPE '\'`
	}
	if orParent {
		return "($topic = " + quote(parent) + " OR " + test + ")"
	}
	return test
}

// test returns the condition for native events, given a filter's levels after the first.
func (t *Template) test(filter []string) (_ string, possible bool) {
	open := filter[len(filter)-1] == "#"
	if open {
		filter = filter[:len(filter)-1]
	}
	if len(filter) > len(t.levels) || len(filter) < len(t.levels) && !open {
		return "", false
	}
	tests := []string{isNative}
	for i, l := range t.levels {
		switch named := i < len(filter) && filter[i] != "+"; {
		case l.bound && named:
			tests = append(tests, valueTest(l.text, filter[i]))
		case l.bound:
			tests = append(tests, quoteName(l.text)+" IS NOT NULL")
		case named && l.text != filter[i]:
			return "", false
		}
	}
	return strings.Join(tests, " AND "), true
}

func valueTest(attribute, level string) string {
	if text, ok := levelOf(scalarOf(level)); ok && text == level {
		return quoteName(attribute) + " IN (" + quote(level) + ", " + level + ")"
	}
	return quoteName(attribute) + " = " + quote(level)
}

func quote(s string) string     { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
func quoteName(s string) string { return `"` + strings.ReplaceAll(s, `"`, `""`) + `"` }
