package topic

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

// A Template binds levels of a type's topics to attributes, as "weather/{station}" does. It serves
// subtypes too, whose own name takes the place of the first level. A nil *Template binds nothing.
type Template struct {
	text   string
	levels []level // after the first
}

// A level is a literal, or the name of an attribute.
type level struct {
	text  string
	bound bool
}

// ParseTemplate reads a policy's topic.
func ParseTemplate(text string) (*Template, error) {
	if err := checkText(text); err != nil {
		return nil, err
	}
	parts := strings.Split(text, "/")
	if !event.IsType(parts[0]) {
		return nil, fmt.Errorf(`the topic %.80q does not start with a type; write one such as "weather/{station}"`, text)
	}
	t := &Template{text: text}
	for _, part := range parts[1:] {
		l := level{text: part}
		if strings.HasPrefix(part, "{") && strings.HasSuffix(part, "}") {
			l = level{text: part[1 : len(part)-1], bound: true}
		}
		switch {
		case hasWildcard(part):
			return nil, fmt.Errorf("the level %.80q has a wildcard; name an attribute there, as in {station}", part)
		case strings.ContainsAny(l.text, "{}"):
			return nil, fmt.Errorf("the level %.80q has a stray brace; give an attribute a whole level, as in {station}", part)
		case l.bound && (l.text == "" || l.text[0] == '$' || strings.Contains(l.text, "[") || strings.TrimSpace(l.text) != l.text):
			return nil, fmt.Errorf("the level %.80q cannot be bound; name an attribute outside any array, as in {station} or {geo.cell}", part)
		case l.bound && slices.Contains(t.levels, l):
			return nil, fmt.Errorf("the topic has %.80s twice; bind it to one level", part)
		}
		t.levels = append(t.levels, l)
	}
	return t, nil
}

// String returns the template as a policy has it.
func (t *Template) String() string {
	if t == nil {
		return ""
	}
	return t.text
}

// Type returns the template's first level.
func (t *Template) Type() string { return firstLevel(t.String()) }

// Attributes yields each bound attribute after the number of its level.
func (t *Template) Attributes() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for i := 0; t != nil && i < len(t.levels); i++ {
			if t.levels[i].bound && !yield(i+1, t.levels[i].text) {
				return
			}
		}
	}
}

// bindings yields each attribute that a topic binds, with its level.
func (t *Template) bindings(name string) iter.Seq2[string, string] {
	return func(yield func(attribute, level string) bool) {
		if t == nil {
			return
		}
		text, rest, more := strings.Cut(name, "/")
		more = more && event.IsType(text)
		for i := 0; more && i < len(t.levels); i++ {
			text, rest, more = strings.Cut(rest, "/")
			if l := t.levels[i]; l.bound && !yield(l.text, text) || !l.bound && l.text != text {
				return
			}
		}
	}
}

// topicOf returns the topic of an event that has no $topic, which may lie in scratch. It is the
// type alone unless every bound attribute makes one valid level.
func (t *Template) topicOf(scratch []byte, eventType string, e event.Event) (string, []byte) {
	if t == nil {
		return eventType, scratch
	}
	out := append(scratch, eventType...) //nolint:gocritic // scratch is given back if there is no topic
	for _, l := range t.levels {
		text, ok := l.text, true
		if l.bound {
			text, ok = levelOf(e.Get(l.text))
		}
		if !ok || len(text) > MaxName || strings.Contains(text, "/") {
			return eventType, scratch
		}
		out = append(append(out, '/'), text...)
	}
	name := layout.AsString(out[len(scratch):])
	if CheckName(name) != nil {
		return eventType, scratch
	}
	return name, out
}

// levelOf spells equal numbers alike, so that 17.0 has the topic of 17.
func levelOf(v event.Value) (_ string, ok bool) {
	switch f := v.Float(); {
	case v.Kind() == event.KindString || v.Kind() == event.KindNone:
		return v.Text(), v.Kind() == event.KindString
	case v.Kind() == event.KindFloat && f == math.Trunc(f) && math.Abs(f) < 1e15:
		return strconv.FormatInt(int64(f), 10), true
	default:
		return v.String(), true
	}
}

// scalarOf returns the number or the boolean that a level spells, if any.
func scalarOf(level string) event.Value {
	if level == "true" || level == "false" {
		return event.Bool(level == "true")
	}
	return event.ParseNumber(level)
}

// agrees reports whether a level stands for a value.
func agrees(level string, v event.Value) bool {
	if v.Kind() == event.KindString {
		return v.Text() == level
	}
	order, ok := event.Compare(v, scalarOf(level))
	return ok && order == 0
}
