package schema

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/internal/textfile"
)

const maxNesting = 100

// A node is a JSON value that knows where it stands in its document.
type node struct {
	kind     jsontext.Kind
	value    string // of a string, or the spelling of another scalar
	parent   *node
	key      string // in the parent; of an array's item, its index
	children []*node
	byKey    map[string]*node
}

// compactJSON returns the one object in text, without white space.
func compactJSON(text []byte) ([]byte, error) {
	dec := jsontext.NewDecoder(bytes.NewReader(text))
	value, err := dec.ReadValue()
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the schema is empty; write a JSON Schema, or draft one with `weir type infer`")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := 1 + bytes.Count(text[:min(int(syntax.ByteOffset), len(text))], []byte("\n"))
		return nil, fmt.Errorf("the schema is not valid JSON: line %d: %.200s; correct it there (JSON has no comments, trailing commas or repeated keys)",
			line, textfile.Printable(syntax.Err.Error()))
	}
	if err != nil {
		return nil, err
	}
	value = value.Clone()
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the end of the schema; keep one JSON object, or if these are events, draft a schema with `weir type infer`")
	}
	if value.Kind() != '{' {
		return nil, errors.New(`the schema is not a JSON object; write one such as {"title": "quake", "properties": {"mag": {"type": "number"}}}`)
	}
	if err := value.Compact(); len(value) > MaxSize || err != nil {
		return nil, cmp.Or(err, errSize)
	}
	return value.Clone(), nil // without the room that the white space took
}

// read takes one value from dec, whose JSON is valid, so only its depth can be at fault.
func (n *node) read(dec *jsontext.Decoder) error {
	token, _ := dec.ReadToken()
	if dec.StackDepth() > maxNesting {
		return fmt.Errorf("the schema nests over %d deep; flatten it", maxNesting)
	}
	n.kind = token.Kind()
	if n.kind != '{' && n.kind != '[' {
		n.value = token.String()
		return nil
	}
	n.byKey = map[string]*node{}
	for dec.PeekKind() != '}' && dec.PeekKind() != ']' {
		child := &node{parent: n, key: strconv.Itoa(len(n.children))}
		if n.kind == '{' {
			token, _ = dec.ReadToken()
			child.key = token.String()
		}
		if err := child.read(dec); err != nil {
			return err
		}
		n.children, n.byKey[child.key] = append(n.children, child), child
	}
	_, err := dec.ReadToken()
	return err
}

// text returns the string under key, or "".
func (n *node) text(key string) string {
	if child := n.byKey[key]; child != nil && child.kind == '"' {
		return child.value
	}
	return ""
}

func (n *node) isTrue(key string) bool { return n.byKey[key] != nil && n.byKey[key].kind == 't' }

func (n *node) isBool() bool { return n.kind == 't' || n.kind == 'f' }

// pointer returns n's JSON pointer, fit to print.
func (n *node) pointer() string {
	if n.parent == nil {
		return ""
	}
	return n.parent.pointer() + textfile.Printable(string(jsontext.Pointer("").AppendToken(shorten(n.key))))
}

func shorten(s string) string {
	if short := fmt.Sprintf("%.60s", s); len(short) < len(s) {
		return short + "…"
	}
	return s
}

// findings gathers what is to be said about a document. What is said of many
// places is said once.
type findings struct {
	count  int
	order  []finding
	places map[finding][]*node
}

type finding struct{ keyword, what string }

func (f *findings) add(at *node, format string, args ...any) {
	if f.places == nil {
		f.places = map[finding][]*node{}
	}
	key := finding{shorten(at.key), fmt.Sprintf(format, args...)}
	if f.places[key] == nil {
		f.order = append(f.order, key)
	}
	f.count++
	f.places[key] = append(f.places[key], at)
}

func (f *findings) lines() []string {
	const mostLines, mostPlaces = 64, 3
	var lines []string
	for _, key := range f.order[:min(len(f.order), mostLines)] {
		var pointers []string
		places := f.places[key]
		for _, at := range places[:min(len(places), mostPlaces)] {
			pointers = append(pointers, fmt.Sprintf("%.300s", at.pointer()))
		}
		where := strings.Join(pointers, ", ")
		if len(places) > mostPlaces {
			where += fmt.Sprintf(" and %d more places", len(places)-mostPlaces)
		}
		lines = append(lines, fmt.Sprintf("%q at %s %s", key.keyword, where, textfile.Printable(key.what)))
	}
	if len(f.order) > mostLines {
		lines = append(lines, fmt.Sprintf("and %d more", len(f.order)-mostLines))
	}
	return lines
}
