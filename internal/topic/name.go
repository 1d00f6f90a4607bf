// Package topic maps MQTT's topics, payloads and topic filters to weir's types, events and
// filters, as docs/reference/mqtt.md describes.
package topic

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir-relay/weir/event"
)

const (
	// MaxName is the most bytes of a topic or a topic filter. Any topic fits in the key of a current value.
	MaxName = 1000
	// MaxLevels is the most levels that either has.
	MaxLevels = 128

	// otherType is the type of the topics whose first level is none.
	otherType = "mqtt"
	// maxString is the most bytes that MQTT can put in a string.
	maxString = 1<<16 - 1
)

var (
	errEmpty     = errors.New("the topic is empty; give one such as weather/oslo")
	errLong      = errors.New("the topic is too long; use at most 1,000 bytes and 128 levels")
	errCharacter = errors.New("the topic is not UTF-8, or has a control character or a noncharacter; leave those out")
)

// TypeOf returns the type of the events under a topic.
func TypeOf(name string) string {
	if first := firstLevel(name); event.IsType(first) {
		return first
	}
	return otherType
}

// FilterType returns the type to subscribe to for a topic filter.
func FilterType(filter string) string {
	if isWildcard(firstLevel(filter)) {
		return event.AnyType
	}
	return TypeOf(filter)
}

func firstLevel(name string) string {
	first, _, _ := strings.Cut(name, "/")
	return first
}

func isWildcard(level string) bool { return level == "+" || level == "#" }

func hasWildcard(s string) bool {
	return strings.IndexByte(s, '+') >= 0 || strings.IndexByte(s, '#') >= 0
}

// CheckName reports whether a message can have name as its topic.
func CheckName(name string) error {
	err := checkText(name)
	if err == nil && hasWildcard(name) {
		return fmt.Errorf("the topic %.80q has a wildcard; use + and # only to subscribe", name)
	}
	return err
}

// CheckFilter reports whether filter is a topic filter.
func CheckFilter(filter string) error {
	if err := checkText(filter); err != nil {
		return err
	}
	for level := range strings.SplitSeq(filter, "/") {
		if hasWildcard(level) && !isWildcard(level) {
			return fmt.Errorf("the topic filter %.80q has a wildcard within a level; give + or # a level of its own", filter)
		}
	}
	if strings.Contains(filter, "#/") {
		return fmt.Errorf("the topic filter %.80q goes on after #; end it there, or use + for one level", filter)
	}
	return nil
}

func checkText(s string) error {
	switch {
	case s == "":
		return errEmpty
	case len(s) > MaxName || len(s) >= MaxLevels && strings.Count(s, "/") >= MaxLevels:
		return errLong
	case !isString(s):
		return errCharacter
	default:
		return nil
	}
}

// isString reports whether every MQTT client takes s as a string. The standard lets a client
// close its connection over a control character or a noncharacter, and Mosquitto's do.
func isString(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return len(s) <= maxString && utf8.ValidString(s[i:]) && !strings.ContainsFunc(s[i:], isForbidden)
		}
	}
	return len(s) <= maxString
}

func isForbidden(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r)
}

// Match reports whether a topic filter matches a topic. Both must be valid.
func Match(filter, name string) bool { return filter == name || Overlap(filter, name) }

// Overlap reports whether some topic matches both of two valid filters.
func Overlap(a, b string) bool {
	for first := true; ; first = false {
		x, restA, moreA := strings.Cut(a, "/")
		y, restB, moreB := strings.Cut(b, "/")
		switch {
		case first && x != y && (strings.HasPrefix(x, "$") || strings.HasPrefix(y, "$")):
			return false // no leading wildcard matches such a level
		case x == "#" || y == "#":
			return true
		case x != y && x != "+" && y != "+":
			return false
		case !moreA || !moreB:
			// "a/#" matches "a" too, but no topic is empty.
			return (moreA == moreB || restA == "#" || restB == "#") && (!first || x != "" && y != "")
		}
		a, b = restA, restB
	}
}
