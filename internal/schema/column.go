package schema

import (
	"strings"

	"github.com/weir-relay/weir/event"
)

// A Column is what a schema says of a column of a table.
type Column struct {
	Type event.AttrType `json:"type,omitempty"` // if it allows just one
	// Keys, if set, are those of the objects that the attribute lies in, and then its own.
	Keys []string `json:"keys,omitempty"`
}

// Columns returns a Column for each name. A nil Checker says nothing of any.
func (c *Checker) Columns(names []string) []Column {
	columns := make([]Column, len(names))
	for i, name := range names {
		if c == nil {
			break
		}
		for _, a := range c.Declared().Attributes {
			if a.Name == name {
				columns[i] = Column{a.Type, strings.Split(name, ".")}
			}
		}
	}
	return columns
}
