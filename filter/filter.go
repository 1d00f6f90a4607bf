// Package filter selects events by content, with SQL WHERE clauses such as
//
//	mag >= 4.5 AND place LIKE '%Alaska'
//
// A missing attribute or one of the wrong type is unknown, also under NOT, and
// only true matches. Besides matching, the package compares filters with each
// other, and an [Index] matches one event against very many of them.
//
// The language is described in docs/filters.md.
package filter

import "github.com/weir-relay/weir/event"

// A Filter is a parsed filter. It is immutable and safe for concurrent use.
// A nil *Filter matches everything, wherever this package takes one.
type Filter struct {
	text string

	// Most filters are one conjunction, which is kept inline.
	one  [1]conjunction
	many *[]conjunction
}

// A Signer is the verified origin of an event: what $publisher and $issuer stand for.
type Signer struct {
	ID, Name             string // of the publisher
	IssuerID, IssuerName string // of whoever issued its credential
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
// $publisher and $issuer are missing. Match does not allocate.
func (f *Filter) Match(e event.Event, by *Signer) bool {
	if f == nil {
		return true
	}
	if f.many != nil {
		return matchAny(*f.many, e, by)
	}
	for i := range f.one[0] {
		t := &f.one[0][i]
		var p point
		if t.dim.locate(&p, e, by); !t.set().has(&p) {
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
	var m memo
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

// A memo saves work that conjunctions repeat: it holds the outcome of every
// pattern, and the points of the first few other dimensions.
type memo struct {
	patterns [maxPatterns]kinds
	points   [6]point
}

func (m *memo) holds(t *term, e event.Event, by *Signer) bool {
	var fresh point
	p := &fresh
	if t.dim.Value().view == viewPattern {
		if m.patterns[t.slot] == 0 {
			t.dim.locate(p, e, by)
			m.patterns[t.slot] = p.kind
		}
		return t.base&m.patterns[t.slot] != 0
	}
	if int(t.slot) < len(m.points) {
		p = &m.points[t.slot]
	}
	if p.kind == 0 {
		t.dim.locate(p, e, by)
	}
	return t.set().has(p)
}
