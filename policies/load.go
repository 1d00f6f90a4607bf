package policies

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/weir-relay/weir/internal/spelling"
	"github.com/weir-relay/weir/internal/textfile"
)

// Bounds on a policy file. The TOML parser takes hundreds of bytes for each table or value, and compares each key with the others of its table.
const (
	maxFile   = 8 << 20
	maxTables = 50_000 // and arrays, and keys
	maxValues = 600_000
)

var stringOrComment = regexp.MustCompile(`(?s:"""(\\.|[^\\])*?"{3,5}|'''.*?'{3,5})|"(\\.|[^"\\\n])*"|'[^'\n]*'|#.*`)

// hasTooManyParts counts the marks that start a table or a value.
func hasTooManyParts(text []byte) bool {
	if len(text) <= maxTables {
		return false
	}
	marks := stringOrComment.ReplaceAll(text, nil)
	count := func(mark string) int { return bytes.Count(marks, []byte(mark)) }
	return count("[")+count("{")+count(".")+count("=") > maxTables || count(",") > maxValues
}

//go:embed *.toml
var presetFiles embed.FS

var presets = []string{"default", "observe", "hardened"}

// settings is a Policy without its methods.
type settings Policy

// A document is what a file holds.
type document struct {
	Extends string `toml:"extends,omitempty"`
	settings
	// Settings for a type and the types below it. Each key comes from the most specific table that sets it. Deleting `retain` or `key`
	// ends neither: set "0" or `[]`, which also leaves a subtype out.
	Types []typeTable `toml:"type,omitempty"`
}

// Default returns a new copy of the default policy.
func Default() *Policy { return preset("default") }

// preset returns a new copy of a built-in policy, and panics if the build
// holds a broken one.
func preset(name string) *Policy {
	text, err := presetFiles.ReadFile(name + ".toml")
	if err != nil {
		panic(err)
	}
	base := preset
	if name == "default" {
		base = func(string) *Policy { return new(Policy) }
	}
	p, err := parse(name, text, base)
	if err != nil {
		panic(err)
	}
	p.warnings = nil // they are about what a user wrote
	return p
}

// Load returns the preset "default", "observe" or "hardened", or else reads a
// file. A file with a preset's name is reached as "./hardened".
func Load(fileOrPreset string) (*Policy, error) {
	if slices.Contains(presets, fileOrPreset) {
		return preset(fileOrPreset), nil
	}
	f, err := os.Open(fileOrPreset)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the policy: %w; name a file, or the preset %s", err, spelling.List(presets, "or"))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	p, err := Parse(fileOrPreset, text)
	if err != nil {
		return nil, err
	}
	return p, p.findSecrets(fileOrPreset)
}

// Parse reads the text of a policy file. An error starts with name and the
// line, and gives the cause and a fix.
func Parse(name string, text []byte) (*Policy, error) {
	if len(text) > maxFile {
		return nil, fmt.Errorf("%s: a policy can be at most %v; serve long lists from a DNS zone", name, Size(maxFile))
	}
	text, err := io.ReadAll(textfile.Decode(bytes.NewReader(text)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w; save the file as UTF-8", name, err)
	}
	if hasTooManyParts(text) {
		return nil, fmt.Errorf("%s: a policy can have at most %d tables, arrays and keys, and %d values; load long lists with `weir list import`", name, maxTables, maxValues)
	}
	return parse(name, text, preset)
}

// parse lays text over the policy that base returns for its extends key.
func parse(name string, text []byte, base func(preset string) *Policy) (*Policy, error) {
	var raw map[string]any
	if err := toml.Unmarshal(text, &raw); err != nil {
		return nil, syntaxError(name, err)
	}
	src := newSource(name, text)
	extends, ok := raw["extends"].(string)
	if !ok {
		extends = "default" // decode refuses a value that is not a string
	}
	if f := among("extends", extends, presets...); f != nil {
		return nil, src.explain(f)
	}
	doc := document{settings: settings(*base(extends))}
	if f := src.decode("", raw, reflect.ValueOf(&doc).Elem()); f != nil {
		return nil, src.explain(f)
	}
	p := Policy(doc.settings)
	p.types = doc.Types
	if f := p.check(); f != nil {
		return nil, src.explain(f)
	}
	p.resolve()
	p.warnings = src.warnings(&p)
	return &p, nil
}

func syntaxError(name string, err error) error {
	if at, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := at.Position()
		name = position(name, line)
	}
	cause := strings.TrimPrefix(err.Error(), "toml: ")
	fix := `write key = value under a [table], with strings, durations and sizes in quotes`
	if strings.Contains(cause, "already") {
		fix = "state each key and table once"
	}
	return fmt.Errorf("%s: not valid TOML: %s; %s", name, cause, fix)
}

// warnings names the keys in the file that are valid but do nothing.
func (s *source) warnings(p *Policy) []string {
	var all []string
	warn := func(k key, problem string) {
		if s.has(k) {
			all = append(all, fmt.Sprintf("%s: %s %s", s.at(k), k, problem))
		}
	}
	for i, t := range p.types {
		if p.For(t.Name).Retention.Type == "" {
			warn(key("type").item(i).child("retain_size"), "has no effect without retain")
		}
		if p.For(t.Name).Values.Type == "" {
			warn(key("type").item(i).child("key_ttl"), "has no effect without key")
		}
	}
	reach := 0
	for _, z := range p.Blacklist.Zones {
		reach += max(z.Weight, 0)
	}
	if len(p.Blacklist.Zones) > 0 && reach < p.Blacklist.Threshold {
		warn("blacklist.zone", fmt.Sprintf("has no effect: the weights can add up to %d, below the threshold of %d", reach, p.Blacklist.Threshold))
	}
	return all
}
