package ladder

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/policies"
)

// Penalties are those of one identity: at most one for flooding, and one for each type. They are immutable.
type Penalties []*Penalty

// On returns the hardest penalty that is in force on a type, and how it acts.
// If there is none, the mode is [policies.Off].
func (all Penalties) On(now time.Time, policy *policies.Policy, eventType string) (hardest *Penalty, _ policies.Mode) {
	var observed *Penalty
	for _, p := range all {
		if !p.Active(now) || !p.Binds(eventType) {
			continue
		}
		switch p.Mode(policy) {
		case policies.Enforce:
			hardest = harder(hardest, p)
		case policies.Observe:
			observed = harder(observed, p)
		}
	}
	switch {
	case hardest != nil:
		return hardest, policies.Enforce
	case observed != nil:
		return observed, policies.Observe
	default:
		return nil, policies.Off
	}
}

// harder chooses between two penalties that bind one type. On the same step it is the one that
// binds more types, since a throttle of its own would give the type events on top of theirs.
func harder(p, q *Penalty) *Penalty {
	switch {
	case p == nil:
		return q
	case height(p.Step) > height(q.Step):
		return p
	case height(p.Step) < height(q.Step), !p.wide() && q.Binds(p.Type):
		return q
	default:
		return p
	}
}

// Like returns the penalty that a verdict would replace, or nil.
func (all Penalties) Like(v *admin.Verdict) *Penalty {
	for _, p := range all {
		if Alike(&p.Verdict, v) {
			return p
		}
	}
	return nil
}

// Alike reports whether two verdicts are both for flooding, or both for spam of one type.
func Alike(a, b *admin.Verdict) bool {
	return a.Rule == b.Rule && (a.Rule == admin.RuleFlood || a.Type == b.Type)
}

// with returns a copy that has a new penalty.
func (all Penalties) with(p *Penalty) Penalties {
	gone := all.Like(&p.Verdict)
	if gone == nil && len(all) >= maxTypes {
		gone = slices.MinFunc(all, func(a, b *Penalty) int {
			return cmp.Or(cmp.Compare(oneIf(a.wide()), oneIf(b.wide())), a.Until.Compare(b.Until))
		})
	}
	return append(slices.DeleteFunc(slices.Clone(all), func(q *Penalty) bool { return q == gone }), p)
}

// Sort puts the verdicts that are in force first, from the highest step, and then the rest, from the latest end.
func Sort(now time.Time, verdicts []admin.Verdict) {
	force := func(v *admin.Verdict) int { return height(v.Step) * oneIf(!v.Observed && now.Before(v.Until)) }
	slices.SortStableFunc(verdicts, func(a, b admin.Verdict) int {
		return cmp.Or(cmp.Compare(force(&b), force(&a)), b.Until.Compare(a.Until))
	})
}

func height(s admin.Step) int {
	return 1 + slices.Index([]admin.Step{admin.Throttled, admin.Quarantined, admin.Listed}, s)
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

// proven reports whether a verdict rests on evidence or on an admin's word.
func proven(v *admin.Verdict) bool { return v.Confirmed || v.Rule == admin.RuleFlood && !v.Observed }
