package event

import (
	"fmt"
	"iter"
	"strings"
)

// AnyType stands for every type in a grant, a subscription or an advertisement.
const AnyType = "*"

const (
	maxTypeLength = 255
	maxTypeLabels = 16
)

// CheckType reports whether name can be an event's type: up to 16 labels of
// ASCII letters, digits, "_" and "-", joined by dots, in at most 255 bytes.
func CheckType(name string) error {
	switch {
	case IsType(name):
		return nil
	case len(name) > maxTypeLength || strings.Count(name, ".") >= maxTypeLabels:
		return fmt.Errorf("the type %.40q is too long; use at most 16 labels and 255 characters", name)
	case name != AnyType && strings.Contains("."+name+".", ".*."):
		return fmt.Errorf("the type %q has a wildcard; leave it out, since a type such as alert includes alert.fire", name)
	default:
		return fmt.Errorf("%q is not an event type; use letters, digits, _ and - between dots, as in alert.fire", name)
	}
}

// IsType reports whether [CheckType] accepts name. It does not allocate.
func IsType(name string) bool {
	labels, last := 1, '.'
	for _, r := range name {
		if r == '.' && last != '.' {
			labels++
		} else if notInLabel(r) {
			return false
		}
		last = r
	}
	return last != '.' && labels <= maxTypeLabels && len(name) <= maxTypeLength
}

func notInLabel(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
}

// Includes reports whether the type name is parent or lies below it.
func Includes(parent, name string) bool {
	rest, ok := strings.CutPrefix(name, parent)
	return parent == AnyType || ok && (rest == "" || rest[0] == '.')
}

// Related reports whether one of two types includes the other, so that an event can be of both.
func Related(a, b string) bool { return Includes(a, b) || Includes(b, a) }

// Family returns the first label of a type's name.
func Family(name string) string {
	family, _, _ := strings.Cut(name, ".")
	return family
}

// Lineage yields the types that include name, from its first label down to name
// itself. [AnyType] is not among them.
func Lineage(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for end := 1; end <= len(name) && name != AnyType; end++ {
			if (end == len(name) || name[end] == '.') && !yield(name[:end]) {
				return
			}
		}
	}
}
