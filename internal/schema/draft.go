package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
)

// What counts as evidence. A schema that is too narrow refuses events until its owner
// loosens it, so a draft errs on the wide side.
const (
	integerEvidence = 200  // numbers, all written as integers, and over maxDistinct different ones
	enumEvidence    = 1000 // strings
	enumRarest      = 20   // the rarest value is at least one in this many
	enumSettled     = 10   // every value came within the first such part, which sorted samples fail
)

// A Draft is a schema that accepts every sample of a survey.
type Draft struct {
	Text    []byte // indented
	Partial bool   // some members are left undeclared
}

// Draft writes the schema. A strict one also requires the members that every sample
// had, and refuses those that none had.
func (s *Survey) Draft(title string, strict bool) (Draft, error) {
	for room, terse := maxStats, false; ; terse = true {
		w := writer{strict: strict, terse: terse, nulls: s.nulls, room: room}
		// An undeclared member is held to a declared one of the same path. Among
		// top-level keys with no dot, there can be no such pair.
		w.shallow = s.dotted && (s.partial || room < s.places)
		root := w.describe(&s.root, 0)
		root.Schema, root.Title, root.Type = latestDraft, title, typeList{"object"}
		text, err := json.Marshal(root)
		if err != nil {
			return Draft{}, fmt.Errorf("cannot write the schema: %w", err)
		}
		indented := jsontext.Value(text).Clone()
		err = indented.Indent(jsontext.WithIndent("  "))
		if len(text) <= MaxSize && len(indented) < MaxText || room == 0 {
			return Draft{append(indented, '\n'), s.partial || room < s.places}, err
		}
		if terse {
			room = min(room, s.places) * 7 / 8
		}
	}
}

// A draftNode is a schema as it is written.
type draftNode struct {
	Schema     string     `json:"$schema,omitzero"`
	Title      string     `json:"title,omitzero"`
	Comment    string     `json:"$comment,omitzero"`
	Type       typeList   `json:"type,omitzero"`
	Format     string     `json:"format,omitzero"`
	Enum       []*string  `json:"enum,omitzero"`
	Items      *draftNode `json:"items,omitzero"`
	Properties properties `json:"properties,omitzero"`
	Required   []string   `json:"required,omitzero"`
	Additional *bool      `json:"additionalProperties,omitzero"`
}

type typeList []string

func (l typeList) MarshalJSON() ([]byte, error) {
	if len(l) == 1 {
		return json.Marshal(l[0])
	}
	return json.Marshal([]string(l))
}

// properties keeps the order of the samples.
type properties []property

type property struct {
	key    string
	schema *draftNode
}

func (list properties) MarshalJSONTo(enc *jsontext.Encoder) error {
	if err := enc.WriteToken(jsontext.BeginObject); err != nil {
		return err
	}
	for _, p := range list {
		if err := enc.WriteToken(jsontext.String(p.key)); err != nil {
			return err
		}
		if err := json.MarshalEncode(enc, p.schema); err != nil {
			return err
		}
	}
	return enc.WriteToken(jsontext.EndObject)
}

type writer struct {
	strict, nulls bool
	terse         bool // no comments or enums, to save space
	shallow       bool // only top-level keys with no dot
	room          int  // for members
}

// describe takes the number of objects that t could have been a member of, or 0.
func (w *writer) describe(t *stats, outOf int) *draftNode {
	s := new(draftNode)
	forms := t.forms
	if w.nulls && !w.strict {
		forms |= nulls
	}
	if !t.decimals && (w.strict || t.many && t.numbers >= integerEvidence) {
		forms &^= fractions
	}
	if t.forms&^nulls != 0 { // null alone says nothing about the type
		s.Type = strings.Split(forms.String(), " or ")
	}
	if t.strings > 0 && !t.notTimes {
		s.Format = "date-time"
	} else if !w.terse && t.isEnum() {
		for _, v := range t.listed() {
			s.Enum = append(s.Enum, new(v.Text()))
		}
		if forms&nulls != 0 {
			s.Enum = append(s.Enum, nil)
		}
	}
	if !w.terse {
		s.Comment = t.remarks(outOf, s.Enum == nil && s.Format == "")
	}
	if t.items != nil && !w.shallow {
		s.Items = w.describe(t.items, 0)
	}
	if t.objects > 0 && (!w.shallow || outOf == 0) {
		w.members(s, t)
	}
	return s
}

func (w *writer) members(s *draftNode, t *stats) {
	for _, key := range t.keys {
		if w.room == 0 || w.shallow && strings.Contains(key, ".") {
			continue
		}
		w.room--
		m := t.members[key]
		s.Properties = append(s.Properties, property{key, w.describe(m, t.objects)})
		if w.strict && m.count == t.objects {
			s.Required = append(s.Required, key)
		}
	}
	if w.strict && !t.full && len(s.Properties) == len(t.keys) {
		s.Additional = new(false)
	}
}

func (t *stats) isEnum() bool {
	return t.forms&^nulls == texts && len(t.distinct) > 1 && t.strings >= enumEvidence &&
		t.lastNew*enumSettled <= t.count && slices.Min(slices.Collect(maps.Values(t.distinct)))*enumRarest >= t.strings
}

func (t *stats) listed() []event.Value { return slices.SortedFunc(maps.Keys(t.distinct), order) }

// remarks gives the author what the samples showed, to set bounds by.
func (t *stats) remarks(outOf int, withValues bool) string {
	var said []string
	if outOf > 0 {
		said = append(said, fmt.Sprintf("in %d of %d", t.count, outOf))
	}
	if t.min.Kind() != event.KindNone {
		said = append(said, fmt.Sprintf("from %v to %v", t.min, t.max))
	}
	// Values that do not repeat are more likely private than a list to choose from.
	if withValues && t.numbers == 0 && len(t.distinct) > 0 && t.strings >= enumRarest*len(t.distinct) {
		var values []string
		for _, v := range t.listed() {
			values = append(values, literal(v))
		}
		said = append(said, "only "+strings.Join(values, ", "))
	}
	if said == nil {
		return ""
	}
	return "seen " + strings.Join(said, ", ")
}
