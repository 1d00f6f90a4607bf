package catalog

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/conform"
	"github.com/weir-relay/weir/internal/deed"
	"github.com/weir-relay/weir/internal/schema"
)

// maxAdvised is how many subtypes a filter is tried against before it is called misspelt.
const maxAdvised = 256

// compiled is a schema with the deeds that it was made of. It is made when first needed, so a
// change to a parent costs nothing for each type below it.
type compiled struct {
	parents []*deed.Signature
	schema  *conform.Checker
}

// Schema returns what events of a type must fit, or nil, and when they may start. It takes no
// lock and reads no clock: Run takes away the types that end.
func (c *Catalog) Schema(eventType string) (_ *conform.Checker, start time.Time) {
	if c.shelf.size.Load() == 0 {
		return nil, start
	}
	e := c.nearest(eventType, func(*deed.Type) bool { return true })
	if e == nil {
		return nil, start
	}
	return c.schemaOf(e), e.Start
}

// nearest returns the most specific type that includes a name and passes a test, or nil.
func (c *Catalog) nearest(name string, passes func(*deed.Type) bool) *entry {
	for ; name != ""; name = parentOf(name) {
		if e := c.shelf.get(name); e != nil && !e.Retired && passes(e.Type) {
			return e
		}
	}
	return nil
}

// parentsOf returns those of a type's parents that still stand, the highest first.
func (c *Catalog) parentsOf(t *deed.Type) []*deed.Type { return c.appendParents(nil, t) }

func (c *Catalog) appendParents(dst []*deed.Type, t *deed.Type) []*deed.Type {
	for _, p := range t.Parents {
		if e := c.shelf.get(p.Name); e != nil && !e.Retired && p.Equal(e.AsParent()) {
			dst = append(dst, e.Type)
		}
	}
	return dst
}

func (c *Catalog) schemaOf(e *entry) *conform.Checker {
	var room [16]*deed.Type
	parents := c.appendParents(room[:0], e.Type)
	if made := e.compiled.Load(); made != nil && slices.EqualFunc(made.parents, parents, func(s *deed.Signature, t *deed.Type) bool { return s == t.Owner }) {
		return made.schema
	}
	made := &compiled{schema: compile(append(slices.Clone(parents), e.Type))}
	for _, t := range parents {
		made.parents = append(made.parents, t.Owner)
	}
	e.compiled.Store(made)
	return made.schema
}

// compile leaves out the parents that have since grown too large to be joined with the rest.
func compile(lineage []*deed.Type) *conform.Checker {
	documents, _ := documentsOf(lineage) // each was read before it was held
	for ; len(documents) > 0; documents = documents[1:] {
		if s, err := schema.Compile(documents...); err == nil {
			return s
		}
	}
	return nil
}

func documentsOf(lineage []*deed.Type) (documents []*schema.Document, _ error) {
	for _, t := range lineage {
		document, err := schema.Parse(t.Schema)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	return documents, nil
}

// Visible returns the schemas of a type and of those below it, as they would be if there were
// no types but those that a party may discover. It returns none if the type itself has none,
// or has too many below it.
func (c *Catalog) Visible(eventType string, to *identity.Credential) []*conform.Checker {
	if c.nearest(eventType, func(*deed.Type) bool { return true }) == nil {
		return nil
	}
	v := c.viewerOf(time.Time{}, to) // as for events, a type counts until Run takes it away
	e := c.nearest(eventType, v.sees)
	if e == nil {
		return nil
	}
	entries := []*entry{e}
	c.mu.RLock()
	for name := range c.shelf.below[eventType] {
		if sub := c.shelf.get(name); v.sees(sub.Type) {
			if entries = append(entries, sub); len(entries) > maxAdvised {
				break
			}
		}
	}
	c.mu.RUnlock()
	if len(entries) > maxAdvised {
		return nil
	}
	var schemas []*conform.Checker
	for _, e := range entries {
		if parents := c.parentsOf(e.Type); slices.ContainsFunc(parents, v.misses) {
			schemas = append(schemas, compile(append(slices.DeleteFunc(parents, v.misses), e.Type)))
		} else {
			schemas = append(schemas, c.schemaOf(e))
		}
	}
	return schemas
}

func (v *viewer) misses(t *deed.Type) bool { return !v.sees(t) }
