package text

import (
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/floodwatch/tags"
)

// LongList is how many tags count as one cell. Slow start applies to an event with more, also if it has no text.
const LongList = 50

// seriesLength is the most numbers or objects in an array that a filter may well pick one from.
const seriesLength = 64

// cellOf returns the event's cell: its type and values, but for times, ids, MQTT's properties and the first
// passage that it is asked about, since rewording that reaches nobody new. Numbers count exactly, since a narrow
// filter can lie between any two.
func (c *check) cellOf(p *passage) uint32 {
	if c.cell != 0 {
		return c.cell
	}
	// Subscribers may filter on an id too, so ids count where a link or a phone number is amid words.
	ids := c.ids
	if c.isPitch(p) {
		ids = nil
	}
	sum := xxhash.Sum64String(c.Type) // is the same in any order of the attributes
	for f := range c.event.All() {
		switch v := f.Value(); {
		case layout.IsProperty(f.Name):
		case f.Form() == layout.Array:
			sum += joined(f.Name, partOfCell(f, f.Name == p.name))
		case f.Name == layout.Topic, v.Kind() != event.KindNone && f.Name != p.name && !IsTime(v.Text()) && !slices.Contains(ids, f.Name):
			sum += xxhash.Sum64String(f.Name + "=" + v.String())
		}
	}
	c.cell = uint32(sum) | 1
	return c.cell
}

// isPitch holds for a passage with a link or a phone number amid words.
func (c *check) isPitch(p *passage) bool {
	return slices.ContainsFunc(c.terms[p.from:p.to], func(t term) bool { return t.contact }) && p.isProse()
}

// width returns how many cells the event counts as, for its tags.
func (c *check) width(anyNumbers bool) int {
	return 1 + max(0, tags.Count(c.event, LongList, anyNumbers)-1)/LongList
}

// partOfCell sums up an array, or something in one. Nobody subscribes to a point of a series or of a
// shape, so those add nothing. In the array that has the passage, only names count, and not the text.
func partOfCell(f event.Field, hasPassage bool) (sum uint64) {
	if f.Form() < layout.Array {
		v := f.Value()
		if IsTime(v.Text()) || hasPassage && !isName(v.Text()) {
			return 0
		}
		return xxhash.Sum64String(v.String())
	}
	for member := range f.Members() {
		sum += joined(member.Name, partOfCell(member, hasPassage))
	}
	var length, placed uint64
	for element := range f.Elements() {
		length++
		switch {
		case element.Form() == layout.String:
			sum += partOfCell(element, hasPassage)
		case element.Form() == layout.Array && !strings.Contains(element.JSON(), `"`):
		case length <= seriesLength:
			placed += (2*length - 1) * partOfCell(element, hasPassage)
		}
	}
	if length > seriesLength {
		return sum
	}
	return sum + placed
}

func joined(name string, part uint64) uint64 { return (xxhash.Sum64String(name) | 1) * part }
