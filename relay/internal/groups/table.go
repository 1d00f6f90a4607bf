package groups

import (
	"fmt"
	"maps"
	"strconv"
	"sync"

	"github.com/weir-relay/weir/internal/records"
)

// A table is one of the store, with all of it in memory. Its values are immutable. The store keeps
// something of every key that it has had, and clients choose how many names there are. So a record's
// key is a number, which is used again once it is free.
type table[V any] struct {
	stored records.Table[row[V]]

	mu     sync.Mutex
	rows   map[string]*V
	slots  map[string]int // of each name, also while its first write has yet to succeed
	names  map[int]string
	lowest int // no slot below it is free
}

type row[V any] struct {
	Name  string `json:"name"`
	Value *V     `json:"value"`
}

func (t *table[V]) open(db *records.DB, prefix string) records.Reader {
	t.stored, t.rows, t.slots, t.names = records.NewTable[row[V]](db, prefix), map[string]*V{}, map[string]int{}, map[int]string{}
	return t.stored.Reader(func(key string, r *row[V]) (bool, error) {
		slot, err := strconv.Atoi(key)
		if err != nil || slot < 0 || r != nil && r.Value == nil {
			return false, fmt.Errorf("%q is no number, or has no value", key)
		}
		t.set(slot, r)
		return false, nil
	})
}

// set frees the slot if r is nil.
func (t *table[V]) set(slot int, r *row[V]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old, used := t.names[slot]; used && t.slots[old] == slot {
		delete(t.rows, old)
		delete(t.slots, old)
	}
	if r == nil {
		delete(t.names, slot)
		t.lowest = min(t.lowest, slot)
		return
	}
	t.rows[r.Name], t.slots[r.Name], t.names[slot] = r.Value, slot, r.Name
}

// slotOf gives a name a slot if it has none.
func (t *table[V]) slotOf(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	slot, has := t.slots[name]
	for !has {
		_, used := t.names[t.lowest]
		slot, has = t.lowest, !used
		t.lowest++
	}
	t.slots[name], t.names[slot] = slot, name
	return slot
}

func (t *table[V]) get(name string) *V {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.rows[name]
}

func (t *table[V]) all() map[string]*V {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.rows)
}

func (t *table[V]) put(name string, value *V) error {
	slot, r := t.slotOf(name), row[V]{name, value}
	err := t.stored.Put(strconv.Itoa(slot), r)
	if err == nil {
		t.set(slot, &r)
	}
	return err
}

func (t *table[V]) delete(name string) error {
	t.mu.Lock()
	slot, has := t.slots[name]
	t.mu.Unlock()
	if !has {
		return nil
	}
	err := t.stored.Delete(strconv.Itoa(slot))
	if err == nil {
		t.set(slot, nil)
	}
	return err
}
