package tags

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
)

// longestTag is the bytes beyond which a string with a space is a sentence.
const longestTag = 64

// AtMost is a quick bound on an event's tags. An element has a comma or a bracket before it.
func AtMost(e event.Event) int {
	b := e.Bytes()
	if bytes.IndexByte(b, '[') < 0 {
		return 0
	}
	return bytes.Count(b, []byte{','}) + bytes.Count(b, []byte{'['})
}

// A Set has the different tags of an event.
type Set struct {
	Hashes []uint64
	// Array is the member with the most tags, and Most is how many it has.
	Array string
	Most  int
}

// Of finds an event's tags. The whole numbers of a member are tags if they look like ids, or if hasIDs says so of its name.
func Of(e event.Event, hasIDs func(array string) bool) (s Set) {
	series := map[int]bool{} // by length
	for f := range e.All() {
		if n := numbersIn(f); n >= leastIDs && !series[n] && !areIDs(f) {
			series[n] = true
		}
	}
	for f := range e.All() {
		if f.Form() != layout.Array || layout.IsProperty(f.Name) {
			continue
		}
		start, known := len(s.Hashes), hasIDs(f.Name)
		if known || !series[numbersIn(f)] { // nor is a series' axis, such as a spectrum's channels
			s.add(f, known)
		}
		if found := s.distinct(start); found > s.Most {
			s.Most, s.Array = found, f.Name
		}
	}
	s.distinct(0)
	return s
}

// Count returns how many tags an event has, or 0 if it cannot be more than few. With anyNumbers, every long array of whole numbers has ids.
func Count(e event.Event, few int, anyNumbers bool) int {
	if AtMost(e) <= few {
		return 0
	}
	return len(Of(e, func(string) bool { return anyNumbers }).Hashes)
}

// numbersIn returns the length of an array that has no text and no array in it, and else 0.
func numbersIn(f event.Field) int {
	if f.Form() != layout.Array || strings.ContainsAny(f.JSON()[1:], `"[`) {
		return 0
	}
	return 1 + strings.Count(f.JSON(), ",")
}

// distinct leaves one of each of the tags from start on, and counts those.
func (s *Set) distinct(start int) int {
	slices.Sort(s.Hashes[start:])
	s.Hashes = s.Hashes[:start+len(slices.Compact(s.Hashes[start:]))]
	return len(s.Hashes) - start
}

// add collects the tags in an array or an object, at any depth.
func (s *Set) add(f event.Field, hasIDs bool) {
	json := f.JSON()
	commas := strings.Count(json, ",")
	isLong := commas+1 >= leastIDs
	if !strings.Contains(json, `"`) && (!isLong || !hasIDs && 2*(strings.Count(json, ".")-strings.Count(json, ".0,")) > commas) {
		return // coordinates or readings
	}
	if isLong && (hasIDs || areIDs(f)) {
		for _, x := range wholeNumbers(f, math.MaxInt) {
			s.Hashes = append(s.Hashes, math.Float64bits(x))
		}
	}
	if numbersIn(f) > 0 {
		return
	}
	for member := range f.Members() {
		if member.Form() >= layout.Array {
			s.add(member, hasIDs)
		}
	}
	for element := range f.Elements() {
		if element.Form() >= layout.Array {
			s.add(element, hasIDs)
		} else if element.Form() == layout.String && isTag(element.Value().Text()) {
			s.Hashes = append(s.Hashes, xxhash.Sum64String(element.Value().Text()))
		}
	}
}

// isTag leaves out sentences, times and amounts.
func isTag(s string) bool {
	_, isTime := event.ParseTime(s)
	isTime = isTime || len(s) >= len(time.DateOnly) && s[4] == '-' && s[7] == '-' && strings.Trim(s, "0123456789-:.T ") == "" // with no zone
	return (len(s) <= longestTag || !strings.Contains(s, " ")) && !isTime && event.ParseNumber(s).Kind() != event.KindFloat
}
