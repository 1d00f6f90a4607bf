package region

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"strings"
	"unique"

	"github.com/weir-relay/weir/event"
)

// An Attribute is where a value comes from: a member of the event, or a part of
// the signer. The source keeps any member from posing as the signer.
type Attribute struct {
	Name   string
	Source Source
}

// A Source is the event itself, or a part of its signer.
type Source uint8

// The sources. Each id follows its name.
const (
	Event Source = iota
	PublisherName
	PublisherID
	IssuerName
	IssuerID
	CustodianName
	CustodianID
)

// IsID reports whether s is an id, which filters can only compare for equality.
func (s Source) IsID() bool { return s == PublisherID || s == IssuerID || s == CustodianID }

// Word returns how a filter names s, which is a part of the signer.
func (s Source) Word() string {
	switch s {
	case PublisherName, PublisherID:
		return "$publisher"
	case IssuerName, IssuerID:
		return "$issuer"
	default:
		return "$custodian"
	}
}

// A View is a way to look at an attribute, the cheapest first.
type View uint8

// The views. Instant to Like are derived from a string, and see anything else as missing.
// Signer to Has are tests, whose outcome is a boolean.
const (
	Value   View = iota
	Instant      // the time that it names, as a number
	Hashed       // its bucket hash, as a number
	Signer       // whether it names a part of the signer
	Like         // whether it fits a pattern
	Has          // whether it is an array with some element

	// No filter has a term on these. They stand in for tests in an index or a box.
	Folded     // the string in one case
	Each       // each of an array's elements, so that an event has many points
	EachHashed // the hash of each
)

// IsTest reports whether the points in v are booleans that say how a test came out.
func (v View) IsTest() bool { return Signer <= v && v <= Has }

// IsHash reports whether the points in v are hashes.
func (v View) IsHash() bool { return v == Hashed || v == EachHashed }

// An Axis is one view of one attribute. Every predicate of the language says
// that an event's point on some axis is in some set.
type Axis struct {
	Attribute
	View    View
	Party   Source  // for Signer: PublisherName, IssuerName or CustodianName
	Pattern Pattern // for Like
	Element Element // for Has
}

// ReadsSigner reports whether a point on a depends on who signed the event.
func (a Axis) ReadsSigner() bool { return a.Source != Event || a.View == Signer }

// ReadsName reports whether it depends on what the signer, its issuer or its custodian is called.
func (a Axis) ReadsName() bool { return a.ReadsSigner() && !a.Source.IsID() }

// A Dimension is an interned axis, which is small and compares in one step.
type Dimension struct{ unique.Handle[Axis] }

// Dimension interns a.
func (a Axis) Dimension() Dimension { return Dimension{unique.Make(a)} }

// Compare puts the axes that are cheapest to test first.
func (a Axis) Compare(b Axis) int {
	if a.View != b.View || a.Source != b.Source {
		return cmp.Or(cmp.Compare(a.View, b.View), cmp.Compare(a.Source, b.Source))
	}
	if a.Name != b.Name {
		return strings.Compare(a.Name, b.Name)
	}
	return cmp.Or(cmp.Compare(a.Pattern, b.Pattern), cmp.Compare(a.Party, b.Party), a.Element.compare(b.Element))
}

// viewOrder is that of an attribute's sides in a box. The views that a grid widens
// onto Hashed come together.
var viewOrder = [...]byte{Value: 0, Hashed: 1, Like: 2, Instant: 3, Signer: 4, EachHashed: 5}

// CompareByName orders dimensions as a box has them, those of one attribute together.
func (d Dimension) CompareByName(e Dimension) int {
	if d == e {
		return 0
	}
	a, b := d.Value(), e.Value()
	return cmp.Or(cmp.Compare(a.Source, b.Source), strings.Compare(a.Name, b.Name),
		cmp.Compare(viewOrder[a.View], viewOrder[b.View]), cmp.Compare(a.Pattern, b.Pattern), cmp.Compare(a.Party, b.Party))
}

// MayReadArray reports whether d looks into an array, as far as its name and view tell.
func (d Dimension) MayReadArray() bool {
	a := d.Value()
	return a.View == Has || a.View >= Each || strings.Contains(a.Name, "[")
}

// Possible returns the kinds that a point on a can have.
func (a Axis) Possible() Kinds {
	switch {
	case a.View.IsTest():
		return Missing | AnyBool
	case a.View != Value:
		return Missing | Number
	case a.Source != Event:
		return Missing | AnyString
	default:
		return AnyKind
	}
}

// Project sets the zero point p to the place of v in d, whose view is not Signer or Has.
func (d Dimension) Project(p *Point, v event.Value) {
	switch view := d.Value().View; {
	case view == Value || view == Each:
		p.SetValue(v)
	case view == EachHashed && v.Kind() != event.KindNone:
		p.Kind, p.Major = Number, hashElement(v)
	case v.Kind() != event.KindString:
		p.Kind = Missing
	case view == Like:
		p.setBool(d.Value().Pattern.match(v.Text()))
	case view == Folded:
		p.setString(fold(v.Text()))
	case view == Hashed:
		p.Kind, p.Major = Number, Hash(v.Text())
	default:
		p.Kind = Missing
		if t, ok := v.Time(); ok {
			p.SetInstant(t)
		}
	}
}

// bucketContext is part of the wire format: relays must agree on buckets.
const bucketContext = "weir bucket v1\x00"

// Hash returns the number whose top bits are the bucket of s.
func Hash(s string) uint64 {
	// Feeding the hash from the stack avoids allocating a copy of s.
	var buf [256]byte
	h := sha256.New()
	for n := copy(buf[:], bucketContext); n > 0 || s != ""; n = 0 {
		took := copy(buf[n:], s)
		h.Write(buf[:n+took])
		s = s[took:]
	}
	return binary.BigEndian.Uint64(h.Sum(buf[:0]))
}

// Bucket returns the hashes whose top bits are k.
func Bucket(k uint64, bits int) Set {
	var s Set
	if k == 0 {
		s.Base = Number
	} else {
		s.Cuts = []Point{{Kind: Number, Major: k << (64 - bits), At: true, Above: true}}
	}
	if end := (k + 1) << (64 - bits); end != 0 {
		s.Cuts = append(s.Cuts, Point{Kind: Number, Major: end})
	}
	return s
}
