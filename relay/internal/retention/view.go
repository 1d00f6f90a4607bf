package retention

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/policies"
)

// A view is what follows from a book at one time. It does not change once it is in force.
type view struct {
	own      rules
	standing []statement // this relay's first
	inForce  policies.Retentions
	keys     policies.Retentions // those of inForce that are of current values, by their event type
	anyKeys  policies.Retentions // the same, with other organisations' for the types on which ours is silent
	partners []policies.Retentions
	waits    bool // publishers do, since the relay has yet to hear its organisation
	pages    [Pages][]byte

	wanted  policies.Retentions // the logs that this relay should have
	logs    policies.Retentions // those that it has
	trouble error               // why it lacks some, or has them smaller
}

func newView(now time.Time, b book, a *authority.Authority, mayWait bool) *view {
	v := &view{own: b.own(), standing: b.standing(now, a), partners: b.partners(), waits: mayWait && !b.informed()}
	v.inForce, v.pages = v.own.inForce(v.standing), encodePages(v.own, v.waits)
	v.keys = policies.Retentions{}
	for name, r := range v.inForce {
		if eventType, isValues := policies.CutValuesLog(name); isValues {
			v.keys[eventType] = r
		}
	}
	v.anyKeys = maps.Clone(v.keys)
	for _, partner := range v.partners {
		for name, r := range partner {
			eventType, _ := policies.CutValuesLog(name)
			_, own := v.keys.Nearest(eventType)
			rival := v.anyKeys[eventType]
			if r.Key != "" && !own && cmp.Or(cmp.Compare(r.Key, rival.Key), cmp.Compare(r.Age, rival.Age)) > 0 {
				v.anyKeys[eventType] = r
			}
		}
	}
	return v
}

// logOf returns the log that takes a type's events here, or "".
func (v *view) logOf(eventType string) string { return v.logs[v.inForce.For(eventType).Type].Type }

// missed reports whether a reader of logs or of current values anywhere may have to be told of a type's unstored events.
func (v *view) missed(eventType string) bool {
	if key := v.anyKeys.For(eventType); key.Key != "" && v.logs[key.Type].Type == "" {
		return true
	}
	awaited, excludedSince := v.awaited(eventType)
	return awaited && excludedSince != always
}

// awaited reports whether any organisation retains a type, or one above it. excludedSince is as in [Unstored].
func (v *view) awaited(eventType string) (awaited bool, excludedSince int64) {
	retains := func(rs policies.Retentions) bool { return rs.For(eventType).Age > 0 }
	if eventType == event.AnyType || retains(v.inForce) || slices.ContainsFunc(v.partners, retains) {
		return true, 0
	}
	for name := range event.Lineage(eventType) {
		switch r, found := v.inForce[name]; {
		case r.Age > 0:
			awaited, excludedSince = true, 0
		case found && awaited && excludedSince == 0: // the first "0" below a retained type
			excludedSince = max(always, v.own[name].Since)
		}
	}
	return awaited, excludedSince
}

// nearestRule returns the most specific type that includes one and that any organisation has a rule for, or "".
func (v *view) nearestRule(eventType string) (nearest string) {
	for name := range event.Lineage(eventType) {
		has := func(rs policies.Retentions) bool {
			_, found := rs[name]
			return found
		}
		if has(v.inForce) || slices.ContainsFunc(v.partners, has) {
			nearest = name
		}
	}
	return nearest
}

// retainedAnywhere yields the type of each rule that keeps events, in any organisation.
func (v *view) retainedAnywhere(yield func(string) bool) {
	for _, rs := range append([]policies.Retentions{v.inForce}, v.partners...) {
		for name, r := range rs {
			if r.Age > 0 && r.Key == "" && !yield(name) {
				return
			}
		}
	}
}
