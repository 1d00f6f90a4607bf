package floodwatch

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/filter"
)

const (
	// maxDomains is how many schemas keep the events that stand in for their traffic.
	maxDomains   = 128
	domainPoints = 2000
	// domainBytes leaves a schema of very large events fewer points, which are a random sample.
	domainBytes = 2 << 20
)

// newDomain spreads events over the domains in s. Each attribute takes every
// slice of its domain once (a Latin hypercube), so the share of a condition on
// one attribute is all but exact, and the same schema always gives the same shares.
func newDomain(s *event.Schema) *snapshot {
	attrs := s.Attributes
	shuffle := rand.New(rand.NewPCG(1, 1))
	orders := make([][]int, len(attrs))
	for i := range orders {
		orders[i] = shuffle.Perm(domainPoints)
	}
	d := &snapshot{series: rand.Uint64()}
	values := make([]event.Value, len(attrs))
	for n, size := 0, 0; n < domainPoints && size < domainBytes; n++ {
		for i := range attrs {
			values[i] = valueAt(&attrs[i], (float64(orders[i][n])+0.5)/domainPoints)
		}
		if e, err := eventOf(attrs, values); err == nil { // else no such event can be published
			d.points = append(d.points, weighedPoint{&point{event: e, by: someone, serial: uint64(n + 1), slot: n}, 1})
			size += len(e.Bytes())
		}
	}
	return d
}

// eventOf puts the attributes that are named as elements into arrays, where IN can find them. It
// leaves out of those what has an endless domain, or NOT IN would be refused on a guess.
func eventOf(attrs []event.Attribute, values []event.Value) (event.Event, error) {
	members, arrays := map[string]string{}, map[string][]string{}
	for i := range attrs {
		array, index, ok := cutLastIndex(attrs[i].Name)
		if !ok || isEndless(&attrs[i]) {
			members[attrs[i].Name] = values[i].String()
			continue
		}
		for len(arrays[array]) <= index {
			arrays[array] = append(arrays[array], "null")
		}
		arrays[array][index] = values[i].String()
	}
	for name, elements := range arrays {
		members[name] = "[" + strings.Join(elements, ",") + "]"
	}
	json := []byte{'{'}
	for name, value := range members {
		json = append(append(append(layout.AppendQuoted(json, name), ':'), value...), ',')
	}
	return event.ParseJSON(closed(json, '}'))
}

// cutLastIndex splits a name such as tags[0].
func cutLastIndex(name string) (array string, index int, ok bool) {
	at := strings.LastIndexByte(name, '[')
	n, err := strconv.ParseUint(strings.TrimSuffix(name[at+1:], "]"), 10, 8)
	return name[:max(at, 0)], int(n), at > 0 && err == nil && strings.HasSuffix(name, "]")
}

func isEndless(a *event.Attribute) bool {
	return len(a.Values) == 0 && a.Type != event.TypeBool && (a.Min.Kind() == event.KindNone || a.Max.Kind() == event.KindNone)
}

// valueAt returns the value that lies the fraction at through a's domain.
func valueAt(a *event.Attribute, at float64) event.Value {
	low, high := a.Min.Float(), a.Max.Float()
	switch {
	case len(a.Values) > 0:
		return a.Values[int(at*float64(len(a.Values)))]
	case a.Type == event.TypeBool:
		return event.Bool(at >= 0.5)
	case isEndless(a):
		// An endless domain has no shares. A value of another kind is present, yet
		// satisfies no comparison, so nobody is refused on a guess.
		return event.Bool(true)
	case a.Type == event.TypeInt:
		return event.Float(math.Floor(low*(1-at) + (high+1)*at))
	default:
		return event.Float(low*(1-at) + high*at)
	}
}

// someone signs the domain's events: present, but nobody whom a filter could name.
var someone = filter.Signer{ID: "\xff", Name: "\xff", IssuerID: "\xff", IssuerName: "\xff"}

// someoneLike is someone with a custodian if by has one, since no incident would give it its own key.
func someoneLike(by *filter.Signer) filter.Signer {
	other := someone
	if by.CustodianID != "" {
		other.CustodianID, other.CustodianName = someone.ID, someone.Name
	}
	return other
}
