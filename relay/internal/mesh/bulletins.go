package mesh

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	maxBulletinLife = 100 * 24 * time.Hour
	// These bound one signer, in each kind. One root may have rootShares times as much.
	maxBulletins    = 4096
	maxBulletinText = 16 << 20
	bulletinRate    = 50
	rootShares      = 8
)

var errBulletins = wire.Refuse(wire.TooLarge, "one signer or organisation has more revocations and listings, or changes them faster, than this relay takes")

// bulletins are the revocations, trusted roots and listings that are passed to every relay.
type bulletins struct {
	kept   map[wire.NoticeKey]bulletin
	shares map[shareKey]*share
}

// A shareKey is a signer's or a root's. Kinds and powers are kept apart, so that relays
// cannot crowd out the notice that revokes them.
type shareKey struct {
	id     identity.ID
	kind   pla.Kind
	admins bool
}

type bulletin struct {
	*wire.Notice
	payers []*share
}

type share struct {
	count, size int
	times       int // how many signers' worth it may hold
	pace        *rate.Limiter
}

func newBulletins() bulletins {
	return bulletins{kept: map[wire.NoticeKey]bulletin{}, shares: map[shareKey]*share{}}
}

// Announce floods one of the relay's own revocations, trusted roots or listings.
func (n *Node) Announce(b *wire.Notice) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.bulletins.isNew(b) {
		n.bulletins.keep(bulletin{Notice: b})
		n.flood(b, nil)
	}
}

func (l *Link) receiveBulletin(now time.Time, b *wire.Notice) (reject *wire.Refusal) {
	n := l.node
	if !inForce(now, b, maxBulletinLife) || !locked(n, func() bool { return n.bulletins.isNew(b) }) {
		return nil
	}
	by, reject := l.authenticate(b)
	if by == nil || by.ValidAt(b.Time) != nil || n.setup.Lists.Refuse(by) != nil {
		return reject
	}
	if !locked(n, func() bool { return n.bulletins.admit(now, b, by) }) {
		l.Ignore(errBulletins, "", 0)
		return nil
	}
	pass, reject := n.setup.Hear(now, b, by)
	if reject != nil {
		return l.Reject(reject)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if pass && n.bulletins.isNew(b) {
		payers := n.bulletins.payers(b, by)
		for _, s := range payers {
			s.pace.ReserveN(now, 1)
		}
		n.bulletins.keep(bulletin{b, payers})
		n.flood(b, l)
	}
	return nil
}

func (t *bulletins) isNew(b *wire.Notice) bool {
	old, ok := t.kept[b.Key()]
	return !ok || b.First > old.First
}

func (t *bulletins) payers(b *wire.Notice, by *identity.Credential) []*share {
	obtain := func(id identity.ID, times int) *share {
		key := shareKey{id, b.Kind, by.Has(identity.RoleAdmin)}
		if t.shares[key] == nil {
			t.shares[key] = &share{times: times, pace: rate.NewLimiter(rate.Limit(times*bulletinRate), times*maxBulletins)}
		}
		return t.shares[key]
	}
	return []*share{obtain(by.ID(), 1), obtain(by.Root(), rootShares)}
}

func (t *bulletins) admit(now time.Time, b *wire.Notice, by *identity.Credential) bool {
	count, size := 1, sizeOf(b)
	if old, ok := t.kept[b.Key()]; ok {
		count, size = 0, size-sizeOf(old.Notice)
	}
	return !slices.ContainsFunc(t.payers(b, by), func(s *share) bool {
		return s.count+count > s.times*maxBulletins || s.size+size > s.times*maxBulletinText || s.pace.TokensAt(now) < 1
	})
}

func sizeOf(b *wire.Notice) int { return len(b.Packet) + len(b.Chain) }

func (t *bulletins) keep(b bulletin) {
	t.kept[b.Key()].charge(-1)
	b.charge(1)
	t.kept[b.Key()] = b
}

func (b bulletin) charge(sign int) {
	for _, s := range b.payers {
		s.count, s.size = s.count+sign, s.size+sign*sizeOf(b.Notice)
	}
}

func (t *bulletins) expire(now time.Time) {
	for key, b := range t.kept {
		if !now.Before(b.Expiry) {
			b.charge(-1)
			delete(t.kept, key)
		}
	}
	maps.DeleteFunc(t.shares, func(_ shareKey, s *share) bool {
		return s.count == 0 && s.pace.TokensAt(now) >= float64(s.pace.Burst())
	})
}

// inOrder puts first what the rest is judged by.
func (t *bulletins) inOrder() (all []*wire.Notice) {
	for _, b := range t.kept {
		all = append(all, b.Notice)
	}
	kinds := []pla.Kind{pla.KindTrust, pla.KindRevocation, pla.KindListing}
	slices.SortFunc(all, func(a, b *wire.Notice) int {
		return cmp.Or(slices.Index(kinds, a.Kind)-slices.Index(kinds, b.Kind), a.Time.Compare(b.Time))
	})
	return all
}
