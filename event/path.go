package event

import (
	"iter"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event/layout"
)

// Field returns the member or element at path, such as geo.depth or links[0].rel,
// whatever its form. A name can hold dots and brackets too, so a path may fit several
// members. Then the one with the shortest name counts: a[0] is the first element of
// an array a, and only without such an array is it a member named "a[0]".
// $topic[1] is always a level of the string $topic.
func (e Event) Field(path string) (Field, bool) {
	if n, ok := layout.TopicLevel(path); ok {
		return e.topicLevel(path, n)
	}
	c := choice{path: path}
	_, members := e.split()
	for i := 0; i < len(members); {
		var f Field
		f, i = fieldAt(members, i)
		c.consider(f)
	}
	c.field.Name = path
	return c.field, c.found
}

func (e Event) topicLevel(path string, n int) (Field, bool) {
	topic := e.Get(layout.Topic)
	level, found := layout.Level(topic.text, n)
	if !found || topic.kind != KindString {
		return Field{Name: path}, false
	}
	return Field{Name: path, text: level, tag: layout.Tag(layout.String)}, true
}

// A choice finds what a path means among the members of one object.
type choice struct {
	path           string
	field          Field
	length         int // of the name of the member that decided
	decided, found bool
}

func (c *choice) consider(member Field) {
	rest, ok := strings.CutPrefix(c.path, member.Name)
	if !ok || c.decided && len(member.Name) > c.length {
		return
	}
	if f, found, decides := member.descend(rest); decides {
		c.field, c.found, c.decided, c.length = f, found, true, len(member.Name)
	}
}

// descend follows the rest of a path from f. An array decides even if it lacks the element.
func (f Field) descend(rest string) (_ Field, found, decides bool) {
	if rest == "" {
		return f, true, true
	}
	if rest[0] == '.' {
		c := choice{path: rest[1:]}
		for member := range f.Members() {
			c.consider(member)
		}
		return c.field, c.found, c.decided
	}
	n, rest, ok := layout.CutIndex(rest)
	if !ok || f.Form() != layout.Array {
		return Field{}, false, false
	}
	for i := 1; i < len(f.text)-1; n-- {
		end := valueEnd(f.text, i)
		if n == 0 {
			element, found, _ := fieldOf(f.text[i:end]).descend(rest)
			return element, found, true
		}
		i = end + 1
	}
	return Field{}, false, true
}

// JSON returns an array, or an object inside one, as JSON without white space. For any other field it is "".
func (f Field) JSON() string {
	if f.Form() < layout.Array {
		return ""
	}
	return f.text
}

// Elements yields the elements of an array, with no names, and nothing for any other field.
func (f Field) Elements() iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for i := 1; f.Form() == layout.Array && i < len(f.text)-1; {
			end := valueEnd(f.text, i)
			if !yield(fieldOf(f.text[i:end])) {
				return
			}
			i = end + 1
		}
	}
}

// Members yields the members of an object that lies inside an array, each under its own key.
// Those of other objects are fields of the event.
func (f Field) Members() iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for i := 1; f.Form() == layout.Object && i < len(f.text)-1; {
			colon := stringEnd(f.text, i)
			end := valueEnd(f.text, colon+1)
			member := fieldOf(f.text[colon+1 : end])
			member.Name = unquote(f.text[i:colon])
			if !yield(member) {
				return
			}
			i = end + 1
		}
	}
}

// fieldOf takes one value out of an array's JSON, which is valid and has no white space.
func fieldOf(text string) Field {
	form := layout.Number
	switch text[0] {
	case '"':
		form, text = layout.String, unquote(text)
	case '[':
		form = layout.Array
	case '{':
		form = layout.Object
	case 't':
		form = layout.True
	case 'f':
		form = layout.False
	case 'n':
		form = layout.Null
	}
	return Field{text: text, tag: layout.Tag(form)}
}

func unquote(literal string) string {
	if strings.IndexByte(literal, '\\') < 0 {
		return literal[1 : len(literal)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, literal) // it was checked with its array
	return layout.AsString(text)
}

// valueEnd returns the place of the comma or bracket after the value at s[i].
func valueEnd(s string, i int) int {
	for depth := 0; ; i++ {
		switch s[i] {
		case '"':
			i = stringEnd(s, i) - 1
		case '[', '{':
			depth++
		case ']', '}':
			if depth == 0 {
				return i
			}
			depth--
		case ',':
			if depth == 0 {
				return i
			}
		}
	}
}

// stringEnd returns the place after the string that starts at s[i].
func stringEnd(s string, i int) int {
	for i++; s[i] != '"'; i++ {
		if s[i] == '\\' {
			i++
		}
	}
	return i + 1
}
