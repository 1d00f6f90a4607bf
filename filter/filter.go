// Package filter selects events by content, with SQL WHERE clauses such as
//
//	mag >= 4.5 AND place LIKE '%Alaska'
//
// A missing attribute or one of the wrong type is unknown, also under NOT, and
// only true matches. Besides matching, the package compares filters with each
// other, and an [Index] matches one event against very many of them.
//
// The language is described in docs/reference/filters.md.
package filter

import (
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter/region"
)

// A Filter is a parsed filter. It is immutable and safe for concurrent use.
// A nil *Filter matches everything, wherever this package takes one.
type Filter struct {
	text string

	// Most filters are one conjunction, which is kept inline.
	one  [1]conjunction
	many *[]conjunction
}

// A Signer is the verified origin of an event: what $publisher, $issuer and $custodian stand for.
// Its names are in full, as in "coastguard/usgs".
type Signer struct {
	ID, Name             string // of the publisher
	IssuerID, IssuerName string // of whoever issued its credential
	// These are of the relay that holds its key, and empty if it holds that itself.
	CustodianID, CustodianName string
}

// field returns a part of the signer, which may be nil.
func (by *Signer) field(s region.Source) event.Value {
	switch {
	case by == nil:
		return event.Value{}
	case s == region.PublisherName:
		return event.String(by.Name)
	case s == region.PublisherID:
		return event.String(by.ID)
	case s == region.IssuerName:
		return event.String(by.IssuerName)
	case s == region.IssuerID:
		return event.String(by.IssuerID)
	case by.CustodianID == "":
		return event.Value{}
	case s == region.CustodianName:
		return event.String(by.CustodianName)
	default:
		return event.String(by.CustodianID)
	}
}

// is tells whether v is the name or the id of the publisher, the issuer or the custodian.
func (by *Signer) is(party region.Source, v event.Value) region.Kinds {
	switch {
	case v.Kind() != event.KindString || by.field(party).Kind() == event.KindNone:
		return region.Missing
	case v == by.field(party) || v == by.field(party+1):
		return region.True
	default:
		return region.False
	}
}

// locate sets the zero point p to the event's place in d.
func locate(d region.Dimension, p *region.Point, e event.Event, by *Signer) {
	switch view := d.Value().View; {
	case d.Value().Source != region.Event:
		d.Project(p, by.field(d.Value().Source))
	case view == region.Value:
		p.SetValue(e.Get(d.Value().Name))
	case view == region.Has:
		array, _ := e.Field(d.Value().Name)
		p.Kind = d.Value().Element.In(array)
	case view == region.Signer:
		p.Kind = by.is(d.Value().Party, e.Get(d.Value().Name))
	default:
		d.Project(p, e.Get(d.Value().Name))
	}
}

// String returns text that parses to an equal filter: the source without its
// surrounding space.
func (f *Filter) String() string {
	if f == nil {
		return ""
	}
	return f.text
}

// Match reports whether f is true of e, which was signed by by. If by is nil,
// $publisher, $issuer and $custodian are missing. Match allocates only for escaped strings inside arrays.
func (f *Filter) Match(e event.Event, by *Signer) bool {
	if f == nil {
		return true
	}
	if f.many != nil {
		return matchAny(*f.many, e, by)
	}
	for i := range f.one[0] {
		t := &f.one[0][i]
		var p region.Point
		locate(t.dim, &p, e, by)
		if !t.set().Has(&p) {
			return false
		}
	}
	return true
}

// conjunctions returns the normal form: f matches if any of them does.
func (f *Filter) conjunctions() []conjunction {
	switch {
	case f == nil:
		return always
	case f.many != nil:
		return *f.many
	default:
		return f.one[:]
	}
}

func matchAny(form []conjunction, e event.Event, by *Signer) bool {
	var m matchCache
next:
	for _, c := range form {
		for i := range c {
			if !m.holds(&c[i], e, by) {
				continue next
			}
		}
		return true
	}
	return false
}

// A matchCache saves work that conjunctions repeat: it holds the outcome of every
// test, and the points of the first few other dimensions.
type matchCache struct {
	tests  [maxTests]region.Kinds
	points [6]region.Point
}

func (m *matchCache) holds(t *term, e event.Event, by *Signer) bool {
	var fresh region.Point
	p := &fresh
	if t.dim.Value().View.IsTest() {
		if m.tests[t.slot] == 0 {
			locate(t.dim, p, e, by)
			m.tests[t.slot] = p.Kind
		}
		return t.base&m.tests[t.slot] != 0
	}
	if int(t.slot) < len(m.points) {
		p = &m.points[t.slot]
	}
	if p.Kind == 0 {
		locate(t.dim, p, e, by)
	}
	return t.set().Has(p)
}
