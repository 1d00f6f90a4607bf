package admission

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// CheckStored judges a verified packet from a log by the checks that this relay would now make of
// it in transit, but as of its signed time. It returns the reason to withhold each of b.Admitted,
// which is "" for one that passes, or nil if all do.
func (g *Gate) CheckStored(b *Burst) (reasons []wire.Reason) {
	if r := g.setup.Lists.RefuseSigned(b.Publisher, b.Time); r != nil {
		return slices.Repeat([]wire.Reason{r.Reason}, len(b.Admitted))
	}
	rules, by := g.Policy().For(b.Type), b.Publisher.Signer()
	scope, granted := b.Publisher.PublishScope(b.Type)
	if granted && b.Kind == pla.KindDeletion {
		return nil
	}
	checker := g.checkerOf(rules.Schema)
	for i, e := range b.Admitted {
		var reason wire.Reason
		switch {
		case !granted || !scope.Allows(e, by):
			reason = wire.NotGranted
		case checker != nil && rules.SchemaMode == policies.Enforce && checker.Check(e) != nil:
			reason = wire.Schema
		default:
			continue
		}
		if reasons == nil {
			reasons = make([]wire.Reason, len(b.Admitted))
		}
		reasons[i] = reason
	}
	return reasons
}

// Bans reports whether [Gate.CheckStored] would withhold all that a publisher has signed, for a listing.
func (g *Gate) Bans(publisher *identity.Credential) bool {
	r := g.setup.Lists.RefuseSigned(publisher, time.Time{})
	return r != nil && r.Reason == wire.Listed
}
