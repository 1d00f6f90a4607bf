// Package typed indexes filters by the event type that they apply to.
package typed

import (
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

// Related reports whether one of two types includes the other, so that an event can be of both.
func Related(a, b string) bool { return event.Includes(a, b) || event.Includes(b, a) }

// A Set holds filters under keys, each for one type and its subtypes. The zero
// Set is empty. Reads may run concurrently; changes may not.
type Set[K comparable] struct {
	byType map[string]*filter.Index[K]
}

// Add puts f under key.
func (s *Set[K]) Add(eventType string, key K, f *filter.Filter) {
	if s.byType == nil {
		s.byType = map[string]*filter.Index[K]{}
	}
	if s.byType[eventType] == nil {
		s.byType[eventType] = filter.NewIndex[K]()
	}
	s.byType[eventType].Add(key, f)
}

// Remove takes out the filter under key, if there is one.
func (s *Set[K]) Remove(eventType string, key K) {
	if index := s.byType[eventType]; index != nil {
		if index.Remove(key); index.Len() == 0 {
			delete(s.byType, eventType)
		}
	}
}

// For appends the indexes that apply to events of the given type.
func (s *Set[K]) For(dst Indexes[K], eventType string) Indexes[K] {
	if index := s.byType[event.AnyType]; index != nil {
		dst = append(dst, index)
	}
	for name := range event.Lineage(eventType) {
		if index := s.byType[name]; index != nil {
			dst = append(dst, index)
		}
	}
	return dst
}

// Indexes are those of a [Set] that apply to one type.
type Indexes[K comparable] []*filter.Index[K]

// Match appends the key of each filter that e matches.
func (x Indexes[K]) Match(dst []K, e event.Event, by *filter.Signer) []K {
	for _, index := range x {
		dst = index.Match(dst, e, by)
	}
	return dst
}
