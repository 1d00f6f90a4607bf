// Package lru makes caches that forget what was used least recently.
//
// They are interfaces because Go compiles a generic struct's methods again in every package that can reach
// it through a field. For these caches, that was a large part of the time to build weir.
package lru

import (
	locked "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A Cache is not safe for concurrent use.
type Cache[K comparable, V any] = simplelru.LRUCache[K, V]

// A Shared cache is safe for concurrent use.
type Shared[K comparable, V any] interface {
	Cache[K, V]
	ContainsOrAdd(key K, value V) (found, evicted bool)
	PeekOrAdd(key K, value V) (previous V, found, evicted bool)
}

// New returns a cache of at most size entries. Unless removed is nil, it is told of each entry that leaves.
func New[K comparable, V any](size int, removed func(K, V)) Cache[K, V] {
	c, _ := simplelru.NewLRU(max(1, size), removed) // fails only on a size below 1
	return c
}

// NewShared returns a cache of at most size entries.
func NewShared[K comparable, V any](size int) Shared[K, V] {
	c, _ := locked.New[K, V](max(1, size))
	return c
}
