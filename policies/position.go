package policies

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// A key is the path to a value, such as blacklist.zone[0].name.
type key string

var (
	bareKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	indexes = regexp.MustCompile(`\[\d+\]`)
)

func (k key) child(name string) key {
	if !bareKey.MatchString(name) {
		name = strconv.Quote(name)
	}
	if k == "" {
		return key(name)
	}
	return k + "." + key(name)
}

func (k key) item(i int) key { return k + "[" + key(strconv.Itoa(i)) + "]" }

// String returns k as a file spells it, which is without indexes.
func (k key) String() string { return indexes.ReplaceAllString(string(k), "") }

// A fault is something wrong with the value at a key.
type fault struct {
	key     key
	other   key // if two values conflict, the second one
	problem string
}

func faultf(k key, format string, args ...any) *fault {
	return &fault{key: k, problem: fmt.Sprintf(format, args...)}
}

// maxKey bounds the keys that are indexed, or deep nesting would cost its square.
const maxKey = 1024

// A source is a file, and where each key is in it. The TOML library gives
// positions only for its own errors.
type source struct {
	name    string
	text    []byte
	offsets map[key]int
}

// newSource indexes a text that is valid TOML.
func newSource(name string, text []byte) *source {
	s := &source{name: name, text: text, offsets: map[key]int{}}
	var (
		parser unstable.Parser
		table  key
		counts = map[key]int{} // of the tables in each array of tables
	)
	for parser.Reset(text); parser.NextExpression(); {
		node := parser.Expression()
		if node.Kind == unstable.KeyValue {
			s.addValue(table, node)
			continue
		}
		table = ""
		for parts := node.Key(); parts.Next() && len(table) < maxKey; {
			table = s.add(table.child(string(parts.Node().Data)), parts.Node())
			if node.Kind == unstable.ArrayTable && parts.IsLast() {
				counts[table]++
			}
			if n := counts[table]; n > 0 {
				table = s.add(table.item(n-1), parts.Node())
			}
		}
	}
	return s
}

// add notes the first mention of k, and returns k.
func (s *source) add(k key, node *unstable.Node) key {
	if !s.has(k) && node.Raw.Length > 0 {
		s.offsets[k] = int(node.Raw.Offset)
	}
	return k
}

func (s *source) addValue(k key, node *unstable.Node) {
	if len(k) >= maxKey {
		return
	}
	switch node.Kind {
	case unstable.KeyValue:
		for parts := node.Key(); parts.Next() && len(k) < maxKey; {
			k = s.add(k.child(string(parts.Node().Data)), parts.Node())
		}
		s.addValue(k, node.Value())
	case unstable.InlineTable:
		for members := node.Children(); members.Next(); {
			s.addValue(k, members.Node())
		}
	case unstable.Array:
		for i, items := 0, node.Children(); items.Next(); i++ {
			s.addValue(s.add(k.item(i), items.Node()), items.Node())
		}
	}
}

func (s *source) has(k key) bool {
	_, ok := s.offsets[k]
	return ok
}

// at returns the file name and the line of k, or of the nearest table around it.
func (s *source) at(k key) string {
	for k != "" && !s.has(k) {
		k = k[:max(strings.LastIndexAny(string(k), ".["), 0)]
	}
	return position(s.name, 1+bytes.Count(s.text[:s.offsets[k]], []byte("\n")))
}

func position(name string, line int) string { return fmt.Sprintf("%s: line %d", name, line) }

// explain turns a fault into an error that points into the file.
func (s *source) explain(f *fault) error {
	k := f.key
	if !s.has(k) && s.has(f.other) {
		k = f.other
	}
	return fmt.Errorf("%s: %.200s: %s", s.at(k), k, f.problem)
}
