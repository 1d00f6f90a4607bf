package schema

import (
	"errors"
	"slices"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/bounded"
)

// Checking is counted in steps, each of which takes about 50 ns and 16 bytes. An event may take
// some of them, and more for each of its bytes.
const (
	baseSteps    = 1 << 17
	stepsPerByte = 64
	maxCheckWork = 1 << 22
	// stepsPerEvent is about what it costs a relay to admit an event that is signed alone.
	stepsPerEvent = 1 << 10
)

var errCostly = errors.New("the event takes too many steps to check; send fewer items at a time, or have the type's owner simplify its schema")

// A Checker says which events a type may have. It is safe for concurrent use.
type Checker struct {
	root     *shape
	deciders []*decider // of the schemas that root comes from
	declared event.Schema
	names    []string      // the paths that root declares, in order
	inArrays []declaration // those whose paths an event could fill from inside an array

	// A policy declares its attributes by path, however an event nests them.
	byPath   bool
	required []string
}

// Compile returns the checker of the events that satisfy all of lineage.
func Compile(lineage ...*Document) *Checker {
	c := newChecker(shapeOfAll(lineage))
	for _, d := range lineage {
		c.deciders = append(c.deciders, d.decider)
	}
	return c
}

func shapeOfAll(lineage []*Document) *shape {
	s := anyValue
	for _, d := range lineage {
		s = intersect(new(bounded.Work(maxShapeWork)), s, d.shape)
	}
	return s
}

func newChecker(root *shape) *Checker {
	all := declarations(root)
	c := &Checker{root: root, declared: event.Schema{Attributes: domains(all)}}
	for _, d := range all {
		c.names = append(c.names, d.path)
	}
	c.inArrays = slices.Clone(slices.DeleteFunc(all, func(d declaration) bool { return !d.posing }))
	return c
}

// Declared returns the attributes, which the caller must not change, or nil if c is.
// Those of a JSON Schema outline the domains of its scalar members.
func (c *Checker) Declared() *event.Schema {
	if c == nil {
		return nil
	}
	return &c.declared
}

// Check reports the first way in which e departs from the schema.
func (c *Checker) Check(e event.Event) error {
	_, err := c.CheckCost(e)
	return err
}

// CheckCost is Check, and also returns how many more events would have cost a relay as much.
func (c *Checker) CheckCost(e event.Event) (events int, _ error) {
	allowed := bounded.Work(min(baseSteps+stepsPerByte*len(e.Bytes()), maxCheckWork))
	s := scan{Checker: c, work: allowed}
	bad := s.checkEvent(e)
	if bad == nil && s.unsure != 0 {
		bad, s.work = c.decide(e, s.work)
	}
	events = int(allowed-max(s.work, 0)) / stepsPerEvent
	switch {
	case s.work < 0:
		return events, errCostly
	case bad != nil:
		return events, bad
	default:
		return events, nil
	}
}
