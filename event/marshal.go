package event

import "github.com/go-json-experiment/json/jsontext"

// AppendJSON appends the event's JSON object to dst, on one line. The payload
// is not part of it.
func (e Event) AppendJSON(dst []byte) []byte {
	var keyStarts [maxDepth]int // where a key starts in its path, by depth
	open := 0
	dst = append(dst, '{')
	_, members := e.split()
	for i := 0; i < len(members); {
		tag := tag(members[i])
		name, at := stringAt(members, i+1)
		var text string
		text, i = stringAt(members, at)
		for ; open > tag.depth(); open-- {
			dst = append(dst, '}')
		}
		if dst[len(dst)-1] != '{' {
			dst = append(dst, ',')
		}
		dst = append(appendQuoted(dst, name[keyStarts[open]:]), ':')
		if tag.form() == formObject {
			dst = append(dst, '{')
			open++
			keyStarts[open] = len(name) + 1
		} else {
			dst = appendValue(dst, tag.form(), text)
		}
	}
	for ; open >= 0; open-- {
		dst = append(dst, '}')
	}
	return dst
}

// String returns the event's JSON.
func (e Event) String() string { return string(e.AppendJSON(nil)) }

// MarshalJSON returns the event's JSON.
func (e Event) MarshalJSON() ([]byte, error) { return e.AppendJSON(nil), nil }

// UnmarshalJSON sets e to the result of [ParseJSON].
func (e *Event) UnmarshalJSON(text []byte) (err error) {
	*e, err = ParseJSON(text)
	return err
}

var literals = [...]string{formNull: "null", formFalse: "false", formTrue: "true", formObject: "{…}"}

func appendValue(dst []byte, f form, text string) []byte {
	switch f {
	case formString:
		return appendQuoted(dst, text)
	case formNumber, formArray:
		return append(dst, text...)
	default:
		return append(dst, literals[f]...)
	}
}

func appendQuoted(dst []byte, s string) []byte {
	if plainEnd(s, 0) == len(s) {
		return append(append(append(dst, '"'), s...), '"')
	}
	dst, _ = jsontext.AppendQuote(dst, s) // replaces invalid UTF-8, which no Event holds
	return dst
}
