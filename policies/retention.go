package policies

import (
	"cmp"
	"time"

	"github.com/weir-relay/weir/event"
)

// Retention says how long and how much of a type is stored. It is zero if nothing is.
type Retention struct {
	Type string // the [[type]] whose log the events go to
	Age  time.Duration
	Size int64
}

// defaultRetainSize bounds a log whose [[type]] states no size.
const defaultRetainSize = 4 << 30

// Retentions are rules by the name of their type. A zero rule takes a type out of the one above it.
type Retentions map[string]Retention

// Nearest returns the most specific rule that includes a type, if there is one. It does not allocate.
func (rs Retentions) Nearest(eventType string) (rule Retention, found bool) {
	if len(rs) == 0 {
		return rule, false
	}
	for name := range event.Lineage(eventType) {
		if r, ok := rs[name]; ok {
			rule, found = r, true
		}
	}
	return rule, found
}

// For is [Retentions.Nearest] for a caller to whom no rule is the same as a zero one.
func (rs Retentions) For(eventType string) Retention {
	rule, _ := rs.Nearest(eventType)
	return rule
}

// Retentions returns what the policy states: a rule for each [[type]] that sets retain, or
// that sets retain_size below a retained one.
func (p *Policy) Retentions() Retentions {
	stated := Retentions{}
	for _, t := range p.types {
		if rule := p.For(t.Name).Retention; t.Retain != nil || rule.Type == t.Name {
			stated[t.Name] = rule
		}
	}
	return stated
}

func (t *typeTable) retention(inherited Retention) Retention {
	if t.Retain == nil && t.RetainSize == nil {
		return inherited
	}
	rule := Retention{t.Name, inherited.Age, cmp.Or(inherited.Size, defaultRetainSize)}
	override(&rule.Age, (*time.Duration)(t.Retain))
	override(&rule.Size, (*int64)(t.RetainSize))
	if rule.Age == 0 {
		return Retention{}
	}
	return rule
}
