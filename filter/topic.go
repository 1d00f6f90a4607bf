package filter

import (
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/filter/region"
	"github.com/weir-relay/weir/internal/bounded"
)

// This file lets comparisons know that $topic decides its levels.

// maxTopicSpans is how many topics and prefixes are worth looking at one by one.
const maxTopicSpans = 256

var topicAxis = region.Axis{Attribute: region.Attribute{Name: layout.Topic}}

func (c conjunction) hasTopic() bool {
	_, found := c.find(topicAxis)
	return found
}

// valuesOf returns a set that holds every value that an attribute has in c.
func (c conjunction) valuesOf(a region.Attribute, work *bounded.Work) region.Set {
	s := c.stated(region.Axis{Attribute: a})
	n, isLevel := layout.TopicLevel(a.Name)
	if !isLevel || !c.hasTopic() {
		return s
	}
	var levels []region.Set
	for _, span := range c.stated(topicAxis).Spans(region.Value, maxTopicSpans) {
		level, known := levelWithin(span, n)
		if !known || !work.Spend(sortCost+len(span.Lo.Text)/16) {
			return s
		}
		var p region.Point
		p.SetValue(level)
		levels = append(levels, only(p))
	}
	return region.Intersect(s, region.Unite(levels...))
}

// levelWithin returns level n of the topics in a span, if they all have the same.
func levelWithin(topics region.Span, n int) (_ event.Value, known bool) {
	lowest := topics.Lo.Text
	level, found := layout.Level(lowest, n)
	switch {
	case topics.Intersect(region.All(region.Text)).IsEmpty(), topics.IsPoint() && !found:
		return event.Value{}, true
	case topics.IsPoint():
		return event.String(level), true
	default:
		return event.String(level), strings.Count(lowest, "/") > n && topics.Hi.Compare(region.AfterPrefix(leading(lowest, n+1))) <= 0
	}
}

// leading returns the first n levels of a topic, each with its separator.
func leading(topic string, n int) string {
	parts := strings.SplitAfterN(topic, "/", n+1)
	return topic[:len(topic)-len(parts[len(parts)-1])]
}

// tightenLevels confines each level that c names to what its $topic allows. It reports false if that leaves nothing.
func (c conjunction) tightenLevels(work *bounded.Work) (conjunction, bool) {
	if !c.hasTopic() {
		return c, true
	}
	for _, t := range c {
		a := t.dim.Value().Attribute
		if _, isLevel := layout.TopicLevel(a.Name); isLevel && work.Spend(len(c)) {
			s := c.valuesOf(a, work)
			if s.IsEmpty() {
				return nil, false
			}
			c = c.with(region.Axis{Attribute: a}.Dimension(), s)
		}
	}
	return c, true
}
