package gossip

import (
	"maps"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// keptNotices are other relays' decisions as they signed them. They outlast a restart, so that
// a signer that has lost its store can be told them again.
type keptNotices struct {
	table  records.Table[admin.Announcement]
	loaded []*wire.Notice // until Run has applied them

	mu       sync.Mutex
	expiries map[string]time.Time // by the record's name
}

func (g *Gossip) loadKept(now time.Time) {
	k := &g.kept
	k.table, k.expiries = records.NewTable[admin.Announcement](g.setup.Records, "notice."), map[string]time.Time{}
	g.setup.Records.LoadOrSkip("another relay's notice is damaged, and is left out", k.table.Reader(func(name string, text *admin.Announcement) (bool, error) {
		n, err := wire.ParseNotice(text.Credential, text.Packet)
		if err != nil {
			return false, err
		}
		k.expiries[name] = n.Expiry
		if by, _ := g.Notices.Authenticate(n); by != nil && InForce(now, n, maxLife) && g.setup.Lists.Refuse(by) == nil {
			g.Notices.Announce(&Notice{Notice: n, Root: by.Root(), admin: by.Has(identity.RoleAdmin)})
			k.loaded = append(k.loaded, n)
		}
		return false, nil
	}))
}

// applyKept takes in what was loaded, since a neighbour's copy will be no news.
func (g *Gossip) applyKept(now time.Time) {
	for _, n := range g.kept.loaded {
		if by := g.Notices.Signer(&n.Header, n.Chain); by != nil {
			_, _ = g.apply(now, n, by) // it has passed before
		}
	}
	g.kept.loaded = nil
}

// store keeps a notice that is about to be taken, if it is of revocations, trusted roots or opinions.
// Of another organisation it stores only the issuer's, so that the disk does not pay for each of its relays.
func (g *Gossip) store(n *wire.Notice, by *identity.Credential) {
	trust := g.setup.Authority.Trust()
	_, foreign := by.Voucher()
	decides := n.Kind == pla.KindRevocation || n.Kind == pla.KindTrust && n.Stream == bundleSubject || n.Kind == pla.KindListing && isOpinionPage(n.Stream)
	own := by.ID() == trust.Self.ID() || trust.Voucher() != nil && by.ID() == trust.Voucher().Credential.ID()
	if !decides || own || foreign && !authority.MayVouch(by) || !outranks(&Notice{Notice: n}, g.Notices.Get(n.Key())) {
		return
	}
	k, name := &g.kept, by.ID().String()+"."+sentName(n.Kind, n.Stream)
	g.setup.Records.LogFailure(k.table.Put(name, admin.Announcement{Credential: n.Chain, Packet: n.Packet}))
	k.mu.Lock()
	defer k.mu.Unlock()
	k.expiries[name] = n.Expiry
}

func (g *Gossip) pruneKept(now time.Time) {
	k := &g.kept
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.expiries, func(name string, expiry time.Time) bool {
		return !now.Before(expiry) && g.setup.Records.Refusal(k.table.Delete(name)) == nil
	})
}
