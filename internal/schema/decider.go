package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/bounded"
)

// decide has the library judge an event, and returns the work that is left.
func (c *Checker) decide(e event.Event, work bounded.Work) (*violation, bounded.Work) {
	text := e.AppendJSON(nil)
	tree := decode(text)
	maps.DeleteFunc(tree.(object), func(key string, _ any) bool { return c.ignores(key) })
	work.Spend(len(text))
	for _, d := range c.deciders {
		m := d.lock()
		if m.root == nil {
			m.compile(d.text)
		}
		m.work, m.visit = work, visitSteps+depthOf(tree)
		bad := m.explain(m.root.Validate(tree), tree)
		work = m.work
		m.mu.Unlock()
		if bad != nil || work < 0 {
			return bad, work
		}
	}
	return nil, work
}

// A decider is one schema in the library's hands. The library has no place for a count of one
// call's work, so calls that overlap use copies, each compiled when it is first needed.
type decider struct {
	text   []byte
	copies [4]meter
}

// lock returns a free copy, or else waits for the first.
func (d *decider) lock() *meter {
	for i := range d.copies {
		if d.copies[i].mu.TryLock() {
			return &d.copies[i]
		}
	}
	d.copies[0].mu.Lock()
	return &d.copies[0]
}

// visitSteps is the cost of applying a node to a value. An error also copies the value's path.
const visitSteps = 8

// A meter is a compiled schema whose every node spends work before it leads to others.
type meter struct {
	mu     sync.Mutex
	root   node
	limits map[string]*shape // of each node, by its location
	work   bounded.Work
	visit  int
}

func (m *meter) compile(text []byte) {
	g := recompile(text)
	m.root, m.limits = g.root, map[string]*shape{}
	for _, p := range g.patterns.byText {
		p.meter = &m.work
	}
	tracks := slices.ContainsFunc(g.nodes, tracksEvaluated)
	for _, n := range g.nodes {
		m.limits[n.Location] = limitsOf(n)
		m.attach(n, tracks)
	}
}

func tracksEvaluated(n node) bool { return n.UnevaluatedProperties != nil || n.UnevaluatedItems != nil }

var (
	errUnlisted = errors.New("is not one of the values allowed")
	errTime     = errors.New("is not a date-time")
)

// attach takes the place of n's format, which the library asks before it looks further. It also
// takes over enum, const and uniqueItems, for which the library may compare every pair of values.
func (m *meter) attach(n node, tracks bool) {
	var sets []map[any]bool
	for _, list := range listsOf(n) {
		sets = append(sets, setOf(list))
	}
	if tracksEvaluated(n) && n.Types != nil { // else a value of another type is listed for nothing, unpaid
		n.AllOf, n.Types = append(n.AllOf, &jsonschema.Schema{Types: n.Types, Location: n.Location}), nil
	}
	time, unique, cost := n.Format != nil, n.UniqueItems, costOf(n, tracks)
	n.Enum, n.Const, n.UniqueItems = nil, nil, false
	n.Format = &jsonschema.Format{Validate: func(v any) error {
		if m.work < 0 || !m.work.Spend(cost(v, m.visit)) {
			return errCostly
		}
		if text, ok := v.(string); ok && time && !isTime(text) {
			return errTime
		}
		for _, set := range sets {
			if !set[m.keyOf(v)] {
				return errUnlisted
			}
		}
		if list, ok := v.([]any); ok && unique {
			return m.checkUnique(list)
		}
		return nil
	}}
}

func (m *meter) keyOf(v any) any {
	key := keyOf(v)
	text, _ := key.(encoded)
	m.work.Spend(4 + len(text))
	return key
}

func (m *meter) checkUnique(list []any) error {
	seen := map[any]int{}
	for i, item := range list {
		key := m.keyOf(item)
		if text, ok := item.(string); ok {
			m.work.Spend(len(text) / 64)
		}
		if first, repeated := seen[key]; repeated {
			return fmt.Errorf("repeats an item, at %d and %d", first, i)
		}
		seen[key] = i
	}
	return nil
}

// costOf returns the steps that the library takes at n for a value, with a visit to each node that n leads to.
func costOf(n node, tracks bool) func(v any, visit int) int {
	count := func(present ...bool) (sum int) {
		return len(slices.DeleteFunc(present, func(p bool) bool { return !p }))
	}
	prefix, rest := elementsOf(n)
	own, names := len(inPlace(n)), namesOf(n)
	perItem := count(rest != nil, n.Contains != nil, n.UnevaluatedItems != nil)
	perMember := count(n.AdditionalProperties != nil, n.PropertyNames != nil, n.UnevaluatedProperties != nil) + len(n.PatternProperties)
	limited := count(n.Minimum != nil, n.Maximum != nil, n.ExclusiveMinimum != nil, n.ExclusiveMaximum != nil, n.MultipleOf != nil)
	searches := 256 * count(dynamicTarget(n) != nil)
	listings := 2 * (own + 1) * count(tracks) // of the members or items that are not yet evaluated
	return func(v any, visit int) int {
		steps := own*visit + searches
		switch v := v.(type) {
		case object:
			steps += names + min(len(v), len(n.Properties))*visit
			for key := range v {
				steps += (2+listings)*(1+len(key)/64) + perMember*visit
			}
		case []any:
			steps += min(len(v), len(prefix))*visit + len(v)*(perItem*visit+listings)
		case string:
			steps += len(v) / 16
		case json.Number: // each use makes a fraction of it, which an exponent makes long
			steps += (own + limited) * 8 * (1 + 8*strings.Count(string(v), "e"))
		}
		return steps
	}
}

// namesOf is the work of looking for the members that n requires or depends on.
func namesOf(n node) int {
	work := weight(&shape{Required: n.Required})
	for key, dependent := range dependents(n) {
		work += weight(&shape{Required: append(dependent.Required, key)})
	}
	return work
}

func depthOf(v any) (depth int) {
	named, _ := v.(object)
	for _, member := range named {
		depth = max(depth, 1+depthOf(member))
	}
	list, _ := v.([]any)
	for _, item := range list {
		depth = max(depth, 1+depthOf(item))
	}
	return depth
}
