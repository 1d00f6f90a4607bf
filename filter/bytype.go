package filter

import "github.com/weir-relay/weir/event"

// A ByType holds filters under keys, each for one type and its subtypes. The zero
// ByType is empty. Reads may run concurrently; changes may not.
type ByType[K comparable] struct {
	byType map[string]*Index[K]
}

// Add puts f under key.
func (s *ByType[K]) Add(eventType string, key K, f *Filter) {
	if s.byType == nil {
		s.byType = map[string]*Index[K]{}
	}
	if s.byType[eventType] == nil {
		s.byType[eventType] = NewIndex[K]()
	}
	s.byType[eventType].Add(key, f)
}

// Remove takes out the filter under key, if there is one.
func (s *ByType[K]) Remove(eventType string, key K) {
	if index := s.byType[eventType]; index != nil {
		index.Remove(key)
		if index.Len() == 0 {
			delete(s.byType, eventType)
		}
	}
}

// For appends the indexes that apply to events of the given type.
func (s *ByType[K]) For(dst Indexes[K], eventType string) Indexes[K] {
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

// Indexes are those of a [ByType] that apply to one type.
type Indexes[K comparable] []*Index[K]

// Match appends the key of each filter that e matches.
func (x Indexes[K]) Match(dst []K, e event.Event, by *Signer) []K {
	for _, index := range x {
		dst = index.Match(dst, e, by)
	}
	return dst
}

// Candidates appends the key of each filter that e may match, as [Index.Candidates] does.
func (x Indexes[K]) Candidates(dst []K, e event.Event, by *Signer) []K {
	for _, index := range x {
		dst = index.Candidates(dst, e, by)
	}
	return dst
}
