package floodwatch

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/pla"
)

// A subscriber that names a topic exactly knows what it wants, even if that topic is all of a small
// type's traffic. So a few such topics are set aside, and the subscriptions are judged by the rest.

// maxNamedTopics is how many are set aside. A type with no more topics can be read whole by their names.
const maxNamedTopics = 8

// judgedShare is [Union.share], unless that is past the limit only because of named topics.
func (u *Union[K]) judgedShare(eventType string, s *snapshot, limit float64, c *Claim) float64 {
	share := u.share(eventType, s, limit, c)
	if share > limit && c.Kind == pla.KindSubscription {
		if beyond := u.shareBeyondNamed(eventType, s, c); beyond <= limit {
			return beyond
		}
	}
	return share
}

// shareBeyondNamed is like [Union.share], for the sample without the busiest topics that the filters take only by name.
func (u *Union[K]) shareBeyondNamed(eventType string, s *snapshot, c *Claim) float64 {
	var (
		named          = map[string]float64{} // weights, by topic
		exact          = map[*filter.Filter][]string{}
		matched, total float64
		hits           []K
	)
	for _, p := range s.points {
		total += p.weight
		name := cmp.Or(p.eventType, eventType)
		hits = u.indexed().For(nil, name).Match(hits[:0], p.event, &p.by)
		if len(hits) == 0 || c.Free(name) {
			continue
		}
		matched += p.weight
		on := topicOf(p.event, name, c.Policy.For(name).Topic)
		byOtherMeans := func(key K) bool {
			f := u.filterOf(name, key)
			if _, known := exact[f]; !known {
				exact[f] = exactTopics(f)
			}
			return !slices.Contains(exact[f], on)
		}
		if on != "" && !slices.ContainsFunc(hits, byOtherMeans) {
			named[on] += p.weight
		}
	}
	weights := slices.Sorted(maps.Values(named))
	var aside float64
	for _, weight := range weights[max(0, len(weights)-maxNamedTopics):] {
		aside += weight
	}
	if rest := total - aside; rest > total*1e-9 { // the sums are rounded
		return max(0, matched-aside) / rest
	}
	return 0
}

// topicOf returns "" for an event that only has its type as its topic, since naming that names the whole feed.
func topicOf(e event.Event, eventType string, bind *topic.Template) string {
	if own := e.Get(layout.Topic).Text(); own != "" || bind == nil {
		return own
	}
	if m, _ := topic.Read(nil, eventType, e, bind); m.Topic != eventType {
		return m.Topic
	}
	return ""
}

// exactTopics returns the topics that a filter names, unless it can match an event whose $topic is another.
func exactTopics(f *filter.Filter) (topics []string) {
	if !strings.Contains(f.String(), layout.Topic) {
		return nil
	}
	var quoted []string
	for _, c := range f.Conditions() {
		if name := c.Value.Text(); c.Attribute == layout.Topic && c.Equality && name != "" {
			topics, quoted = append(topics, name), append(quoted, "'"+strings.ReplaceAll(name, "'", "''")+"'")
		}
	}
	only, err := filter.Parse("$topic IS NULL OR $topic IN (" + strings.Join(quoted, ",") + ")")
	if err != nil || !only.Covers(f) {
		return nil
	}
	return topics
}
