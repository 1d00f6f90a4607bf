package schema

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
)

// Bounds on a survey's memory. All that a draft declares fits in a list of declarations.
const (
	maxStats      = maxShapes / 2
	maxDistinct   = 16
	maxListedText = 40
)

// A Survey sums up sample events in bounded memory, to draft their schema. The zero
// Survey has seen none.
type Survey struct {
	root              stats
	places, pathBytes int
	nulls             bool // the source writes null for what it lacks
	dotted            bool // some key has a dot
	partial           bool // some member has no stats

	text []byte
	dec  jsontext.Decoder
}

// stats sums up the values at one place in the samples.
type stats struct {
	count    int
	forms    formSet
	pathSize int

	numbers  int
	min, max event.Value
	decimals bool // some number is not written as an integer

	strings  int
	notTimes bool

	distinct map[event.Value]int // nil once there are too many
	many     bool
	lastNew  int // the count when distinct last grew

	items *stats

	objects int
	keys    []string // in the order first seen
	members map[string]*stats
	widest  int  // the most keys in one object
	full    bool // takes no more keys, nor items
}

// Events returns the number of samples.
func (s *Survey) Events() int { return s.root.count }

// Add takes in one sample.
func (s *Survey) Add(e event.Event) {
	s.text = e.AppendJSON(s.text[:0])
	s.dec.Reset(bytes.NewBuffer(s.text))
	s.value(&s.root)
}

// value reads one value into t, which is nil for a place that has no stats. An event's
// JSON is valid, so reading cannot fail.
func (s *Survey) value(t *stats) {
	if t == nil {
		t, s.partial = &stats{full: true, many: true}, true
	}
	t.count++
	switch token, _ := s.dec.ReadToken(); token.Kind() {
	case 'n':
		t.forms |= nulls
		s.nulls = true
	case 'f', 't':
		t.forms |= booleans
	case '0':
		t.number(event.ParseNumber(token.String()))
	case '"':
		t.text(event.String(token.String()))
	case '[':
		s.array(t)
	case '{':
		s.object(t)
	}
}

func (t *stats) number(v event.Value) {
	t.forms |= numbers
	t.numbers++
	t.decimals = t.decimals || v.Kind() != event.KindInt
	if tighter(v, false, t.min, false, -1) {
		t.min = v
	}
	if tighter(v, false, t.max, false, 1) {
		t.max = v
	}
	t.note(v)
}

func (t *stats) text(v event.Value) {
	t.forms |= texts
	t.strings++
	t.notTimes = t.notTimes || !isTime(v.Text())
	t.note(v)
}

func (t *stats) note(v event.Value) {
	switch {
	case t.many:
	case t.distinct[v] > 0:
		t.distinct[v]++
	case len(t.distinct) == maxDistinct || len(v.Text()) > maxListedText:
		t.distinct, t.many = nil, true
	default:
		if t.distinct == nil {
			t.distinct = map[event.Value]int{}
		}
		t.distinct[v], t.lastNew = 1, t.count
	}
}

func (s *Survey) array(t *stats) {
	t.forms |= arrays
	for s.dec.PeekKind() != ']' {
		if t.items == nil {
			t.items = s.newStats(t, "")
		}
		s.value(t.items)
	}
	_, _ = s.dec.ReadToken()
}

func (s *Survey) object(t *stats) {
	t.forms |= objects
	t.objects++
	for width := 0; s.dec.PeekKind() != '}'; {
		token, _ := s.dec.ReadToken()
		key := token.String()
		if t == &s.root && isEnvelope(key) {
			_ = s.dec.SkipValue()
			continue
		}
		width++
		s.dotted = s.dotted || strings.Contains(key, ".")
		if t.members[key] == nil {
			if m := s.newStats(t, key); m != nil {
				if t.members == nil {
					t.members = map[string]*stats{}
				}
				t.members[key], t.keys = m, append(t.keys, key)
			}
		}
		t.widest = max(t.widest, width)
		s.value(t.members[key])
	}
	_, _ = s.dec.ReadToken()
	if t != &s.root && t.keysAreData() {
		s.forget(t)
	}
}

// newStats returns nil if there is no room. Then parent stays full for good, or a
// later stats would miss the values that came before it.
func (s *Survey) newStats(parent *stats, key string) *stats {
	size := parent.pathSize + len(key) + 1
	if parent.full || s.places == maxStats || s.pathBytes+size > maxPathBytes/2 {
		parent.full = true
		return nil
	}
	s.places, s.pathBytes = s.places+1, s.pathBytes+size
	return &stats{pathSize: size}
}

// keysAreData tells a map, such as counts by host, from a record.
func (t *stats) keysAreData() bool { return len(t.keys) > max(64, 8*t.widest) }

// forget frees the room that t's members and items take.
func (s *Survey) forget(t *stats) {
	for _, m := range t.members {
		s.release(m)
	}
	s.release(t.items)
	t.members, t.keys, t.items, t.full, s.partial = nil, nil, nil, true, true
}

func (s *Survey) release(t *stats) {
	if t != nil {
		s.forget(t)
		s.places, s.pathBytes = s.places-1, s.pathBytes-t.pathSize
	}
}
