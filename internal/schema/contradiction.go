package schema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Contradiction reports a part of d that is valid, but that no value can satisfy. It is
// a mistake that no update could undo.
func (d *Document) Contradiction() error { return contradiction(d.shape, "") }

func contradiction(s *shape, path string) error {
	if s == nil {
		return nil
	}
	if order(s.Min, s.Max) > 0 {
		return fmt.Errorf("%.80q has a minimum of %v, above its maximum of %v; swap them", path, s.Min, s.Max)
	}
	for _, c := range []lengths{s.Length, s.Size} {
		if c.Under > 0 && c.Least >= c.Under {
			return fmt.Errorf("%.80q has a least length of %d, above its greatest of %d; swap them", path, c.Least, c.Under-1)
		}
	}
	for _, key := range s.Required {
		if refusesAll(memberOf(s, key)) {
			return fmt.Errorf(`%.80q is required, but not allowed; check its spelling, and declare it under "properties"`, below(path, key))
		}
	}
	err := cmp.Or(contradiction(s.Items, path+"[]"), contradiction(s.Others, below(path, "*")))
	for _, key := range slices.Sorted(maps.Keys(s.Members)) {
		err = cmp.Or(err, contradiction(s.Members[key], below(path, key)))
	}
	return err
}
