package text

// generations is a map that forgets what has not been used lately. It holds up to twice its size.
type generations[V any] struct {
	size        int
	now, before map[uint64]V
}

// get counts as a use.
func (g *generations[V]) get(key uint64) (V, bool) {
	v, ok := g.now[key]
	if !ok {
		if v, ok = g.before[key]; ok {
			g.put(key, v)
		}
	}
	return v, ok
}

func (g *generations[V]) put(key uint64, v V) {
	delete(g.before, key)
	if _, ok := g.now[key]; !ok && (g.now == nil || len(g.now) >= g.size) {
		g.now, g.before = map[uint64]V{}, g.now
	}
	g.now[key] = v
}

func (g *generations[V]) delete(key uint64) {
	delete(g.now, key)
	delete(g.before, key)
}

// all yields the most recently used first.
func (g *generations[V]) all(yield func(uint64, V) bool) {
	for _, m := range []map[uint64]V{g.now, g.before} {
		for key, v := range m {
			if !yield(key, v) {
				return
			}
		}
	}
}
