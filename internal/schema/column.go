package schema

import (
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/bounded"
)

// A Column is what a schema says of a column of a table.
type Column struct {
	Type event.AttrType `json:"type,omitempty"` // if it allows just one
	// Keys, if set, are those of the objects that the attribute lies in, and then its own.
	Keys []string `json:"keys,omitempty"`
}

// Columns returns a Column for each name. A nil Checker says nothing of any.
func (c *Checker) Columns(names []string) []Column {
	columns, work := make([]Column, len(names)), bounded.Work(maxShapeWork)
	for i := 0; c != nil && i < len(names); i++ {
		columns[i].Keys = c.root.keysTo(&work, names[i])
		s := c.root.find(&work, names[i])
		if s == nil && columns[i].Keys == nil && !refusesAll(c.root.Others) {
			s = c.root.Others
		}
		if s != nil {
			if a, scalar := s.attribute(""); scalar && s.Not|nulls|arrays|objects|formsOfType[string(a.Type)] == allForms {
				columns[i].Type = a.Type
			}
		}
	}
	return columns
}

// keysTo follows a path as far as s declares objects along it, and returns nil if it declares none.
func (s *shape) keysTo(work *bounded.Work, path string) (keys []string) {
	if s.Members[path] != nil {
		return []string{path}
	}
	for end := 0; end < len(path) && work.Spend(1+end/256); end++ {
		if path[end] == '.' && s.Members[path[:end]] != nil {
			if rest := s.Members[path[:end]].keysTo(work, path[end+1:]); rest != nil {
				return append([]string{path[:end]}, rest...)
			}
			if at := s.Members[path[:end]]; len(at.Members) > 0 || ^at.Not&^nulls == objects {
				keys = []string{path[:end], path[end+1:]}
			}
		}
	}
	return keys
}
