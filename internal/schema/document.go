// Package schema checks events against a schema, whether a policy declares it as
// attributes or a type's owner as JSON Schema. It also drafts a schema from sample
// events. docs/schemas.md describes the subset of JSON Schema that it reads.
package schema

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/internal/bounded"
	"github.com/weir-relay/weir/internal/textfile"
)

const (
	// MaxSize is the most bytes that a schema may take without its white space.
	MaxSize = 64 << 10
	// MaxText is the most bytes that [Parse] takes.
	MaxText = 1 << 20
)

var errSize = errors.New("the schema is over 64 KiB without its white space; shorten its descriptions, or move what repeats to $defs")

// A Document is a valid schema, which must not be changed.
type Document struct {
	JSON               []byte // without white space
	Title, Description string
	// Unchecked has a printable sentence for each format and vendor's key that is kept
	// as an annotation, though the author may expect it to be enforced.
	Unchecked []string

	shape *shape
}

// Parse reads a schema, in UTF-8 or with a byte order mark. Its error names every
// fault, one a line, and is safe to print.
func Parse(text []byte) (*Document, error) {
	if len(text) > MaxText {
		return nil, errSize
	}
	text, err := io.ReadAll(textfile.Decode(bytes.NewReader(text)))
	if err != nil {
		return nil, fmt.Errorf("the schema is not text (%w); save it as UTF-8", err)
	}
	compact, err := compactJSON(text)
	if err != nil {
		return nil, err
	}
	root := new(node)
	if err := root.read(jsontext.NewDecoder(bytes.NewReader(compact))); err != nil {
		return nil, err
	}
	s, unchecked, err := translate(root)
	if err != nil {
		return nil, err
	}
	return &Document{compact, root.text("title"), root.text("description"), unchecked, s}, nil
}

// Compile returns the schema of the events that satisfy all of lineage.
func Compile(lineage ...*Document) (*Checker, error) {
	s, err := intersectAll(lineage)
	if err != nil {
		return nil, err
	}
	return compileShape(s), nil
}

func intersectAll(lineage []*Document) (*shape, error) {
	var s *shape
	for _, d := range lineage {
		work := bounded.Work(maxWork)
		s = intersect(&work, s, d.shape)
		err := errExpansion
		if work >= 0 {
			err = checkExpansion(s)
		}
		if err != nil {
			return nil, fmt.Errorf("with what it inherits, %w", err)
		}
	}
	return s, nil
}
