package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-relay/weir/internal/bounded"
)

// Extends reports where d may refuse an event that old accepts, unless that is for an optional
// attribute that d adds, and where d drops an attribute.
func (d *Document) Extends(old *Document) error {
	work := new(bounded.Work(4 * maxShapeWork))
	compare := func(now, old *Document, strict bool) *comparison {
		return &comparison{now: now.graph, old: old.graph, strict: strict, work: work, results: map[pair]*violation{}}
	}
	c, back, forth := compare(d, old, false), compare(old, d, true), compare(d, old, true)
	c.reverse, back.reverse, forth.reverse = back, forth, back
	bad := c.covers(d.root, old.root, nil)
	anchors := map[string]node{}
	for _, o := range old.nodes {
		anchors[o.Location] = o
	}
	for _, n := range d.nodes {
		if n.DynamicAnchor != "" && bad == nil { // a dynamic reference may lead here
			bad = c.covers(n, anchors[n.Location], nil)
		}
	}
	if bad == nil {
		bad = removed(work, d.shape, old.shape)
	}
	if *work < 0 {
		return errors.New("the schemas are too intricate to compare; make the change in smaller steps, or create a new type")
	} else if bad != nil {
		return printable(fmt.Errorf("%w; an update can loosen limits and add optional attributes, so undo that, or create a new type", &violation{strings.TrimPrefix(bad.path, "."), bad.what}))
	}
	return nil
}

func removed(work *bounded.Work, now, old *shape) *violation {
	for _, key := range sortedKeys(old.Members) {
		if now.Members[key] == nil && !now.isVague() && old.Members[key].Not != 0 && !refusesAll(old.Members[key]) {
			return &violation{"." + key, "has been removed, though filters may rely on it ({} would keep it without limits)"}
		} else if *work > maxShapeWork && work.Spend(4) {
			if bad := removed(work, now.member(key), old.Members[key]); bad != nil && now.Members[key] != nil {
				return bad.under("." + key)
			}
		}
	}
	return nil
}

// A comparison proves that one schema accepts all that another does. It goes by their shapes
// where the new one is sure, and else keyword by keyword.
type comparison struct {
	now, old *graph
	strict   bool // a new attribute counts as a limit
	reverse  *comparison
	results  map[pair]*violation
	assumed  []pair
	work     *bounded.Work
}

type pair struct {
	n, o     node
	now, was *shape
}

var unproved = &violation{what: "may have changed in a way that cannot be compared"}

// once takes a pair to hold while it is being proved, as it must in a schema that refers to itself.
func (c *comparison) once(p pair, prove func() *violation) *violation {
	if !c.work.Spend(2) {
		return unproved
	}
	if _, known := c.results[p]; !known {
		before := len(c.assumed)
		c.results[p], c.assumed = nil, append(c.assumed, p)
		if bad := prove(); bad != nil {
			for _, void := range c.assumed[before:] {
				if void.n != nil && c.results[void] == nil {
					delete(c.results, void)
				}
			}
			c.results[p], c.assumed = bad, c.assumed[:before]
		}
	}
	return c.results[p]
}

// includes compares shapes, and gives unproved if only their doubts stand in the way.
func (c *comparison) includes(now, was *shape) *violation {
	if now == nil || now == anyValue || refusesAll(was) {
		return nil
	}
	was = cmp.Or(was, anyValue)
	return c.once(pair{now: now, was: was}, func() (bad *violation) {
		if !c.work.Spend(weight(now) + weight(was)) {
			return unproved
		}
		bad = narrowed(now, was)
		inside := func(now, was *shape, step string) {
			if found := c.includes(now, was); found != nil && (bad == nil || bad == unproved) {
				bad = found.under(step)
			}
		}
		if was.Not&objects == 0 {
			for _, key := range union(sortedKeys(now.Members), sortedKeys(was.Members)) {
				if !c.isNew(key, was) {
					inside(now.member(key), was.member(key), "."+key)
				}
			}
			inside(now.Others, was.Others, ".*")
		}
		if was.Not&arrays == 0 {
			for _, i := range union(sortedKeys(now.Prefix), sortedKeys(was.Prefix)) {
				inside(now.element(i), was.element(i), fmt.Sprintf("[%d]", i))
			}
			inside(now.Items, was.Items, "[]")
		}
		if bad != nil && was.Unsure&^was.Not != 0 || bad == nil && now.Unsure&^was.Not != 0 {
			return unproved
		}
		return bad
	})
}

func (c *comparison) isNew(key string, was *shape) bool {
	return !c.strict && was.Members[key] == nil && (was.Others == nil || was.Others.isBlank()) && !was.knows(c.work, "."+key)
}

// narrowed names a limit of now that leaves out a value of was. It does not look into arrays and objects.
func narrowed(now, was *shape) *violation {
	says := func(format string, args ...any) *violation { return &violation{what: fmt.Sprintf(format, args...)} }
	forms := ^was.Not
	for _, listable := range []formSet{numbers, texts} {
		if len(was.list(listable)) > 0 {
			forms &^= listable
		}
		for _, v := range was.choices(listable) {
			if now.valueFault(v) != "" {
				return says("can no longer be %.60s, which is %s", v, now.valueFault(v))
			}
		}
	}
	number, text := forms&numbers != 0, forms&texts != 0
	required := slices.IndexFunc(now.Required, func(key string) bool { return !was.requires(key) })
	switch {
	case now.Not&forms != 0:
		return says("can no longer be %v", now.Not&forms)
	case number && len(now.Numbers) > 0, text && len(now.Strings) > 0:
		return says("has a new enum")
	case number && tighter(now.Min, now.AboveMin, was.Min, was.AboveMin, 1):
		return says("has a new or higher minimum, of %v", now.Min)
	case number && tighter(now.Max, now.BelowMax, was.Max, was.BelowMax, -1):
		return says("has a new or lower maximum, of %v", now.Max)
	case text && intersectLengths(now.Length, was.Length) != was.Length:
		return says("has a new or narrower minLength or maxLength")
	case text && now.Time && !was.Time:
		return says("has a new format")
	case text && len(joinPatterns(now.Patterns, was.Patterns)) > len(was.Patterns):
		return says("has a new or changed pattern")
	case forms&arrays != 0 && intersectLengths(now.Size, was.Size) != was.Size:
		return says("has a new or narrower minItems or maxItems")
	case forms&objects != 0 && required >= 0:
		return &violation{"." + now.Required[required], "has become required"}
	default:
		return nil
	}
}
