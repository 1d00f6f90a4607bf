package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

type failure = *jsonschema.ValidationError

// explain puts the library's verdict on an event in one sentence.
func (m *meter) explain(verdict error, v any) *violation {
	tree, ok := errors.AsType[failure](verdict)
	if !ok || m.work < 0 {
		return nil
	}
	e, guessed := cause(tree)
	if name, ok := e.ErrorKind.(*kind.PropertyNames); ok { // whose location the library overwrites
		return &violation{name.Property, "is not an allowed name"}
	}
	var path string
	for _, key := range e.InstanceLocation {
		if list, ok := v.([]any); ok {
			i, _ := strconv.Atoi(key)
			v, path = list[i], path+"["+key+"]"
		} else {
			v, path = v.(object)[key], path+"."+key
		}
	}
	bad := m.describe(e, encode(v))
	bad.path = strings.TrimPrefix(path+bad.path, ".")
	if guessed {
		bad.what += ", and no other choice fits"
	}
	return bad
}

// cause returns the failure that tells the most, and whether it is one of several equal choices.
func cause(e failure) (_ failure, guessed bool) {
	causes := slices.Clone(e.Causes)
	switch e.ErrorKind.(type) {
	case *kind.Contains, *kind.MinContains, *kind.PropertyNames:
		return e, false
	case *kind.AnyOf, *kind.OneOf:
		// A branch that is about another kind of value says nothing about this one.
		meant := slices.DeleteFunc(slices.Clone(causes), func(branch failure) bool { return isOtherKind(branch, len(e.InstanceLocation)) })
		guessed = len(meant) != 1 && len(causes) > 1
		if len(meant) > 0 {
			causes = meant
		}
		causes = causes[:min(len(causes), 1)]
	}
	best, bestGuessed := e, false
	for i, c := range causes {
		if leaf, g := cause(c); i == 0 || compareFailures(leaf, best) < 0 {
			best, bestGuessed = leaf, g
		}
	}
	return best, guessed || bestGuessed
}

func isOtherKind(e failure, depth int) bool {
	switch k := e.ErrorKind.(type) {
	case *kind.Type:
		return len(e.InstanceLocation) == depth
	case *kind.Format:
		return errors.Is(k.Err, errUnlisted) && len(e.InstanceLocation) == depth+1
	case *kind.Group, *kind.Reference, *kind.AllOf:
		return slices.ContainsFunc(e.Causes, func(c failure) bool { return isOtherKind(c, depth) })
	default:
		return false
	}
}

// compareFailures gives an order, since the library's varies. What is left unevaluated comes
// last, as it often follows from another failure.
func compareFailures(a, b failure) int {
	rank := func(e failure) int { return strings.Count(e.SchemaURL, "/unevaluated") }
	return cmp.Or(cmp.Compare(rank(a), rank(b)), slices.Compare(a.InstanceLocation, b.InstanceLocation), strings.Compare(a.SchemaURL, b.SchemaURL))
}

// describe takes the JSON of the value that failed.
func (m *meter) describe(e failure, value string) *violation {
	is := func(format string, args ...any) *violation {
		return &violation{what: fmt.Sprintf("is %.60s, which ", value) + fmt.Sprintf(format, args...)}
	}
	has := func(format string, args ...any) *violation {
		return &violation{what: "has " + fmt.Sprintf(format, args...)}
	}
	if k, ok := e.ErrorKind.(*kind.AdditionalProperties); ok {
		return &violation{"." + slices.Min(k.Properties), undeclared}
	}
	if strings.HasSuffix(e.SchemaURL, "/unevaluatedProperties") && refusesAll(m.limits[e.SchemaURL]) {
		return &violation{what: undeclared}
	}
	s := scan{Checker: new(Checker)}
	if _, bad := s.checkJSON(cmp.Or(m.limits[e.SchemaURL], anyValue), value); bad != nil {
		return bad
	}
	switch k := e.ErrorKind.(type) {
	case *kind.Format:
		return is("%v", k.Err)
	case *kind.Pattern:
		return is("is not matched by the pattern %.80q", k.Want)
	case *kind.MultipleOf:
		return is("is not a multiple of %v", valueOf(k.Want))
	case *kind.OneOf:
		return is("fits several choices of a oneOf, and must fit just one")
	case *kind.Not:
		return is(`is ruled out by "not"`)
	case *kind.Dependency:
		return &violation{"." + k.Missing[0], fmt.Sprintf("is required with %.80q, but missing", k.Prop)}
	case *kind.DependentRequired:
		return &violation{"." + k.Missing[0], fmt.Sprintf("is required with %.80q, but missing", k.Prop)}
	case *kind.MinProperties:
		return has("too few members: %d, and the least is %d", k.Got, k.Want)
	case *kind.MaxProperties:
		return has("too many members: %d, and the most is %d", k.Got, k.Want)
	case *kind.AdditionalItems:
		return has("too many items: %d more than are declared", k.Count)
	case *kind.Contains, *kind.MinContains:
		return has(`too few items that fit "contains"`)
	case *kind.MaxContains:
		return has(`too many items that fit "contains": %d, and the most is %d`, len(k.Got), k.Want)
	default:
		return is("is not allowed")
	}
}
