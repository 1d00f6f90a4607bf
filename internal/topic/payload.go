package topic

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

var (
	errWide    = errors.New("the payload is JSON in UTF-16 or UTF-32; send it in UTF-8")
	errSeveral = errors.New("the payload has several JSON objects; send each in a message of its own, or put them in an array")
)

// appendObject appends the event whose members are those of a payload, and which has no payload
// of its own. That is the empty event if the payload is opaque. It fails for a payload in which
// some reader would find other members, since those would reach it unjudged.
func appendObject(dst, payload []byte) (_ []byte, isObject bool, _ error) {
	text := trimSpace(bytes.TrimPrefix(payload, []byte("\ufeff")))
	if len(text) > 0 && text[0] == '{' {
		out, n, err := event.AppendParsed(dst, text)
		switch {
		case err == nil && startsObject(text[n:]):
			return dst, false, errSeveral
		case err == nil:
			return out, true, nil
		case errors.Is(err, event.ErrTooLarge) || startsObject(text):
			return dst, false, fmt.Errorf("the payload is a JSON object that cannot be judged: %w", err)
		}
	}
	if startsObject(narrow(payload)) {
		return dst, false, errWide
	}
	return append(dst, 0), false, nil
}

func trimSpace(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\n' || text[0] == '\r' || text[0] == '\t') {
		text = text[1:]
	}
	return text
}

var nonNumbers = strings.NewReplacer("NaN", "0", "Infinity", "0")

// startsObject reports whether a lenient reader finds a JSON object at the start of text. Such
// readers take repeated names, broken UTF-8, control characters, NaN and Infinity.
func startsObject(text []byte) bool {
	text = trimSpace(text)
	if len(text) == 0 || text[0] != '{' {
		return false
	}
	plain := strings.Map(func(r rune) rune { return max(r, ' ') }, nonNumbers.Replace(layout.AsString(text)))
	dec := jsontext.NewDecoder(strings.NewReader(plain), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		if _, err := dec.ReadToken(); err != nil {
			return dec.StackDepth() > layout.MaxDepth
		}
		if dec.StackDepth() == 0 {
			return true
		}
	}
}

// wideForms are UTF-32 and UTF-16 in both byte orders, which Python's reader of JSON detects.
var wideForms = [...]struct {
	mark      string
	size, low int // of a code unit, and the place of its lowest byte
}{{"\xff\xfe\x00\x00", 4, 0}, {"\x00\x00\xfe\xff", 4, 3}, {"\xff\xfe", 2, 0}, {"\xfe\xff", 2, 1}}

// narrow returns the ASCII of a payload that starts like a JSON object in a wide form, or nil.
func narrow(payload []byte) []byte {
	if len(payload) < 4 || payload[0] != 0 && payload[1] != 0 && payload[0] < 0xfe {
		return nil
	}
	for _, form := range wideForms {
		var text []byte
		for rest := bytes.TrimPrefix(payload, []byte(form.mark)); len(rest) >= form.size; rest = rest[form.size:] {
			c := rest[form.low]
			if c == 0 || c > '~' || bytes.Count(rest[:form.size], []byte{0}) < form.size-1 {
				c = '?'
			}
			if len(text) == 0 && c > ' ' && c != '{' {
				break
			}
			if len(text) > 0 || c == '{' {
				text = append(text, c)
			}
		}
		if len(text) > 0 {
			return text
		}
	}
	return nil
}
