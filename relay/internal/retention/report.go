package retention

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/spelling"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// maxNamed bounds the types in one warning.
const maxNamed = 10

// List describes the rules in force, in the order of their types.
func (t *Table) List() (list []admin.Retained) {
	v := t.view.Load()
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(v.inForce))) {
		r, here := v.inForce[name], v.logs[name]
		eventType, isValues := policies.CutValuesLog(name)
		if isValues {
			r.Age, here.Age = r.TTL(), here.TTL()
		}
		list = append(list, admin.Retained{
			Type: eventType, Values: isValues, Key: r.KeyPaths(), Age: admin.Seconds(r.Age.Seconds()), Size: r.Size, StatedBy: v.statedBy(name),
			AgeHere: admin.Seconds(here.Age.Seconds()), SizeHere: here.Size,
		})
	}
	slices.SortStableFunc(list, func(a, b admin.Retained) int { return strings.Compare(a.Type, b.Type) })
	return list
}

// statedBy returns the names of the relays whose policies have a type's age or size in force, and its key.
func (v *view) statedBy(name string) (relays []string) {
	inForce := v.inForce.For(name)
	for _, s := range v.standing {
		if r, says := s.rules.Nearest(name); says && r.Key == inForce.Key && (r.Age == inForce.Age || r.Size == inForce.Size && !v.ageIsRemembered(name)) {
			relays = append(relays, s.relay)
		}
	}
	return relays
}

func (v *view) ageIsRemembered(name string) bool {
	inForce := v.inForce.For(name)
	return !slices.ContainsFunc(v.standing, func(s statement) bool {
		return s.rules.For(name).Age == inForce.Age && s.rules.For(name).Key == inForce.Key
	})
}

// Warnings returns what the relay's operator should mend.
func (t *Table) Warnings() []string { return t.view.Load().warnings() }

func (v *view) warnings() (warnings []string) {
	const ifRemembered = ". If none states it, reload without the type's table and then with it"
	var overruled, overruledKeys, short []string
	for name, stated := range v.standing[0].rules {
		switch inForce := v.inForce.For(name); {
		case limitsOf(inForce) == limitsOf(stated):
		case inForce.Key != "":
			overruledKeys = append(overruledKeys, describe(name, inForce))
		default:
			overruled = append(overruled, describe(name, inForce))
		}
	}
	if len(overruled) > 0 {
		warnings = append(warnings, "this relay's policy is overruled, since the organisation retains more: "+some(overruled)+
			"; `weir type retention` says whose policies to lower"+ifRemembered)
	}
	if len(overruledKeys) > 0 {
		warnings = append(warnings, "this relay's policy is overruled, since the organisation keeps the current values of "+some(overruledKeys)+
			"; `weir type retention` says whose policies to change"+ifRemembered)
	}
	if disputed := v.disputedKeys(); len(disputed) > 0 {
		warnings = append(warnings, "the relays' policies give different keys to "+some(disputed)+"; state one key in all of them, or in only one")
	}
	for _, r := range shortOf(v.logs, v.wanted) {
		short = append(short, describe(r.Type, r))
	}
	if len(short) > 0 && v.trouble != nil {
		warnings = append(warnings, fmt.Sprintf("this relay cannot make or enlarge the logs of %s, so durable readers get gaps; "+
			"make room, or set retention.max_size in its policy. The cause: %v", some(short), v.trouble))
	}
	for number, types := range paged(v.own) {
		if len(types) >= maxPerPage || len(v.pages[number]) > wire.MaxNotice-maxRuleText {
			return append(warnings, "the organisation has about as many rules of retention as its relays can share; retain types by their parents")
		}
	}
	return warnings
}

// disputedKeys returns the types to which two policies give different keys at present.
func (v *view) disputedKeys() []string {
	first, disputed := map[string]string{}, map[string]string{}
	for _, s := range v.standing {
		for name, r := range s.rules {
			first[name] = cmp.Or(first[name], r.Key)
			if r.Key != "" && r.Key != first[name] {
				disputed[name] = describe(name, v.inForce.For(name))
			}
		}
	}
	return slices.Collect(maps.Values(disputed))
}

// remembered returns the types that are retained, or else that have a key, although no policy says so at present.
func (v *view) remembered(keyed bool) (types []string) {
	for name, r := range v.inForce {
		if r.Age > 0 && keyed == (r.Key != "") && v.ageIsRemembered(name) {
			types = append(types, describe(name, r))
		}
	}
	return types
}

func (t *Table) logChanges(old, v *view) {
	log, first := t.setup.Log, old.wanted == nil
	for _, warning := range v.warnings() {
		if first || !slices.Contains(old.warnings(), warning) {
			log.Warn(warning)
		}
	}
	remind := func(keyed bool, message string) {
		if types := some(v.remembered(keyed)); types != "" && (first || types != some(old.remembered(keyed))) {
			log.Warn(message, "types", types)
		}
	}
	remind(false, `types stay retained although no relay's policy says so; to end that, give each retain = "0" and reload`)
	remind(true, `types keep their current values although no relay's policy says so; to end that, give each key = [] and reload`)
}

func describe(name string, r policies.Retention) string {
	kind, eventType := policies.CutLog(name)
	switch key := spelling.List(r.KeyPaths(), "and"); {
	case kind.IsMQTT():
		return policies.DescribeLog(name)
	case !kind.HasValues():
		return fmt.Sprintf("%s (%s, %s)", eventType, policies.Duration(r.Age), policies.Size(r.Size))
	case r.TTL() > 0:
		return fmt.Sprintf("%s (by %s, for %s)", eventType, key, policies.Duration(r.TTL()))
	default:
		return fmt.Sprintf("%s (by %s)", eventType, key)
	}
}

// some joins the first few texts, in order.
func some(texts []string) string {
	slices.Sort(texts)
	if len(texts) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(texts[:maxNamed], ", "), len(texts)-maxNamed)
	}
	return strings.Join(texts, ", ")
}
