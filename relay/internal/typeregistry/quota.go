package typeregistry

import (
	"strings"
	"sync"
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
	// Each such time that a schema takes to judge counts as one more change.
	changeTime = 25 * time.Millisecond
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
	root, sponsors := owner.FirstRoot(), owner.Sponsors()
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

// A pace is one owner's allowance of changes.
type pace struct {
	*rate.Limiter
	turn sync.Mutex // so that a change is paid for before the next starts
}

// begin waits for the owner's other changes. It counts refused ones too, and done charges for the time taken.
func (p *pace) begin() (done func(), _ *wire.Refusal) {
	p.turn.Lock()
	start := time.Now()
	if !p.AllowN(start, 1) {
		wait := time.Duration((1 - p.TokensAt(start)) * float64(time.Second) / changesPerSecond)
		p.turn.Unlock()
		return nil, wire.Defer(wire.Rate, wait, "this identity changes types too often; try again shortly")
	}
	return func() {
		p.ReserveN(time.Now(), min(int(time.Since(start)/changeTime), p.Burst()))
		p.turn.Unlock()
	}, nil
}

func (reg *Registry) paceOf(owner identity.ID) *pace {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	p, known := reg.rates.Get(owner)
	if !known {
		p = &pace{Limiter: rate.NewLimiter(changesPerSecond, reg.setup.Policy.Load().Catalog.PerIdentity+spareChanges)}
		reg.rates.Add(owner, p)
	}
	return p
}
