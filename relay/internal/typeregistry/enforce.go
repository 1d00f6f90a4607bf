package typeregistry

import (
	"iter"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/typerecord"
)

// maxAdvised is how many subtypes a filter is tried against before it is called misspelt.
const maxAdvised = 256

// compiled is a schema with what it inherits. It is made when first needed, so a change to a
// parent costs nothing for each type below it.
type compiled struct {
	parents []*schema.Document
	schema  *schema.Checker
}

// Schema returns what events of a type must fit, or nil, and when they may start. It takes no
// lock and reads no clock: Run takes away the types that end.
func (reg *Registry) Schema(eventType string) (_ *schema.Checker, start time.Time) {
	if reg.index.size.Load() == 0 {
		return nil, start
	}
	e := reg.nearest(eventType, func(*typerecord.Type) bool { return true })
	if e == nil {
		return nil, start
	}
	return reg.schemaOf(e), e.Start
}

// nearest returns the most specific type that includes a name and passes a test, or nil.
func (reg *Registry) nearest(name string, passes func(*typerecord.Type) bool) *Entry {
	for ; name != ""; name = parentOf(name) {
		if e := reg.table.Get(name); e != nil && !e.Retired && passes(e.Type) {
			return e
		}
	}
	return nil
}

// appendParents appends those of a type's parents that still stand, the highest first.
func (reg *Registry) appendParents(dst []*Entry, t *typerecord.Type) []*Entry {
	for _, p := range t.Parents {
		if e := reg.table.Get(p.Name); e != nil && !e.Retired && p.Equal(e.AsParent()) {
			dst = append(dst, e)
		}
	}
	return dst
}

// appendDocuments leaves out a schema that cannot be read, as one from a later release might be.
func appendDocuments(dst []*schema.Document, entries ...*Entry) []*schema.Document {
	for _, e := range entries {
		if d := e.document(); d != nil {
			dst = append(dst, d)
		}
	}
	return dst
}

func (reg *Registry) schemaOf(e *Entry) *schema.Checker {
	parents := appendDocuments(make([]*schema.Document, 0, 16), reg.appendParents(make([]*Entry, 0, 16), e.Type)...)
	made := e.compiled.Load()
	if made == nil || !slices.Equal(made.parents, parents) {
		kept := append([]*schema.Document(nil), parents...)
		made = &compiled{kept, schema.Compile(appendDocuments(kept, e)...)}
		e.compiled.Store(made)
	}
	return made.schema
}

// Visible yields the schema of a type and then of those below it, as far as a party may discover
// them. It yields none if the type itself has none, and nil in place of too many below it.
func (reg *Registry) Visible(eventType string, to *identity.Credential) iter.Seq[*schema.Checker] {
	return func(yield func(*schema.Checker) bool) {
		if reg.nearest(eventType, func(*typerecord.Type) bool { return true }) == nil {
			return
		}
		v := reg.viewerOf(time.Time{}, to) // as for events, a type counts until Run takes it away
		if e := reg.nearest(eventType, v.sees); e == nil || !yield(reg.schemaFor(v, e)) {
			return
		}
		below := reg.visibleBelow(v, eventType)
		if len(below) == maxAdvised {
			yield(nil)
			return
		}
		for _, e := range below {
			if !yield(reg.schemaFor(v, e)) {
				return
			}
		}
	}
}

// visibleBelow stops at maxAdvised.
func (reg *Registry) visibleBelow(v *viewer, parent string) (entries []*Entry) {
	reg.mu.RLock()
	defer reg.mu.RUnlock()
	for name := range reg.index.below[parent] {
		if e := reg.table.Get(name); v.sees(e.Type) {
			entries = append(entries, e)
		}
		if len(entries) == maxAdvised {
			break
		}
	}
	return entries
}

// schemaFor leaves out all that a type inherits if some of that is hidden. So there are
// two schemas to keep, and no viewer can have one compiled anew.
func (reg *Registry) schemaFor(v *viewer, e *Entry) *schema.Checker {
	if !slices.ContainsFunc(reg.appendParents(nil, e.Type), v.cannotSee) {
		return reg.schemaOf(e)
	}
	if e.alone.Load() == nil {
		e.alone.Store(schema.Compile(appendDocuments(nil, e)...))
	}
	return e.alone.Load()
}

func (v *viewer) cannotSee(e *Entry) bool { return !v.sees(e.Type) }
