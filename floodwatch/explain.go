package floodwatch

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-relay/weir/internal/spelling"
)

// named is how many attributes an explanation names of one kind.
const named = 3

// explain says what a trail shows, in a clause that follows "it".
func (m *model) explain(t *trail, why sign) string {
	if why == frozen {
		return m.explainFrozen(t)
	}
	var (
		spread [maxAxes]float64
		odd    = make([]float64, len(m.links))
	)
	for _, k := range t.visits {
		s := observation{address: k.address}
		m.locate(&s)
		for i := range m.axes {
			spread[i] += math.Log(float64(s.spots[i].odds))
		}
		for i := range m.links {
			odd[i] += m.links[i].oddness(&s)
		}
	}
	if why == scattered {
		return fmt.Sprintf("spread %s evenly over ranges in which honest events bunch", m.list(leading(spread[:len(m.axes)])))
	}
	var pairs []string
	for _, i := range leading(odd) {
		pairs = append(pairs, m.quote(m.links[i].b)+" with "+m.quote(m.links[i].a))
	}
	return "kept pairing values that honest events do not: " + strings.Join(pairs, ", ")
}

func (m *model) explainFrozen(t *trail) string {
	last := t.back(0)
	moving := ^last.held[0]
	for age := range min(len(t.visits), 8) {
		// Honest events between those of the sweep have another body.
		if k := t.back(age); (^k.held[0]).size() <= plainMovers {
			moving |= ^k.held[0]
		}
	}
	var movers, body []int
	for i := range m.axes {
		switch {
		case last.address[i] == missing:
		case moving.has(i):
			movers = append(movers, i)
		default:
			body = append(body, i)
		}
	}
	clause := "swept the values of " + m.list(movers)
	if last.steps > 2 {
		clause += " in even steps"
	}
	if len(body) > 0 {
		clause += " while " + m.list(body) + " stood still"
	}
	return clause
}

// leading returns the places of the greatest few scores: the first, and those above 0.
func leading(scores []float64) []int {
	places := make([]int, len(scores))
	for i := range places {
		places[i] = i
	}
	slices.SortStableFunc(places, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	n := min(1, len(places))
	for n < min(named, len(places)) && scores[places[n]] > 0 {
		n++
	}
	return places[:n]
}

func (m *model) list(axes []int) string {
	var names []string
	for _, i := range axes {
		if name := m.quote(i); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) > named+1 {
		names = append(names[:named], strconv.Itoa(len(names)-named)+" others")
	}
	return spelling.List(names, "and")
}

// quote keeps a name, which a publisher chose, from passing as anything but text.
func (m *model) quote(axis int) string {
	return fmt.Sprintf("%.40q", strings.TrimSuffix(strings.TrimSuffix(m.axes[axis].name, otherTag), oneTag))
}
