package schema

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/bounded"
	"github.com/weir-relay/weir/internal/textfile"
)

// maxAdviceWork bounds the search for near names. Past it, a name that an open
// schema does not declare is let pass.
const maxAdviceWork = 1 << 15

const maxDots = 32 // as deep as an event nests

// Advise reports the first condition of f that is at odds with the first of schemas, and what its
// author may have meant, unless f fits any of them. It fits a nil one, and is let pass once those
// after the first have used up the work that they share. The error is safe to print.
func Advise(f *filter.Filter, schemas iter.Seq[*Checker]) (advice error) {
	var conditions []filter.Condition
	work := bounded.Work(maxAdviceWork)
	for s := range schemas {
		if s == nil || !work.Spend(len(conditions)/4) {
			return nil
		}
		if advice == nil {
			conditions = f.Conditions()
		}
		a := adviser{root: &s.root.shape, declared: map[string][]*shape{}, harmless: map[string]bool{}, work: &work}
		a.declare(a.root, "")
		i := slices.IndexFunc(conditions, a.conflicts)
		if i < 0 {
			return nil
		}
		if advice == nil {
			advice, work = errors.New(textfile.Printable(a.explain(conditions[i]))), 2*maxAdviceWork
		}
	}
	return advice
}

type adviser struct {
	root     *shape
	declared map[string][]*shape // by path, which dotted keys can share
	names    []string            // of declared, in order, once they are needed
	harmless map[string]bool     // undeclared, and near nothing
	work     *bounded.Work
	unknown  string // the advice on the undeclared name that is at odds
}

func (a *adviser) declare(object *shape, prefix string) {
	for _, key := range object.keys() {
		a.work.Spend(1 + (len(prefix)+len(key))/64)
		if m := cmp.Or(memberOf(object, key), anyValue); !refusesAll(m) {
			a.declared[prefix+key] = append(a.declared[prefix+key], m)
			if object.Members[key] != nil {
				a.declare(m, prefix+key+".")
			}
		}
	}
}

func (a *adviser) conflicts(c filter.Condition) bool {
	shapes := a.declared[c.Attribute]
	if shapes == nil {
		a.unknown = a.undeclared(c.Attribute)
		return a.unknown != ""
	}
	return !slices.ContainsFunc(shapes, func(s *shape) bool { return fits(c, s) })
}

// explain is apart from conflicts, since a search among listed values is costly.
func (a *adviser) explain(c filter.Condition) string {
	if a.unknown != "" {
		return a.unknown
	}
	return mismatch(c, a.declared[c.Attribute][0])
}

func (a *adviser) undeclared(name string) string {
	if a.harmless[name] {
		return ""
	}
	if a.names == nil {
		a.names = slices.Sorted(maps.Keys(a.declared))
	}
	guess, near := nearest(a.work, name, a.names)
	possible, enclosing := a.possible(name)
	if !near && (!possible || a.work.Spend(len(a.names)/8)) {
		// The name may lack its object. Where it is surely wrong, a short or long form will do.
		suffix := "." + name
		if i := slices.IndexFunc(a.names, func(n string) bool {
			return strings.HasSuffix(n, suffix) || !possible && abbreviates(n, name)
		}); i >= 0 {
			guess, near = a.names[i], true
		}
	}
	switch {
	case enclosing.Not&(arrays|objects) == objects:
		return fmt.Sprintf("%.80q lies inside an array, where filters do not look; filter on another attribute", name)
	case near:
		return fmt.Sprintf("the type has no attribute %.80q; did you mean %.80q?", name, guess)
	case possible:
		a.harmless[name] = true
		return ""
	case len(a.names) == 0:
		return fmt.Sprintf("the type has no attribute %.80q, nor any other; leave the filter out", name)
	default:
		return fmt.Sprintf("the type has no attribute %.80q; use %s", name, listFew(a.names, func(n string) string { return fmt.Sprintf("%.40q", n) }))
	}
}

// abbreviates reports whether one name starts the other, as mag does magnitude.
func abbreviates(a, b string) bool {
	n := min(len(a), len(b))
	return n >= 3 && strings.EqualFold(a[:n], b[:n]) && !strings.Contains(b[n:], ".")
}

// possible reports whether the nearest declared thing around name may hold it undeclared.
func (a *adviser) possible(name string) (_ bool, enclosing *shape) {
	enclosing = a.root
	for i, dots := 0, 0; i < len(name) && dots < maxDots; i++ {
		if name[i] == '.' {
			dots++
			if a.declared[name[:i]] != nil {
				enclosing = a.declared[name[:i]][0]
			}
		}
	}
	return enclosing.Not&objects == 0 && !refusesAll(enclosing.Others), enclosing
}
