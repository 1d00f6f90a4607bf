package schema

import (
	"encoding/binary"
	"math"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/weir-relay/weir/internal/bounded"
)

// An automaton is a pattern as a table, which takes one step a character whatever the
// pattern. Package regexp can take thousands, and a type's owner is not trusted with
// the relay's time.
type automaton struct {
	// Characters that the pattern cannot tell apart share a column.
	starts  []rune // of the runs of such characters
	columns []uint16
	ascii   [utf8.RuneSelf]uint16
	width   int

	next    []uint16 // by state and column
	accepts []bool   // by state, at the end of the string
}

const (
	matched = 0 // the state that is never left
	initial = 1
)

// matches reports whether the pattern occurs anywhere in s.
func (a *automaton) matches(s string) bool {
	state := uint16(initial)
	for _, r := range s {
		if r < utf8.RuneSelf {
			state = a.next[int(state)*a.width+int(a.ascii[r])]
		} else {
			state = a.next[int(state)*a.width+int(a.column(r))]
		}
	}
	return a.accepts[state]
}

func (a *automaton) column(r rune) uint16 {
	i, exact := slices.BinarySearch(a.starts, r)
	if !exact {
		i--
	}
	return a.columns[i]
}

// A subset is a state under construction.
type subset struct {
	threads []uint32 // the instructions that the last character led to
	last    rune     // stands for that character: -1 for none, 'a' for a word's, else ' '
}

func (p subset) key() string {
	key := []byte{byte(p.last)}
	for _, pc := range p.threads {
		key = binary.LittleEndian.AppendUint32(key, pc)
	}
	return string(key)
}

// determinize is the subset construction. It returns nil if work runs out.
func determinize(work *bounded.Work, program *syntax.Prog) *automaton {
	if *work < 0 {
		return nil
	}
	a := new(automaton)
	examples := partition(work, a, program)
	positions, states := []subset{matched: {}, initial: {last: -1}}, map[string]uint16{}
	a.next, a.accepts = make([]uint16, a.width), []bool{matched: true}
	c := closure{program: program, visited: make([]int, len(program.Inst)), work: work}
	for state := initial; state < len(positions); state++ {
		from := positions[state]
		a.accepts = append(a.accepts, c.follow(from, -1))
		for _, r := range examples {
			if *work < 0 || len(positions) > math.MaxUint16 {
				return nil
			}
			if c.follow(from, r) {
				a.next = append(a.next, matched)
				continue
			}
			to := c.step(r)
			key := to.key()
			if states[key] == 0 {
				states[key], positions = uint16(len(positions)), append(positions, to)
			}
			a.next = append(a.next, states[key])
		}
	}
	if *work < 0 {
		return nil
	}
	return a
}

// simulate matches without a table, spending for each instruction that it tries.
func simulate(work *bounded.Work, program *syntax.Prog, s string) bool {
	if !work.Spend(1 + len(program.Inst)/16) {
		return false
	}
	c, at := closure{program: program, visited: make([]int, len(program.Inst)), work: work}, subset{last: -1}
	for _, r := range s {
		if *work < 0 || c.follow(at, r) {
			return true
		}
		at = c.step(r)
	}
	return c.follow(at, -1)
}

// partition sets a's columns, and returns a character of each.
func partition(work *bounded.Work, a *automaton, program *syntax.Prog) (examples []rune) {
	var tests []*syntax.Inst
	seen := map[*rune]bool{} // the copies that a count makes share their characters
	a.starts = []rune{0, '0', '9' + 1, 'A', 'Z' + 1, '_', '_' + 1, 'a', 'z' + 1}
	for i := range program.Inst {
		if inst := &program.Inst[i]; len(inst.Rune) > 0 && !seen[&inst.Rune[0]] {
			seen[&inst.Rune[0]], tests = true, append(tests, inst)
			a.starts = appendEdges(a.starts, inst)
		}
	}
	slices.Sort(a.starts)
	a.starts = slices.Clone(slices.Compact(a.starts))
	if !work.Spend(len(a.starts) * len(tests)) {
		return nil
	}
	columns := map[string]int{}
	for _, r := range a.starts {
		answers := []byte{byte(kindOf(r))}
		for i, test := range tests {
			if test.MatchRune(r) {
				answers = binary.AppendUvarint(answers, uint64(i))
			}
		}
		if _, ok := columns[string(answers)]; !ok {
			columns[string(answers)], examples = len(examples), append(examples, r)
		}
		a.columns = append(a.columns, uint16(columns[string(answers)]))
	}
	for r := range a.ascii {
		a.ascii[r] = a.column(rune(r))
	}
	a.width = len(examples)
	return examples
}

// appendEdges appends the characters at which inst's answer may change.
func appendEdges(edges []rune, inst *syntax.Inst) []rune {
	if first := inst.Rune[0]; len(inst.Rune) == 1 {
		for r := unicode.SimpleFold(first); r != first; r = unicode.SimpleFold(r) {
			edges = append(edges, r, r+1)
		}
		return append(edges, first, first+1)
	}
	for pair := range slices.Chunk(inst.Rune, 2) {
		edges = append(edges, pair[0], pair[1]+1)
	}
	return edges
}

func kindOf(r rune) rune {
	if syntax.IsWordChar(r) {
		return 'a'
	}
	return ' '
}

// A closure finds the instructions that may take the next character.
type closure struct {
	program *syntax.Prog
	work    *bounded.Work
	visited []int // in which round
	round   int
	context syntax.EmptyOp
	waiting []*syntax.Inst
}

// follow reports whether the pattern has matched before next, which is -1 at the end.
func (c *closure) follow(from subset, next rune) bool {
	c.round, c.context, c.waiting = c.round+1, syntax.EmptyOpContext(from.last, next), c.waiting[:0]
	c.work.Spend(4) // a cell of the table
	return c.visit(uint32(c.program.Start)) || slices.ContainsFunc(from.threads, c.visit)
}

func (c *closure) visit(pc uint32) bool {
	c.work.Spend(1)
	if c.visited[pc] == c.round {
		return false
	}
	c.visited[pc] = c.round
	switch inst := &c.program.Inst[pc]; inst.Op {
	case syntax.InstMatch:
		return true
	case syntax.InstAlt, syntax.InstAltMatch:
		return c.visit(inst.Out) || c.visit(inst.Arg)
	case syntax.InstCapture, syntax.InstNop:
		return c.visit(inst.Out)
	case syntax.InstEmptyWidth:
		return syntax.EmptyOp(inst.Arg)&^c.context == 0 && c.visit(inst.Out)
	default:
		c.waiting = append(c.waiting, inst)
		return false
	}
}

func (c *closure) step(r rune) subset {
	to := subset{last: kindOf(r)}
	for _, inst := range c.waiting {
		if inst.MatchRune(r) {
			to.threads = append(to.threads, inst.Out)
		}
	}
	slices.Sort(to.threads)
	to.threads = slices.Compact(to.threads)
	return to
}
