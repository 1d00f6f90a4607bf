package filter

import (
	"cmp"
	"strings"
	"unique"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter/region"
)

// An attribute is where a value comes from: a member of the event, or a part of
// the signer. The source keeps any member from posing as the signer.
type attribute struct {
	name   string
	source source
}

type source uint8

const (
	fromEvent source = iota
	fromPublisherName
	fromPublisherID
	fromIssuerName
	fromIssuerID
)

func (s source) read(by *Signer) event.Value {
	switch {
	case by == nil:
		return event.Value{}
	case s == fromPublisherName:
		return event.String(by.Name)
	case s == fromPublisherID:
		return event.String(by.ID)
	case s == fromIssuerName:
		return event.String(by.IssuerName)
	default:
		return event.String(by.IssuerID)
	}
}

// A view is a way to look at a value, the cheapest first. All but the first are
// derived from a string, and see anything else as missing.
type view uint8

const (
	viewValue   view = iota
	viewInstant      // the time that it names, as a number
	viewHash         // its bucket hash, as a number
	viewPattern      // whether it fits a pattern, as a boolean
)

// An axis is one view of one attribute. Every predicate of the language says
// that an event's point on some axis is in some set.
type axis struct {
	attribute
	view    view
	pattern pattern
}

// A dimension is an interned axis, which is small and compares in one step.
type dimension struct{ unique.Handle[axis] }

func (a axis) dimension() dimension { return dimension{unique.Make(a)} }

func (a axis) compare(b axis) int {
	if a.view != b.view || a.source != b.source {
		return cmp.Or(cmp.Compare(a.view, b.view), cmp.Compare(a.source, b.source))
	}
	if a.name != b.name {
		return strings.Compare(a.name, b.name)
	}
	return cmp.Compare(a.pattern, b.pattern)
}

// possible returns the kinds that a point on a can have.
func (a axis) possible() kinds {
	switch {
	case a.view == viewPattern:
		return kindMissing | anyBool
	case a.view != viewValue:
		return kindMissing | kindNumber
	case a.source != fromEvent:
		return kindMissing | anyString
	default:
		return anyKind
	}
}

// locate sets the zero point p to the event's place in d.
func (d dimension) locate(p *point, e event.Event, by *Signer) {
	if from := d.Value().source; from != fromEvent {
		d.project(p, from.read(by))
	} else if v := e.Get(d.Value().name); d.Value().view == viewValue {
		p.setValue(v)
	} else {
		d.project(p, v)
	}
}

// project sets the zero point p to the place of v in d.
func (d dimension) project(p *point, v event.Value) {
	switch view := d.Value().view; {
	case view == viewValue:
		p.setValue(v)
	case v.Kind() != event.KindString:
		p.kind = kindMissing
	case view == viewPattern:
		p.setBool(d.Value().pattern.match(v.Text()))
	case view == viewHash:
		p.kind, p.major = kindNumber, region.Hash(v.Text())
	default:
		p.kind = kindMissing
		if t, ok := v.Time(); ok {
			p.setInstant(t)
		}
	}
}

// bucket returns the hashes whose top bits are k.
func bucket(k uint64, bits int) set {
	var s set
	if k == 0 {
		s.base = kindNumber
	} else {
		s.cuts = []point{{kind: kindNumber, major: k << (64 - bits), at: true, above: true}}
	}
	if end := (k + 1) << (64 - bits); end != 0 {
		s.cuts = append(s.cuts, point{kind: kindNumber, major: end})
	}
	return s
}
