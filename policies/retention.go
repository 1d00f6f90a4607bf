package policies

import (
	"cmp"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/units"
)

// Retention says how long and how much of a type is stored. It is zero if nothing is.
type Retention struct {
	Type string // the [[type]] whose log the events go to
	Age  time.Duration
	Size int64
	// Flexible says that no retain_size was given, so a store that lacks the room may keep less.
	Flexible bool
	// Key is set in a rule of current values, whose Type is a [ValuesLog]. [Retention.KeyPaths] reads it.
	Key string
}

const (
	// defaultRetainSize bounds a log whose [[type]] states no size.
	defaultRetainSize = 4 << 30
	minRetainSize     = 4 << 20
)

// Valid reports whether a policy could state a rule that keeps so long and so much, by that key.
func (r Retention) Valid() bool {
	if paths := r.KeyPaths(); checkKeyPaths("", paths) != nil || joinKey(paths) != r.Key {
		return false
	}
	return r.Age >= time.Second && r.Age <= time.Duration(maxAge) && r.Size >= minRetainSize && r.Size <= units.MaxSize
}

// LocalRetention bounds what this relay stores, whatever its organisation retains.
type LocalRetention struct {
	MaxSize Size `toml:"max_size"` // Caps each log at this relay, whatever the organisation retains. 0 sets no cap.
}

func (r LocalRetention) check(k key) *fault {
	return between(k.child("max_size"), cmp.Or(r.MaxSize, minRetainSize), minRetainSize, units.MaxSize)
}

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
// that sets retain_size below a retained one. Likewise for key and key_ttl, under the type's [ValuesLog].
func (p *Policy) Retentions() Retentions {
	stated := Retentions{}
	for _, t := range p.types {
		if rule := p.For(t.Name).Retention; t.Retain != nil || rule.Type == t.Name {
			stated[t.Name] = rule
		}
		if name, rule := ValuesLog(t.Name), p.For(t.Name).Values; t.Key != nil || rule.Type == name {
			stated[name] = rule
		}
	}
	return stated
}

func (t *typeTable) retention(inherited Retention) Retention {
	if t.Retain == nil && t.RetainSize == nil {
		return inherited
	}
	rule := cmp.Or(inherited, Retention{Size: defaultRetainSize, Flexible: true})
	rule.Type, rule.Flexible = t.Name, rule.Flexible && t.RetainSize == nil
	override(&rule.Age, (*time.Duration)(t.Retain))
	override(&rule.Size, (*int64)(t.RetainSize))
	if rule.Age == 0 {
		return Retention{}
	}
	return rule
}
