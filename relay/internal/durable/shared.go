package durable

import (
	"context"
	"sync"
)

// A shared has one value for each key, for as long as anyone uses it. The zero shared is empty.
type shared[K comparable, V any] struct {
	mu    sync.Mutex
	byKey map[K]*sharedValue[V]
}

type sharedValue[V any] struct {
	value   V
	users   int
	stop    context.CancelFunc
	running sync.WaitGroup
}

// use returns a key's value. If there is none, create makes it, and may give it work to run. The
// last release ends that work, and waits for it.
func (s *shared[K, V]) use(key K, create func() (_ V, run func(context.Context))) (_ V, release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.byKey[key]
	if v == nil {
		ctx, stop := context.WithCancel(context.Background())
		value, run := create()
		v = &sharedValue[V]{value: value, stop: stop}
		if run != nil {
			v.running.Go(func() { run(ctx) })
		}
		if s.byKey == nil {
			s.byKey = map[K]*sharedValue[V]{}
		}
		s.byKey[key] = v
	}
	v.users++
	return v.value, func() {
		if s.leave(key) {
			v.stop()
			v.running.Wait()
		}
	}
}

func (s *shared[K, V]) leave(key K) (last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byKey[key].users--
	if s.byKey[key].users > 0 {
		return false
	}
	delete(s.byKey, key)
	return true
}
