package typeregistry

import (
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/internal/wire"
)

// unit is how many bytes of a record count as one type.
const unit = 8 << 10

const (
	// Every relay verifies and stores each change, so an owner's are paced. The burst is
	// as many as it may own.
	changesPerSecond = 1
	spareChanges     = 100
	rememberedOwners = 4096
)

// keptRoom is how many more records than each quota may be kept for good. A retired one counts only
// towards that, so it leaves its place in the quota free. It has paid since it was created.
var keptRoom = map[string]int{"per_identity": 4_000, "per_sponsor": 20_000, "per_relay": 80_000, "max": 100_000}

// keptGroup marks the accounts of the records that are kept for good.
const keptGroup = "kept/"

// Charges names the root beside an id, since another organisation can put any key in its chains.
// Each quota is a key of the policy's catalog table.
func (k kind) Charges(e *Entry) (charges []quota.Charge) {
	limits, owner, weight := k.setup.Policy.Load().Catalog, e.Owner.By, 1+e.Record().Size()/unit
	charge := func(limit int, account quota.Account) {
		if !e.Kept || !e.Retired {
			charges = append(charges, quota.Charge{Account: account, Amount: weight, Limit: limit})
		}
		if e.Kept {
			account.Group = keptGroup + account.Group
			charges = append(charges, quota.Charge{Account: account, Amount: weight, Limit: limit + keptRoom[account.Quota]})
		}
	}
	root, sponsors := owner.Root(), owner.Sponsors()
	if !owner.Has(identity.RoleAdmin) {
		charge(limits.PerIdentity, quota.Account{Quota: "per_identity", Root: root, ID: owner.ID()})
	}
	if invite := owner.Claims().Invite; invite != "" && len(sponsors) > 0 {
		charge(limits.PerSponsor, quota.Account{Quota: "per_sponsor", Root: root, ID: sponsors[0].ID, Group: invite})
	}
	for _, delegate := range sponsors[:max(len(sponsors)-1, 0)] {
		charge(limits.PerSponsor, quota.Account{Quota: "per_sponsor", Root: root, ID: delegate.ID})
	}
	if _, foreign := owner.Voucher(); foreign {
		charge(limits.PerSponsor, quota.Account{Quota: "per_sponsor", Root: root})
	}
	charge(limits.PerRelay, quota.Account{Quota: "per_relay", ID: e.Relay.By.ID()})
	charge(limits.Max, quota.Account{Quota: "max"})
	return charges
}

func errNoRoom(name string, over *quota.Charge) *wire.Refusal {
	if strings.HasPrefix(over.Group, keptGroup) {
		return wire.Refuse(wire.TooLarge, "there is no room for %s among the %d names that are kept for good, since they have had no end; "+
			"give it an --end, create a retired name again, or ask the operator to raise catalog.%s", name, over.Limit, over.Quota)
	}
	return wire.Refuse(wire.TooLarge, "there is no room for %s within catalog.%s, which is %d here; "+
		"retire a type that has no end, wait for others to end, or ask the operator to raise it", name, over.Quota, over.Limit)
}

// checkRate counts refused changes too, since all others wait while one is judged.
func (reg *Registry) checkRate(v *viewer) *wire.Refusal {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	pace, known := reg.rates.Get(v.ID())
	if !known {
		pace = rate.NewLimiter(changesPerSecond, reg.setup.Policy.Load().Catalog.PerIdentity+spareChanges)
		reg.rates.Add(v.ID(), pace)
	}
	if !v.admin && !pace.AllowN(v.now, 1) {
		return wire.Defer(wire.Rate, time.Second/changesPerSecond, "this identity changes types too often; try again shortly")
	}
	return nil
}
