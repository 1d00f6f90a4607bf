package retention

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/policies"
)

// maxNamed bounds the types in one warning.
const maxNamed = 10

// List describes the rules in force, in the order of their types.
func (t *Table) List() (list []admin.Retained) {
	v := t.view.Load()
	for _, name := range slices.Sorted(maps.Keys(v.inForce)) {
		r, here := v.inForce[name], v.logs[name]
		list = append(list, admin.Retained{
			Type: name, Age: admin.Seconds(r.Age.Seconds()), Size: r.Size, StatedBy: v.statedBy(name),
			AgeHere: admin.Seconds(here.Age.Seconds()), SizeHere: here.Size,
		})
	}
	return list
}

// statedBy returns the names of the relays whose policies have a type's age or size in force.
func (v *view) statedBy(name string) (relays []string) {
	inForce := v.inForce.For(name)
	for _, s := range v.standing {
		if r, says := s.rules.Nearest(name); says && (r.Age == inForce.Age || r.Size == inForce.Size && !v.ageIsRemembered(name)) {
			relays = append(relays, s.relay)
		}
	}
	return relays
}

func (v *view) ageIsRemembered(name string) bool {
	return !slices.ContainsFunc(v.standing, func(s statement) bool { return s.rules.For(name).Age == v.inForce.For(name).Age })
}

// Warnings returns what the relay's operator should mend.
func (t *Table) Warnings() []string { return t.view.Load().warnings() }

func (v *view) warnings() (warnings []string) {
	var overruled, short []string
	for name, stated := range v.standing[0].rules {
		if inForce := v.inForce.For(name); limitsOf(inForce) != limitsOf(stated) {
			overruled = append(overruled, describe(name, inForce))
		}
	}
	if len(overruled) > 0 {
		warnings = append(warnings, "this relay's policy is overruled, since the organisation retains more: "+some(overruled)+
			"; `weir type retention` says whose policies to lower. If none states it, reload without the type's table and then with it")
	}
	for _, r := range shortOf(v.logs, v.wanted) {
		short = append(short, describe(r.Type, r))
	}
	if len(short) > 0 && v.trouble != nil {
		warnings = append(warnings, fmt.Sprintf("this relay cannot make or enlarge the logs of %s, so durable readers get gaps; "+
			"make room, or set retention.max_size in its policy. The cause: %v", some(short), v.trouble))
	}
	for _, types := range paged(v.own) {
		if len(types) >= maxPerPage {
			return append(warnings, "the organisation has about as many rules of retention as its relays can share; retain types by their parents")
		}
	}
	return warnings
}

// remembered returns the types that are retained although no policy says so at present.
func (v *view) remembered() (types []string) {
	for name, r := range v.inForce {
		if r.Age > 0 && v.ageIsRemembered(name) {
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
	if types := some(v.remembered()); types != "" && (first || types != some(old.remembered())) {
		log.Warn(`types stay retained although no relay's policy says so; to end that, give each retain = "0" and reload`, "types", types)
	}
}

func describe(name string, r policies.Retention) string {
	return fmt.Sprintf("%s (%s, %s)", name, policies.Duration(r.Age), policies.Size(r.Size))
}

// some joins the first few texts, in order.
func some(texts []string) string {
	slices.Sort(texts)
	if len(texts) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(texts[:maxNamed], ", "), len(texts)-maxNamed)
	}
	return strings.Join(texts, ", ")
}
