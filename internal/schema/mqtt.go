package schema

import (
	"slices"

	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/varint"
)

// A schema describes a message's payload, so $topic and $mqtt count only where it names them.

// ignores takes the key of one of the event's own members.
func (c *Checker) ignores(key string) bool {
	return isEnvelope(key) && c.root.Members[key] == nil && !c.root.requires(key)
}

func isEnvelope(key string) bool { return key == layout.Topic || key == layout.Properties }

// skipNested passes the members that lie within an object.
func skipNested(members string) string {
	for members != "" && layout.Tag(members[0]).Depth() > 0 {
		_, at := varint.StringAt(members, 1)
		_, end := varint.StringAt(members, at)
		members = members[end:]
	}
	return members
}

// worthAdvice leaves out the conditions on a topic and on properties. A topic filter, which has
// $topic IS NULL for native events, tries a level both as a string and as a number, so of its
// equalities only the names are judged.
func worthAdvice(all []filter.Condition) []filter.Condition {
	if slices.Contains(all, filter.Condition{Attribute: layout.Topic}) {
		for i, c := range all {
			if c.Equality && !c.Element {
				all[i] = filter.Condition{Attribute: c.Attribute}
			}
		}
	}
	return slices.DeleteFunc(all, func(c filter.Condition) bool { return layout.IsMQTT(c.Attribute) })
}
