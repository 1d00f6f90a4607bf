package hint

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/filter/region"
	"github.com/weir-relay/weir/internal/spelling"
)

var forms = [...]string{
	layout.Null: "null", layout.False: "a boolean", layout.True: "a boolean", layout.Number: "a number",
	layout.String: "text", layout.Array: "an array", layout.Object: "an object",
}

func (s *Survey) sentence(found *finding) string {
	start := fmt.Sprintf("none of the %d events looked at can match: ", s.events)
	if found.right > 0 {
		start = fmt.Sprintf("%d of the %d events looked at have the wrong type: ", found.wrong, s.events)
	} else if s.events == 1 {
		start = "the one event looked at cannot match: "
	}
	name := show(found.name)
	switch {
	case found.sign >= wrongPath:
		return start + found.advice
	case found.sign == null:
		return start + name + " is null wherever it occurs; unless only rare events set it, test it with IS NULL or use another attribute"
	case layout.IsTopic(found.name) && !s.names[layout.Topic]:
		return start + "$topic is absent, as it is unless an event comes by MQTT or sets it; filter on an attribute"
	case layout.IsTopic(found.name):
		return start + "the topics have no level " + found.name + "; count levels from 0, which is the type"
	case s.sealed:
		return start + name + " is absent or sealed; filters see only clear fields, so use one of those, or have the publisher leave it clear"
	}
	if near := nearName(found.name, slices.Sorted(maps.Keys(s.names))); near != "" {
		return start + name + " is absent; unless only rare events have it, try " + show(near) + ", which is there"
	}
	return start + name + " is absent; unless only rare events have it, check its name"
}

func adviseNoArray(f event.Field) string {
	if f.Form() == layout.Object {
		return show(f.Name) + " is an object, not an array; name one of its members, after a dot"
	}
	return fmt.Sprintf("%s is %s, not an array; compare it directly, with no index or IN", show(f.Name), forms[f.Form()])
}

// advise says what to do about f, which is the attribute or else one of its elements.
func (n *need) advise(f event.Field, isElement bool) string {
	subject := show(n.name)
	if isElement {
		subject = "an element of " + subject
	} else if n.elements {
		return adviseNoArray(f)
	}
	form, text := f.Form(), f.Value().Text()
	is, fix := forms[form], "use a value of that type, or have the publisher change it"
	switch {
	case n.elements && form >= layout.Array:
		fix = "name what is inside it by its path, which starts with " + show(n.name+"[0]")
	case form == layout.Array:
		fix = fmt.Sprintf("write 'x' IN %s for any element, or %s for the first", subject, show(n.name+"[0]"))
	case form == layout.Object:
		fix = "name one of its members, after a dot"
	case n.time && form == layout.Number:
		fix = "if it counts from 1970, compare it with a number in its unit, with no TIMESTAMP"
	case n.time && (isTime(text+"Z") || isTime(text+"T00:00:00Z")):
		return subject + " is a date or time without a zone; have the publisher write it like 2026-01-31T09:30:00Z, or compare it as text, with no TIMESTAMP"
	case n.time:
		fix = "have the publisher write it like 2026-01-31T09:30:00Z"
	case isTime(text):
		fix = "compare it with a time, as in TIMESTAMP '2026-01-31T09:30:00Z'"
	case form == layout.String:
		fix = "have the publisher send it without quotes, or put the filter's value in single quotes to compare it as text"
	case n.kinds&region.AnyString != 0:
		fix = "compare it with a value that has no quotes, or have the publisher send text"
	}
	return fmt.Sprintf("%s is %s, not %s; %s", subject, is, n.wanted(), fix)
}

func (n *need) wanted() string {
	switch {
	case n.time:
		return "an ISO 8601 time"
	case n.kinds&region.AnyPresent == region.AnyPresent:
		return "a single value"
	case n.kinds&region.Number != 0:
		return "a number"
	case n.kinds&region.AnyString != 0:
		return "text"
	default:
		return "a boolean"
	}
}

var (
	plainName = regexp.MustCompile(`^[\pL_][\pL\pN_]*(\.[\pL\pN_]+|\[\d+\])*$`)
	dividers  = strings.NewReplacer("_", "", "-", "", " ", "")
)

// show keeps a name short and printable.
func show(name string) string {
	if len(name) <= maxNameLength && plainName.MatchString(name) {
		return name
	}
	return fmt.Sprintf("%.64q", name)
}

// nearName returns the name that was most likely meant, or "". It compares the last parts of
// paths, since an attribute is often looked for at the wrong depth.
func nearName(name string, names []string) (best string) {
	leaf := func(path string) string {
		return strings.ToLower(dividers.Replace(path[strings.LastIndexByte(path, '.')+1:]))
	}
	want, least := leaf(name), 4
	for _, other := range names {
		have, distance := leaf(other), least
		switch short := min(len(want), len(have)); {
		case have == want:
			distance = 0
		case short < 3 || len(want)+len(have) > 64 || strings.HasPrefix(name, other+"["):
		case strings.HasPrefix(have, want) || strings.HasPrefix(want, have):
			distance = 3
		case (have[0] == want[0] || short > 4) && spelling.Distance(want, have) <= 1+short/8:
			distance = 2
		}
		if distance < least {
			best, least = other, distance
		}
	}
	return best
}
