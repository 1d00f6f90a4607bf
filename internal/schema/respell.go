package schema

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/bounded"
	"github.com/weir-relay/weir/internal/textfile"
)

const (
	maxWarnings = 32
	// maxListedParts bounds the arrays and objects in an enum, which the library may compare in pairs.
	maxListedParts = 256
)

// respell rewrites what people write in any draft, such as nullable, as the schema's own draft has it.
// It returns what the author should know of the keywords that will not be checked.
func (o *outline) respell(patterns *patterns) (warnings []string, _ error) {
	said, work, known := map[string]bool{}, bounded.Work(maxAdviceWork), sortedKeys(keywords)
	for _, p := range o.parts {
		for _, keyword := range sortedKeys(p.object) {
			if what := p.idle(keyword, &work, known); what != "" && !said[keyword+what] && len(warnings) < maxWarnings {
				said[keyword+what], warnings = true, append(warnings, textfile.Printable(p.at(keyword)+" "+what))
			}
		}
	}
	for _, p := range o.parts {
		if err := p.checkCost(patterns); err != nil {
			return nil, err
		}
		p.respellNames(o.usesIDs)
		p.respellLimits()
	}
	return warnings, nil
}

// idle says why a keyword is not checked, unless that is plain.
func (p part) idle(keyword string, work *bounded.Work, known []string) string {
	switch since := keywords[keyword]; {
	case since == 0:
		if guess, near := nearest(work, keyword, known); near && !strings.HasPrefix(keyword, "x-") {
			return fmt.Sprintf("is not a keyword, and is not checked; did you mean %q?", guess)
		}
		if value, _ := p.object[keyword].(object); value["type"] != nil && !strings.HasPrefix(keyword, "x-") {
			return `is not a keyword, and is not checked; put an attribute under "properties"`
		}
		return "is kept as an annotation and not checked"
	case keyword == "$defs" || slices.Contains(annotations, keyword):
		return ""
	case strings.HasPrefix(keyword, "content"):
		return "is kept as an annotation and not checked"
	case since > p.draft:
		return fmt.Sprintf("is not checked in this draft; name %s in $schema", latestDraft)
	case p.hidesSiblings() && keyword != "$ref":
		return "stands beside a $ref, where this draft ignores it; put both in an allOf"
	case keyword == "format" && p.text(keyword) != "date-time" && p.object["pattern"] == nil:
		return fmt.Sprintf("is %q, which is kept as an annotation; only date-time is checked, so add a pattern to enforce it", shorten(p.text(keyword)))
	case keyword == "nullable" && p.object[keyword] == true && p.object["type"] == nil:
		return `has no effect without "type" beside it; write "anyOf": [..., {"type": "null"}]`
	default:
		return ""
	}
}

// checkCost compiles p's patterns, and refuses the lists that the library would take too long over.
func (p part) checkCost(patterns *patterns) error {
	byPattern, _ := p.object["patternProperties"].(object)
	for i, text := range append([]string{p.text("pattern")}, sortedKeys(byPattern)...) {
		if _, err := patterns.compile(text); err != nil {
			return fmt.Errorf("%s %w", p.at([]string{"pattern", "patternProperties"}[min(i, 1)]), err)
		}
	}
	for _, keyword := range []string{"enum", "type", "required", "dependencies", "dependentRequired"} {
		lists, most := object{"": p.object[keyword]}, 0
		if named, ok := p.object[keyword].(object); ok {
			lists = named
		} else if keyword == "enum" {
			most = maxListedParts
		}
		for _, v := range lists {
			if list, _ := v.([]any); len(slices.DeleteFunc(slices.Clone(list), isScalar)) > most {
				return fmt.Errorf("%s lists over %d arrays or objects; describe them with items or properties", p.at(keyword), most)
			}
		}
	}
	return nil
}

var annotations = strings.Fields("$schema $id id $comment title description default examples example deprecated readOnly writeOnly externalDocs xml definitions")

func (p part) respellNames(usesIDs bool) {
	s := p.object
	for _, unread := range []string{"examples", "deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType"} {
		delete(s, unread)
	}
	if id := s["id"]; p.draft == 4 && id != nil {
		s["$id"] = id
	} else if p.draft == 4 {
		delete(s, "$id")
	}
	if ref := p.text("$ref"); ref != "" {
		s["$ref"] = strings.ReplaceAll(ref, `\`, "%5C")
	}
	if !usesIDs {
		delete(s, "$id")
		delete(s, "$anchor")
	}
	// Draft 6 is draft 4 with const, and with other spellings of id and of exclusive bounds.
	if delete(s, "$schema"); p.resource {
		s["$schema"] = "https://json-schema.org/" + map[int]string{4: "draft-06", 6: "draft-06", 7: "draft-07", 2019: "draft/2019-09", 2020: "draft/2020-12"}[p.draft] + "/schema"
	}
}

func (p part) respellLimits() {
	s := p.object
	if names, isList := s["type"].([]any); s["nullable"] == true && s["type"] != nil {
		if !isList {
			names = []any{s["type"]}
		}
		s["type"] = append(names, "null")
	}
	for _, keyword := range []string{"type", "required", "enum"} {
		if list, ok := s[keyword].([]any); ok {
			left := setOf(list)
			s[keyword] = slices.DeleteFunc(list, func(v any) bool {
				defer delete(left, keyOf(v))
				return !left[keyOf(v)]
			})
		}
	}
	if list, ok := s["enum"].([]any); ok && len(list) == 0 {
		delete(s, "enum")
		s["not"] = true
	}
	for flag, bound := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if s[flag] == true && s[bound] != nil {
			s[flag] = s[bound]
		} else if s[flag] == false {
			delete(s, flag)
		}
	}
	for _, count := range strings.Fields("minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties") {
		if n, _ := s[count].(json.Number); event.ParseNumber(string(n)).Float() >= math.MaxInt32 {
			s[count] = json.Number("2147483646") // the library lets a larger one overflow
		}
	}
	if tuple, ok := s["items"].([]any); ok && p.draft == 2020 && s["prefixItems"] == nil {
		s["prefixItems"], s["items"] = tuple, s["additionalItems"]
		if s["items"] == nil {
			delete(s, "items")
		}
	}
}
