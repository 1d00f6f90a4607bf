// Package schema checks events against a schema, whether a policy declares it as
// attributes or a type's owner as JSON Schema. It also drafts a schema from sample events.
//
// Package jsonschema reads and decides a JSON Schema. From what it compiles comes a shape,
// which settles most events in place, and gives the domains and the advice on filters.
package schema

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/weir-relay/weir/internal/textfile"
)

const (
	// MaxSize is the most bytes that a schema may take without its white space.
	MaxSize = 64 << 10
	// MaxText is the most bytes that [Parse] takes.
	MaxText = 1 << 20
)

var errSize = errors.New("the schema is over 64 KiB without its white space; shorten its descriptions, or move what repeats to $defs")

// A Document is a valid schema that refers to no other, and must not be changed.
type Document struct {
	JSON               []byte // without white space
	Title, Description string
	// Warnings has a printable sentence for each part that is kept as an annotation,
	// though the author may expect it to be enforced.
	Warnings []string

	shape   *shape
	decider *decider // which all its checkers share
}

// Parse reads a schema, in UTF-8 or with a byte order mark. It opens no file and no URL.
// Its error is safe to print.
func Parse(text []byte) (*Document, error) {
	compact, err := compactJSON(text)
	if err != nil {
		return nil, printable(err)
	}
	if len(compact) > MaxSize {
		return nil, errSize
	}
	g, warnings, err := compileGraph(compact)
	if err != nil {
		return nil, printable(err)
	}
	d := &Document{compact, g.root.Title, g.root.Description, warnings, g.shapeOf(g.root), &decider{text: compact}}
	if d.shape.Not&objects != 0 {
		d.Warnings = append(d.Warnings, `the schema accepts no object, and so no event; describe a single event, with "type": "object" at the top`)
	}
	return d, nil
}

func printable(err error) error { return errors.New(textfile.Printable(err.Error())) }

// compactJSON returns the one object in text, without white space.
func compactJSON(text []byte) ([]byte, error) {
	if len(text) > MaxText {
		return nil, errSize
	}
	text, err := io.ReadAll(textfile.Decode(bytes.NewReader(text)))
	if err != nil {
		return nil, fmt.Errorf("the schema is not text (%w); save it as UTF-8", err)
	}
	dec := jsontext.NewDecoder(bytes.NewReader(text))
	value, err := dec.ReadValue()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := 1 + bytes.Count(text[:min(int(syntax.ByteOffset), len(text))], []byte("\n"))
		return nil, fmt.Errorf("the schema is not valid JSON: line %d: %.200s; correct it there (JSON has no comments, trailing commas or repeated keys)",
			line, syntax.Err.Error())
	} else if err != nil {
		return nil, errors.New("the schema is empty; write a JSON Schema, or draft one with `weir type infer`")
	}
	value = value.Clone()
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the end of the schema; keep one JSON object, or if these are events, draft a schema with `weir type infer`")
	}
	switch value.Kind() {
	case 't':
		return []byte(`{}`), nil
	case 'f':
		return []byte(`{"not":{}}`), nil
	case '{':
		err = value.Compact()
		return value.Clone(), err // without the room that the white space took
	default:
		return nil, errors.New(`the schema is not a JSON object; write one such as {"title": "quake", "properties": {"mag": {"type": "number"}}}`)
	}
}

// compileGraph has the library compile a schema, once that is known to be affordable.
func compileGraph(text []byte) (_ *graph, warnings []string, _ error) {
	tree := decode(text).(object)
	o, err := outlineOf(tree)
	if err != nil {
		return nil, nil, err
	}
	if len(o.missing) > 0 {
		return nil, nil, fmt.Errorf("%s is not in the schema; `weir type create` bundles the files that a schema refers to", o.missing[0])
	}
	g := newGraph()
	title, _ := tree["title"].(string)
	description, _ := tree["description"].(string)
	if warnings, err = o.respell(g.patterns); err != nil {
		return nil, nil, err
	}
	c := jsonschema.NewCompiler()
	c.UseLoader(nil)
	c.DefaultDraft(jsonschema.Draft2020)
	c.UseRegexpEngine(func(text string) (jsonschema.Regexp, error) { return g.patterns.compile(text) })
	c.AssertFormat()
	err = c.AddResource(rootURL, tree)
	for _, location := range o.entries() {
		var s *jsonschema.Schema
		if err == nil {
			s, err = c.Compile(location)
		}
		if err != nil {
			return nil, nil, invalid(err)
		}
		g.root = cmp.Or(g.root, s)
		g.add(s)
	}
	g.root.Title, g.root.Description = title, description // old drafts drop them beside a $ref
	return g, warnings, g.checkChains()
}

// recompile takes the JSON of a Document, which does not keep its graph since that is large.
func recompile(text []byte) *graph {
	g, _, _ := compileGraph(text)
	return g
}

// invalid says where a schema breaks the rules of its draft.
func invalid(err error) error {
	meta, ok := errors.AsType[*jsonschema.SchemaValidationError](err)
	if !ok {
		return fmt.Errorf("the schema is not valid: %.300s; correct it there", withoutRoot(err.Error()))
	}
	tree, _ := errors.AsType[*jsonschema.ValidationError](meta.Err)
	e, _ := cause(tree)
	at := jsontext.Pointer(withoutRoot(meta.URL)[1:])
	for _, key := range e.InstanceLocation {
		at = at.AppendToken(shorten(key))
	}
	return fmt.Errorf("%q at %.300s is not valid JSON Schema (%.200s); correct it",
		at.LastToken(), at, e.ErrorKind.LocalizedString(message.NewPrinter(language.English)))
}

// Contradiction reports a part of d that is valid, but that no value can satisfy.
func (d *Document) Contradiction() error {
	for _, at := range slices.Concat([]declaration{{shape: d.shape}}, declarations(d.shape)) {
		s := at.shape
		if order(s.Min, s.Max) > 0 {
			return fmt.Errorf("%s has a minimum of %v, above its maximum of %v; swap them", place(at.path), s.Min, s.Max)
		}
		for _, c := range []lengths{s.Length, s.Size} {
			if c.Under > 0 && c.Least >= c.Under {
				return fmt.Errorf("%s has a least length of %d, above its greatest of %d; swap them", place(at.path), c.Least, c.Under-1)
			}
		}
		for _, key := range s.Required {
			if s.Members[key] == nil && refusesAll(s.Others) {
				return fmt.Errorf(`%.80q is required, but not allowed; check its spelling, and declare it under "properties"`, below(at.path, key))
			}
		}
	}
	return nil
}

func shorten(s string) string {
	if short := fmt.Sprintf("%.60s", s); len(short) < len(s) {
		return short + "…"
	}
	return s
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }
