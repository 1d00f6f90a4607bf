package schema

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/bounded"
	"github.com/weir-relay/weir/internal/textfile"
)

// maxAdviceWork bounds the search for near names. Past it, a name that an open
// schema does not declare is let pass.
const maxAdviceWork = 1 << 15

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
			conditions = worthAdvice(f.Conditions())
		}
		a := adviser{Checker: s, declared: map[string][]*shape{}, harmless: map[string]bool{}, work: &work}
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
	*Checker
	declared map[string][]*shape // by path, which dotted keys can share
	harmless map[string]bool     // undeclared, and near nothing
	work     *bounded.Work
	unknown  string // the advice on the undeclared name that is at odds
}

func (a *adviser) conflicts(c filter.Condition) bool {
	name := c.Attribute
	if a.declared[name] == nil && !a.harmless[name] {
		a.unknown = a.lookUp(name)
		a.harmless[name] = a.declared[name] == nil
	}
	if a.harmless[name] {
		return a.unknown != ""
	}
	return !slices.ContainsFunc(a.declared[name], func(s *shape) bool { return fits(a.work, c, s) })
}

// explain is apart from conflicts, since a search among listed values is costly.
func (a *adviser) explain(c filter.Condition) string {
	if a.unknown != "" {
		return a.unknown
	}
	return mismatch(c, a.declared[c.Attribute][0])
}

// lookUp notes what is declared at a path. If that is nothing, it returns the advice, if any.
func (a *adviser) lookUp(name string) string {
	enclosing, rest, known := a.root, "."+name, false
	work := bounded.Work(1 << 10)
	visit := func(at *shape, after string) {
		if after == "" && !refusesAll(at) {
			a.declared[name] = append(a.declared[name], at)
		} else if after != "" && len(after) <= len(rest) {
			enclosing, rest = at, after
		}
		known = known || at.knows(&work, after)
	}
	visit(a.root, rest)
	a.root.descend(&work, name, visit)
	a.work.Spend(1<<10 - int(work))
	if a.declared[name] != nil || known || work < 0 {
		return ""
	}
	outer := name[:max(0, len(name)-len(rest))]
	n, _, indexed := layout.CutIndex(rest)
	switch {
	case indexed && enclosing.Not&arrays != 0:
		return fmt.Sprintf("%.80q is of type %v, so it has no elements; leave out the [%d]", outer, ^enclosing.Not, n)
	case indexed && (refusesAll(enclosing.element(n)) || enclosing.Size.Under > 0 && n >= enclosing.Size.Under-1):
		return fmt.Sprintf("%.80q never has an element [%d]; the first is [0]", outer, n)
	case indexed:
		return ""
	case enclosing.Not&(arrays|objects) == objects:
		return fmt.Sprintf("%.80q lies inside an array; did you mean %.80q?", name, outer+"[0]"+rest)
	}
	return a.misspelt(name, outer, enclosing.Not&objects == 0 && !refusesAll(enclosing.Others))
}

// knows reports whether s expects the key that starts the rest of a path, without a declaration of its own.
func (s *shape) knows(work *bounded.Work, rest string) bool {
	key, ok := strings.CutPrefix(rest, ".")
	if !ok || s.Not&objects != 0 {
		return false
	}
	first := key[:strings.IndexAny(key+".", ".[")]
	return slices.ContainsFunc([]string{key, first}, func(k string) bool {
		return s.Members[k] == nil && (s.requires(k) || slices.ContainsFunc(s.Keys, func(p *pattern) bool { return p.matches(work, k) }))
	})
}

// misspelt takes the declared part of a name, and whether that may have undeclared members.
func (a *adviser) misspelt(name, outer string, possible bool) string {
	first := func(path string) string { return index.ReplaceAllString(path, "[0]") } // as items are named
	guess, near := nearest(a.work, first(name), a.names)
	if !near && (!possible || a.work.Spend(len(a.names)/8)) {
		// The name may lack its object. Where it is surely wrong, a short or long form will do.
		suffix := "." + name
		if i := slices.IndexFunc(a.names, func(n string) bool {
			return strings.HasSuffix(n, suffix) && (!possible || !strings.Contains(n, "[")) || !possible && abbreviates(n, name)
		}); i >= 0 {
			guess, near = a.names[i], true
		}
	}
	if tail, ok := strings.CutPrefix(guess, first(outer)); ok {
		guess = outer + tail
	}
	switch {
	case near && guess != name:
		return fmt.Sprintf("the type has no attribute %.80q; did you mean %.80q?", name, guess)
	case possible:
		return ""
	case len(a.names) == 0:
		return fmt.Sprintf("the type has no attribute %.80q, nor any other; leave the filter out", name)
	}
	usable := slices.DeleteFunc(slices.Clone(a.names), func(n string) bool {
		_, encloses := slices.BinarySearchFunc(a.names, n+".", func(other, prefix string) int { return strings.Compare(other[:min(len(other), len(prefix))], prefix) })
		return encloses
	})
	return fmt.Sprintf("the type has no attribute %.80q; use %s", name, listFew(usable, func(n string) string { return fmt.Sprintf("%.40q", n) }))
}

// abbreviates reports whether one name starts the other, as mag does magnitude.
func abbreviates(a, b string) bool {
	n := min(len(a), len(b))
	return n >= 3 && strings.EqualFold(a[:n], b[:n]) && !strings.Contains(b[n:], ".")
}
