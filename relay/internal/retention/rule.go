package retention

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/policies"
)

// limits are how long, in nanoseconds, and how many bytes of a type are kept. Zero keeps nothing.
// In a rule of current values they also have the key.
type limits struct {
	Age  int64  `json:"age,omitzero,string"`
	Size int64  `json:"size,omitzero,string"`
	Key  string `json:"key,omitzero"`
}

func limitsOf(r policies.Retention) limits { return limits{int64(r.Age), r.Size, r.Key} }

func (l limits) retention(name string) policies.Retention {
	if l.Age == 0 {
		return policies.Retention{}
	}
	return policies.Retention{Type: name, Age: time.Duration(l.Age), Size: l.Size, Key: l.Key}
}

// atLeast keeps l's key, if it has one.
func (l limits) atLeast(o limits) limits {
	return limits{max(l.Age, o.Age), max(l.Size, o.Size), cmp.Or(l.Key, o.Key)}
}

// atMost takes o's key.
func (l limits) atMost(o limits) limits { return limits{min(l.Age, o.Age), min(l.Size, o.Size), o.Key} }

func (l limits) covers(o limits) bool { return o.atLeast(l) == l }

// join settles two words on the same type, alike at every relay. Of two keys it takes the one with more
// attributes, which is the less likely to make values replace each other, and else the later in the alphabet.
func (l limits) join(o limits) limits {
	paths := func(l limits) int { return len(policies.Retention{Key: l.Key}.KeyPaths()) }
	if cmp.Or(cmp.Compare(paths(l), paths(o)), cmp.Compare(l.Key, o.Key)) < 0 {
		return o.atLeast(l)
	}
	return l.atLeast(o)
}

const (
	// always is the Since of a type that was left out before it had any rule, so that no reader has counted on it.
	always = 1
	// maxVersion is the last that JSON carries exactly.
	maxVersion = 1<<53 - 1
)

// A rule is the last word on a type that a relay knows of, whoever said it.
type rule struct {
	Keep limits `json:"keep,omitzero"`
	// Inherit says that the type has been handed back to the one above it.
	Inherit bool `json:"inherit,omitzero"`
	// Version is one more than that of the rule which its author knew. It is no time, so a new
	// or restored relay, which knows little, cannot outrank the others.
	Version uint64 `json:"version"`
	// Since is when retain = "0" was stated, in Unix nanoseconds, or [always].
	Since int64 `json:"since,omitzero,string"`
	// States says that this relay's own policy has a table for the type, with the limits in Stated.
	States bool   `json:"states,omitzero"`
	Stated limits `json:"stated,omitzero"`
}

// merge takes in another relay's rule. Of two that were made unaware of each other, it keeps the more.
func (r rule) merge(heard rule) rule {
	switch {
	case heard.Version > r.Version:
		r.Keep, r.Inherit, r.Version, r.Since = heard.Keep, heard.Inherit, heard.Version, heard.Since
	case heard.Version == r.Version:
		r.Keep, r.Inherit, r.Since = r.Keep.join(heard.Keep), r.Inherit || heard.Inherit, max(r.Since, heard.Since)
	}
	r.Keep = r.Keep.join(r.Stated)
	r.Inherit = r.Inherit && r.Keep.Age == 0
	return r
}

func (r rule) nextVersion() uint64 { return min(r.Version+1, maxVersion) }

// rules are by the name of their type.
type rules map[string]rule

// stated returns the statements of the policy of the relay that has the rules.
func (rs rules) stated() policies.Retentions {
	stated := policies.Retentions{}
	for name, r := range rs {
		if r.States {
			stated[name] = r.Stated.retention(name)
		}
	}
	return stated
}

// adopt gives a rule to each log that has none, as if the policy had stated its limits until now.
// A log of current values that does not tell its key gets none.
func (rs rules) adopt(logs policies.Retentions) {
	for name, log := range logs {
		kind, _ := policies.CutLog(name)
		if _, known := rs[name]; !known && !kind.IsMQTT() && kind.HasValues() == (log.Key != "") {
			rs[name] = rule{Keep: limitsOf(log), Version: 1, States: true, Stated: limitsOf(log)}
		}
	}
}

// state takes in the relay's policy. Only what differs from its last one is a new statement.
// inForce are the rules until now.
func (rs rules) state(now time.Time, policy, inForce policies.Retentions) {
	before := rs.stated()
	for name, r := range rs {
		if _, states := policy[name]; !states {
			rs[name] = r.withdraw(name, before, policy)
		}
	}
	for name, retention := range policy {
		r, stated := rs[name], limitsOf(retention)
		if r.States && r.Stated == stated {
			continue
		}
		next := rule{Keep: stated, Version: r.nextVersion(), States: true, Stated: stated}
		if stated.Age == 0 {
			next.Since = r.leftOutSince(now, name, inForce)
		}
		rs[name] = next
	}
}

// leftOutSince returns the Since for a new statement of retain = "0".
func (r rule) leftOutSince(now time.Time, name string, inForce policies.Retentions) int64 {
	switch was, hadRule := inForce.Nearest(name); {
	case !hadRule && r.Keep.Age == 0:
		return always
	case was.Age == 0 && r.Since != 0: // another relay has said it first
		return r.Since
	default:
		return now.UnixNano()
	}
}

// withdraw returns the rule for a type that has no table in the policy. What the policy before
// said of it, also through a type above, is remembered, and outranks what that overruled.
func (r rule) withdraw(name string, before, policy policies.Retentions) rule {
	was, wasCovered := before.Nearest(name)
	above, covered := policy.Nearest(name)
	if !r.States && (r.Inherit || covered || !wasCovered) {
		return r
	}
	if r.Keep.Key != "" { // the parent's log lacks the current values that are in the type's own
		return rule{Keep: r.Keep, Version: r.nextVersion()}
	}
	keep := r.Keep.atLeast(limitsOf(was))
	parentKeepsAll := above.Age > 0 && limitsOf(above).covers(keep)
	wasInParentsLog := !r.States && r.Keep.Age == 0 && was.Age > 0
	if parentKeepsAll || wasInParentsLog {
		return rule{Inherit: true, Version: r.nextVersion()}
	}
	return rule{Keep: keep, Version: r.nextVersion(), Since: r.Since}
}

// inForce returns the rules, each raised to the most that any policy says of its type at present.
func (rs rules) inForce(standing []statement) policies.Retentions {
	inForce := policies.Retentions{}
	for _, name := range slices.Sorted(maps.Keys(rs)) { // parents come first
		r, above := rs[name], limitsOf(inForce.For(name))
		own, keep := r.Keep, r.Keep
		if r.Inherit {
			keep = above
		}
		for _, s := range standing {
			own = own.join(limitsOf(s.rules[name]))
			keep = keep.atLeast(limitsOf(s.rules.For(name)))
		}
		keep.Key = cmp.Or(above.Key, keep.Key)
		if own.Key != "" { // what is said of a type above is about other keys
			keep = own
		}
		// A type with no limits of its own needs no entry if it was handed back, or if its "0" is overruled by its parent.
		sharesLog := r.Keep.Age == 0 && above.covers(keep) && (r.Inherit || keep.Age > 0)
		if !sharesLog {
			inForce[name] = keep.retention(name)
		}
	}
	return inForce
}

// A statement is what one relay's policy says at present.
type statement struct {
	relay string // its name
	rules policies.Retentions
}
