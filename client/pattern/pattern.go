// Package pattern finds sequences of events, such as
//
//	(alarm = 'failed login') 3 TIMES FOLLOWED BY (operation = 'file change') WITHIN 10s BY host
//
// It does no I/O and reads no clock. The language is described in docs/reference/filters.md.
//
// It is part of weir's implementation, and its API may change in any release.
package pattern

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/varint"
)

// A Pattern is a parsed pattern. It is immutable.
type Pattern struct {
	steps   []step // distinct, so that a stepSet can name them
	machine machine
	absent  stepSet // what must not follow the machine's match; 0 unless the pattern says NOT
	within  time.Duration
	by      []keyPart
}

// A step is what one event of a match must be.
type step struct {
	eventType string
	filter    *filter.Filter
}

func (s step) String() string {
	return fmt.Sprintf("%s(%s)", strings.TrimPrefix(s.eventType, event.AnyType), s.filter)
}

// A stepSet has a bit for each step of a pattern.
type stepSet uint64

// A keyPart is one name after BY.
type keyPart struct {
	name   string
	signer bool // it is $publisher or $issuer
}

// A Route is a subscription that brings the events for the steps of one type.
type Route struct {
	Type   string
	Filter *filter.Filter
}

// Filters returns that of each step.
func (p *Pattern) Filters() (filters []*filter.Filter) {
	for _, s := range p.steps {
		filters = append(filters, s.filter)
	}
	return filters
}

// Routes returns a route for each type, narrowed by the filter common. Subtypes come
// before their parents.
func (p *Pattern) Routes(common *filter.Filter) ([]Route, error) {
	byType := map[string][]string{}
	for _, s := range p.steps {
		byType[s.eventType] = append(byType[s.eventType], cmp.Or(s.filter.String(), "TRUE"))
	}
	var routes []Route
	for eventType, texts := range byType {
		text := "(" + strings.Join(texts, ") OR (") + ")"
		if common.String() != "" {
			text = fmt.Sprintf("(%s) AND (%s)", common, text)
		}
		f, err := filter.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("the steps of the type %s do not fit in one subscription: %w", eventType, err)
		}
		routes = append(routes, Route{eventType, f})
	}
	// A name sorts after those of its parents, and after "*".
	slices.SortFunc(routes, func(a, b Route) int { return strings.Compare(b.Type, a.Type) })
	return routes, nil
}

// Absence reports whether the pattern ends in NOT FOLLOWED BY.
func (p *Pattern) Absence() bool { return p.absent != 0 }

// Within returns the length of its window.
func (p *Pattern) Within() time.Duration { return p.within }

// ByPublisher reports whether it has a use for [Input.Holder].
func (p *Pattern) ByPublisher() bool {
	return slices.Contains(p.by, keyPart{name: "$publisher", signer: true})
}

// Typed reports whether any step is confined to a type.
func (p *Pattern) Typed() bool {
	return slices.ContainsFunc(p.steps, func(s step) bool { return s.eventType != event.AnyType })
}

func (p *Pattern) stepsOf(in *Input) (set stepSet) {
	for i, s := range p.steps {
		if event.Includes(s.eventType, in.Type) && s.filter.Match(in.Event, in.By) {
			set |= 1 << i
		}
	}
	return set
}

// appendKey encodes the values after BY, so that equal values give equal bytes. If one
// is missing, it returns its name.
func (p *Pattern) appendKey(dst []byte, in *Input) (_ []byte, missing string, ok bool) {
	for _, part := range p.by {
		v := part.value(in)
		if f := v.Float(); v.Kind() == event.KindFloat && f == math.Trunc(f) && -1<<63 <= f && f < 1<<64 {
			v = event.ParseNumber(strconv.FormatFloat(f, 'f', 0, 64)) // the same number as an integer
		}
		dst = append(dst, byte(v.Kind()))
		switch v.Kind() {
		case event.KindNone:
			return dst, part.name, false
		case event.KindString:
			dst = varint.AppendString(dst, v.Text())
		case event.KindInt:
			dst = binary.AppendUvarint(binary.AppendVarint(dst, min(v.Int(), 0)), v.Uint())
		case event.KindFloat:
			dst = binary.AppendUvarint(dst, math.Float64bits(v.Float()))
		case event.KindBool:
			dst = append(dst, v.String()[0])
		}
	}
	return dst, "", true
}

func (k keyPart) value(in *Input) event.Value {
	switch {
	case !k.signer:
		return in.Event.Get(k.name)
	case in.By == nil:
		return event.Value{}
	case k.name == "$publisher":
		return event.String(cmp.Or(in.Holder, in.By.ID))
	case in.By.IssuerID == "":
		return event.Value{}
	default:
		return event.String(in.By.IssuerID)
	}
}
