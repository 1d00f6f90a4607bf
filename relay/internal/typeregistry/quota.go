package typeregistry

import (
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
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

// A limit is a key of the policy's catalog table.
type limit string

const (
	inAll       limit = "max"
	perRelay    limit = "per_relay"
	perSponsor  limit = "per_sponsor"
	perIdentity limit = "per_identity"
)

func (l limit) in(p policies.Catalog) int {
	switch l {
	case perRelay:
		return p.PerRelay
	case perSponsor:
		return p.PerSponsor
	case perIdentity:
		return p.PerIdentity
	default:
		return p.Max
	}
}

// A payer is someone whose share of the catalog a record takes. The root is part of it, since
// another organisation can put any key in its chains.
type payer struct {
	limit    limit
	root, id identity.ID
	invite   string
}

// accounts has what each payer holds.
type accounts map[payer]int

func payersOf(t *typerecord.Type) (payers []payer) {
	owner := t.Owner.By
	root, sponsors := owner.Root(), owner.Sponsors()
	if !owner.Has(identity.RoleAdmin) {
		payers = append(payers, payer{limit: perIdentity, root: root, id: owner.ID()})
	}
	if invite := owner.Claims().Invite; invite != "" && len(sponsors) > 0 {
		payers = append(payers, payer{perSponsor, root, sponsors[0].ID, invite})
	}
	for _, delegate := range sponsors[:max(len(sponsors)-1, 0)] {
		payers = append(payers, payer{limit: perSponsor, root: root, id: delegate.ID})
	}
	if _, foreign := owner.Voucher(); foreign {
		payers = append(payers, payer{limit: perSponsor, root: root})
	}
	return append(payers, payer{limit: perRelay, id: t.Relay.By.ID()}, payer{limit: inAll})
}

func weightOf(t *typerecord.Type) int { return 1 + t.Record().Size()/unit }

func (a accounts) charge(t *typerecord.Type, sign int) {
	for _, p := range payersOf(t) {
		if a[p] += sign * weightOf(t); a[p] == 0 {
			delete(a, p)
		}
	}
}

// checkRoom refuses t if it takes a payer past a limit. It replaces old, which may be nil.
func (a accounts) checkRoom(limits policies.Catalog, t *typerecord.Type, old *entry) *wire.Refusal {
	var refunded []payer
	if old != nil {
		refunded = payersOf(old.Type)
	}
	for _, p := range payersOf(t) {
		more := weightOf(t)
		if slices.Contains(refunded, p) {
			more -= weightOf(old.Type)
		}
		if most := p.limit.in(limits); more > 0 && a[p]+more > most {
			return wire.Refuse(wire.TooLarge, "there is no room for %s within catalog.%s, which is %d here; "+
				"wait for other types to end, or ask the operator to raise it", t.Name, p.limit, most)
		}
	}
	return nil
}

// checkShare holds an owner to the bounds.
func (reg *Registry) checkShare(t *typerecord.Type) *wire.Refusal {
	reg.mu.RLock()
	defer reg.mu.RUnlock()
	return reg.accounts.checkRoom(reg.setup.Policy.Load().Catalog, t, reg.index.get(t.Name))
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
