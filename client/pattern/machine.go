package pattern

const (
	maxStates = 1024
	maxEdges  = 16 * maxStates
)

// A machine is an automaton without cycles: the edges out of each state. It starts in
// its first state, which no edge enters, and has matched in its last, which none leaves.
// The functions that build one return nil if it would be too large.
type machine [][]edge

// An edge takes one event that is the given step.
type edge struct {
	step stepSet
	to   int
}

func (m machine) last() int { return len(m) - 1 }

func one(step stepSet) machine { return machine{{{step, 1}}, nil} }

// followedBy makes the last state of a the first of b.
func followedBy(a, b machine) machine {
	m := make(machine, len(a)+len(b)-1)
	m.include(a, func(s int) int { return s })
	m.include(b, func(s int) int { return a.last() + s })
	return m.bounded()
}

// anyOf gives a and b the same first and last states.
func anyOf(a, b machine) machine {
	m := make(machine, len(a)+len(b)-2)
	m.include(a, func(s int) int {
		if s == a.last() {
			return m.last()
		}
		return s
	})
	m.include(b, func(s int) int {
		if s == 0 {
			return 0
		}
		return a.last() - 1 + s
	})
	return m.bounded()
}

// allOf has a state for each pair of states, so that an event moves either a or b.
func allOf(a, b machine) machine {
	if len(a)*len(b) > maxStates {
		return nil
	}
	m := make(machine, len(a)*len(b))
	for j := range b {
		m.include(a, func(i int) int { return i*len(b) + j })
	}
	for i := range a {
		m.include(b, func(j int) int { return i*len(b) + j })
	}
	return m.bounded()
}

func times(a machine, n int) machine {
	if n >= maxStates || n*a.last() >= maxStates {
		return nil
	}
	m := make(machine, n*a.last()+1)
	for i := range n {
		m.include(a, func(s int) int { return i*a.last() + s })
	}
	return m.bounded()
}

// include adds the edges of part, whose states have the given places in m.
func (m machine) include(part machine, place func(state int) int) {
	for state, edges := range part {
		for _, e := range edges {
			m[place(state)] = append(m[place(state)], edge{e.step, place(e.to)})
		}
	}
}

func (m machine) bounded() machine {
	edges := 0
	for _, out := range m {
		edges += len(out)
	}
	if len(m) > maxStates || edges > maxEdges {
		return nil
	}
	return m
}
