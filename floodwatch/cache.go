package floodwatch

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A cache holds a bounded number of values, and forgets first those that have not been used
// lately (the CLOCK algorithm). Only adding and removing take a lock. The zero cache is empty.
type cache[K comparable, V any] struct {
	entries sync.Map // from K to *cacheEntry[K, V]

	mu    sync.Mutex
	queue []*cacheEntry[K, V] // the next to go first
}

type cacheEntry[K comparable, V any] struct {
	key   K
	value *V
	used  atomic.Bool // since it joined the back of the queue
}

func (c *cache[K, V]) entry(key K) *cacheEntry[K, V] {
	found, _ := c.entries.Load(key)
	e, _ := found.(*cacheEntry[K, V])
	return e
}

// peek returns a key's value or nil, and does not count as a use.
func (c *cache[K, V]) peek(key K) *V {
	if e := c.entry(key); e != nil {
		return e.value
	}
	return nil
}

// obtain returns a key's value, which it makes if need be, within a bound of most values.
func (c *cache[K, V]) obtain(key K, most int, start func() *V) *V {
	e := c.entry(key)
	if e == nil {
		return c.add(&cacheEntry[K, V]{key: key, value: start()}, most)
	}
	if !e.used.Load() {
		e.used.Store(true)
	}
	return e.value
}

func (c *cache[K, V]) add(e *cacheEntry[K, V], most int) *V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if other := c.peek(e.key); other != nil {
		return other
	}
	for spared := 0; len(c.queue) >= most; spared++ {
		oldest := c.queue[0]
		c.queue[0], c.queue = nil, c.queue[1:]
		if oldest.used.Swap(false) && spared < most {
			c.queue = append(c.queue, oldest)
		} else {
			c.entries.Delete(oldest.key)
		}
	}
	c.entries.Store(e.key, e)
	c.queue = append(c.queue, e)
	return e.value
}

// remove drops the entries that pass a test.
func (c *cache[K, V]) remove(test func(K, *V) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = slices.DeleteFunc(c.queue, func(e *cacheEntry[K, V]) bool {
		return test(e.key, e.value) && c.entries.CompareAndDelete(e.key, e)
	})
}
