package floodwatch

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/floodwatch/text"
	"github.com/weir-relay/weir/internal/wire"
)

// This file counts an event's tags: the elements of its arrays that a filter may well ask for with IN.
// Each reaches other subscribers, as another event would.

const (
	// tagsPerEvent is how many tags cost as much as one event.
	tagsPerEvent = 16
	// Fewer numbers than leastIDs can lie close together and not repeat by chance.
	leastIDs = 32
)

// TagCost returns how many more events an event counts as, for its tags.
func TagCost(e event.Event) int {
	if !mayExceed(e, tagsPerEvent) {
		return 0
	}
	return max(0, countTags(e, nil).all-1) / tagsPerEvent
}

// judgeTags finds the events that are a sweep by themselves. It needs no model, and reads every event.
func (d *Detector) judgeTags(h *batchCheck) {
	if h.Trusted || h.MaxTags == 0 {
		return
	}
	for i, e := range h.Events {
		if !mayExceed(e, h.MaxTags) {
			continue
		}
		if n := countTags(e, h.model); n.all > h.MaxTags {
			why := fmt.Sprintf("it put %d different tags in one event, %d of them in %.40q, and floodwatch.max_tags is %d", n.all, n.most, n.array, h.MaxTags)
			h.note(i, Finding{Mark: wire.MarkSweep | d.heldUnlessVeteran(h), Why: why, Sweep: true})
		}
	}
}

// mayExceed spares most events the counting. An element has a comma or a bracket before it.
func mayExceed(e event.Event, tags int) bool {
	b := e.Bytes()
	return len(b) > 2*tags && bytes.IndexByte(b, '[') >= 0 && bytes.Count(b, []byte{','})+bytes.Count(b, []byte{'['}) > tags
}

// A tagCount is how many different tags an event has, and which of its members has the most.
type tagCount struct {
	all, most int
	array     string
}

// A tagCounter keeps its memory from one event to the next.
type tagCounter struct {
	tags    []uint64 // hashes
	numbers []float64
}

var tagCounters = sync.Pool{New: func() any { return new(tagCounter) }}

// countTags takes a model, or nil.
func countTags(e event.Event, m *model) (n tagCount) {
	c := tagCounters.Get().(*tagCounter)
	defer tagCounters.Put(c)
	c.tags = c.tags[:0]
	var series map[int]bool // by length
	for f := range e.All() {
		if size := numbersIn(f); size >= leastIDs && !c.areIDs(f) {
			if series == nil {
				series = map[int]bool{}
			}
			series[size] = true
		}
	}
	for f := range e.All() {
		if f.Form() != layout.Array {
			continue
		}
		start := len(c.tags)
		switch size := numbersIn(f); {
		case size > tupleSize && m.isListOfIDs(f.Name):
			c.addNumbers(f)
		case series[size]: // or its axis, such as a spectrum's channels
		default:
			c.add(f)
		}
		if found := c.distinct(start); found > n.most {
			n.most, n.array = found, f.Name
		}
	}
	n.all = c.distinct(0)
	return n
}

// numbersIn returns the length of an array that has no text and no array in it, and else 0.
func numbersIn(f event.Field) int {
	if f.Form() != layout.Array || strings.Contains(f.JSON(), `"`) || strings.Contains(f.JSON()[1:], "[") {
		return 0
	}
	return 1 + strings.Count(f.JSON(), ",")
}

// distinct leaves one of each of the tags from start on, and counts those.
func (c *tagCounter) distinct(start int) int {
	slices.Sort(c.tags[start:])
	c.tags = c.tags[:start+len(slices.Compact(c.tags[start:]))]
	return len(c.tags) - start
}

// add collects the tags in an array or an object, at any depth.
func (c *tagCounter) add(f event.Field) {
	json := f.JSON()
	commas := strings.Count(json, ",")
	if !strings.Contains(json, `"`) && 2*strings.Count(json, ".") > commas { // coordinates or readings
		return
	}
	if commas+1 >= leastIDs && c.areIDs(f) {
		c.addNumbers(f)
	}
	if numbersIn(f) > 0 {
		return
	}
	for member := range f.Members() {
		if member.Form() >= layout.Array {
			c.add(member)
		}
	}
	for element := range f.Elements() {
		if element.Form() >= layout.Array {
			c.add(element)
		} else if element.Form() == layout.String && isTag(element.Value().Text()) {
			c.tags = append(c.tags, xxhash.Sum64String(element.Value().Text()))
		}
	}
}

// isTag leaves out times, amounts and sentences.
func isTag(s string) bool {
	return (len(s) <= longestWord || !strings.Contains(s, " ")) && !text.IsTime(s) && event.ParseNumber(s).Kind() != event.KindFloat
}

func (c *tagCounter) addNumbers(f event.Field) {
	for _, x := range c.readNumbers(f, math.MaxInt) {
		c.tags = append(c.tags, math.Float64bits(x))
	}
}

// readNumbers returns the first numbers of an array, which last until the next call.
func (c *tagCounter) readNumbers(f event.Field, most int) []float64 {
	c.numbers = c.numbers[:0]
	for element := range f.Elements() {
		if len(c.numbers) == most {
			break
		}
		if element.Form() == layout.Number {
			c.numbers = append(c.numbers, element.Value().Float())
		}
	}
	return c.numbers
}

// areIDs tells a set from a series of readings. Ids are sorted or in no order, lie close together and do not
// repeat. Readings that lie as close repeat often, or follow a curve, which mostly shows in the first few.
func (c *tagCounter) areIDs(f event.Field) bool {
	first := c.readNumbers(f, 256)
	var negative, falls, turns int
	for i := 2; i < len(first); i++ {
		fell := first[i] < first[i-1]
		negative, falls, turns = negative+bit(first[i] < 0), falls+bit(fell), turns+bit(fell != (first[i-1] < first[i-2]))
	}
	n := len(first)
	if curve := 10*min(falls, n-falls) > n && 3*turns < n; curve || n < leastIDs || 10*negative > n {
		return false
	}
	if _, same := gaps(first); 32*same > n {
		return false
	}
	all := c.readNumbers(f, math.MaxInt)
	near, same := gaps(all)
	return 2*near >= len(all) && 16*same < near
}

// gaps sorts some numbers, and counts those that are 1 or 2 above the one before, and those that equal it.
func gaps(numbers []float64) (near, same int) {
	slices.Sort(numbers)
	for i := 1; i < len(numbers); i++ {
		gap := numbers[i] - numbers[i-1]
		near, same = near+bit(gap == 1 || gap == 2), same+bit(gap == 0)
	}
	return near, same
}

// isListOfIDs reports whether honest events have just a few whole numbers in an array. The model may be nil.
func (m *model) isListOfIDs(array string) bool {
	if m == nil || m.declared {
		return false
	}
	i, ok := m.slots[array+"[0]"]
	return ok && m.axes[i].whole
}
