package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-relay/weir/internal/bounded"
)

// Extends reports where d limits more than old does, unless that is for an optional attribute
// that d adds, and where d drops an attribute. It guards publishers against an owner's mistakes.
func (d *Document) Extends(old *Document) error {
	g := newGraph()
	g.work = 8 * maxShapeWork
	c := newComparison(g)
	c.exact = newComparison(g)
	c.exact.exact = c.exact
	bad := cmp.Or(c.covers(recompile(d.JSON).root, recompile(old.JSON).root, nil), removed(new(bounded.Work(maxShapeWork)), d.shape, old.shape))
	if g.work < 0 {
		return errors.New("the schemas are too intricate to compare; make the change in smaller steps, or create a new type")
	}
	if bad == nil {
		return nil
	}
	bad.path = strings.TrimPrefix(bad.path, ".")
	return printable(fmt.Errorf("%w; an update can loosen limits and add optional attributes, so undo that, or create a new type", bad))
}

// removed names an attribute that had a type, and is no longer declared.
func removed(work *bounded.Work, now, old *shape) *violation {
	if now.isVague() || *work < 0 || !work.Spend(weight(old)) {
		return nil
	}
	for _, key := range sortedKeys(old.Members) {
		was := old.Members[key]
		if now.Members[key] != nil {
			if bad := removed(work, now.Members[key], was); bad != nil {
				return bad.under("." + key)
			}
		} else if was.Not != 0 && !refusesAll(was) {
			return &violation{"." + key, "has been removed, though filters may rely on it ({} would keep it without limits)"}
		}
	}
	return nil
}

// includes reports whether now surely holds every value of was, but for new attributes.
func (c *comparison) includes(now, was *shape) bool {
	if now == nil || now == anyValue || refusesAll(was) {
		return true
	}
	was = cmp.Or(was, anyValue)
	if known, ok := c.included[[2]*shape{now, was}]; ok {
		return known
	}
	ok := now.Unsure&^was.Not == 0 && c.work.Spend(weight(now)+weight(was)) && narrowed(now, was) == nil
	if ok && was.Not&objects == 0 {
		ok = c.includes(now.Others, was.Others)
		for _, key := range keysOfBoth(now.Members, was.Members) {
			ok = ok && (c.isNew(key, was) || c.includes(now.member(key), was.member(key)))
		}
	}
	if ok && was.Not&arrays == 0 {
		ok = c.includes(now.Items, was.Items)
		for _, i := range keysOfBoth(now.Prefix, was.Prefix) {
			ok = ok && c.includes(now.element(i), was.element(i))
		}
	}
	c.included[[2]*shape{now, was}] = ok
	return ok
}

// isNew reports whether an update may declare a key as it likes, since was says nothing of it.
func (c *comparison) isNew(key string, was *shape) bool {
	open := was.Members[key] == nil && was.member(key).Not == 0 && !was.requires(key)
	return open && c != c.exact && (was.isVague() || !was.knows(&c.work, "."+key))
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
