package records

import (
	"maps"
	"slices"
	"sync"
)

// Memory is the Store of a relay without a home, which forgets everything when it stops. The
// zero Memory is empty. It is safe for concurrent use.
type Memory struct {
	mu      sync.Mutex
	values  map[string][]byte
	entries [][]byte
}

// Put is as in [Store].
func (m *Memory) Put(key string, value []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values = map[string][]byte{}
	}
	m.values[key] = value
	return nil
}

// Delete is as in [Store].
func (m *Memory) Delete(key string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.values, key)
	return nil
}

// Get is as in [Store].
func (m *Memory) Get(key string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.values[key], nil
}

// All is as in [Store].
func (m *Memory) All() (all []Record, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(m.values)) {
		all = append(all, Record{key, m.values[key]})
	}
	return all, nil
}

// Append is as in [Store].
func (m *Memory) Append(entry []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.entries = append(m.last(MaxAudit-1), entry)
	return nil
}

// Last is as in [Store].
func (m *Memory) Last(n int) ([][]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.last(n)), nil
}

func (m *Memory) last(n int) [][]byte { return m.entries[max(0, len(m.entries)-n):] }

// Lock has no other process to keep out.
func (*Memory) Lock(func([]Record)) (func(), error) { return func() {}, nil }

// Sync has no other process to follow.
func (*Memory) Sync(func([]Record)) error { return nil }

// Close keeps the records.
func (*Memory) Close() error { return nil }
