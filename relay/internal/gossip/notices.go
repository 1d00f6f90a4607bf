package gossip

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	maxLife = 100 * day
	// These bound one signer, in each kind but link state. One root may have rootShares times as much.
	maxNotices    = 4096
	maxNoticeText = 16 << 20
	noticeRate    = 50
	rootShares    = 8
	// Outranked notices are merged at this rate, since any neighbour can replay them.
	outrankedRate, outrankedBurst = 1, 100
)

var errNotices = wire.Refuse(wire.TooLarge, "one signer or organisation has more revocations and listings, or changes them faster, than this relay takes")

// A Checker is what a relay trusts and believes. [Gossip] is that of a live relay.
type Checker interface {
	// Verify returns the credential in a chain, or nil if its root is not trusted. It is quick.
	Verify(chain string) *identity.Credential
	// Apply takes in an authentic revocation, trust notice, listing or count, and may write to the store.
	// It reports whether to keep and spread the notice, or why to blame the neighbour that sent it.
	Apply(now time.Time, n *wire.Notice, by *identity.Credential) (keep bool, reject *wire.Refusal)
}

// Notices are those that every relay holds: link state, revocations, trusted roots, listings and counts of releases.
// They use no clock, goroutine or I/O of their own, and are safe for concurrent use.
type Notices struct {
	Checker
	*Table[wire.NoticeKey, *Notice]
	outranked *rate.Limiter

	mu           sync.Mutex              // is held to change the table
	deferred     map[identity.ID]*Notice // newer link state that came too soon
	linksChanged bool
}

// A Notice is one that a relay keeps.
type Notice struct {
	*wire.Notice
	// Root is the signer's, and pays for the notice. It is zero for link state that no trusted
	// relay has signed, and for the other notices that this relay announces.
	Root  identity.ID
	Name  string         // of the signer of a link state, if Root is set
	State topology.State // of a link state
	// These say whether the signer is an admin, and that of a link state a stranger.
	admin, stranger bool
}

// NewNotices returns empty Notices.
func NewNotices(checker Checker) *Notices {
	return &Notices{Checker: checker, Table: NewTable(noticeKind{}), outranked: rate.NewLimiter(outrankedRate, outrankedBurst), deferred: map[identity.ID]*Notice{}}
}

// Announce keeps and spreads one of the relay's own notices, or one from its store, whatever the quotas.
func (g *Notices) Announce(n *Notice) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if held := g.heldFor(n); outranks(n, held) {
		g.Put(n)
		g.Spread(n, identity.ID{})
		g.noteLinks(held, n)
	}
}

// Receive takes a notice from a neighbour. It returns why the notice is dropped, if the neighbour
// should be told, or why to blame the neighbour.
func (g *Notices) Receive(now time.Time, signed *wire.Notice, from identity.ID) (ignore, reject *wire.Refusal) {
	n := &Notice{Notice: signed}
	if n.Kind == pla.KindLinkState {
		return g.receiveLinkState(now, n, from)
	}
	if !InForce(now, signed, maxLife) || !g.mayBeNews(now, n) {
		return nil, nil
	}
	by, reject := g.Authenticate(signed)
	if by == nil || by.ValidAt(n.Time) != nil {
		return nil, reject
	}
	n.Root, n.admin = by.Root(), by.Has(identity.RoleAdmin)
	g.mu.Lock()
	over := g.Overdraft(now, n)
	g.mu.Unlock()
	if over != nil {
		return errNotices, nil
	}
	keep, reject := g.Apply(now, signed, by)
	g.mu.Lock()
	defer g.mu.Unlock()
	if keep && g.Offer(now, n, from) != nil {
		return errNotices, nil
	}
	return nil, reject
}

// mayBeNews is true also of some notices that are not the newest. Revocations merge by union, and
// this relay may have forgotten what it has said.
func (g *Notices) mayBeNews(now time.Time, n *Notice) bool {
	held := g.heldFor(n)
	if outranks(n, held) {
		return true
	}
	differs := !bytes.Equal(held.Body, n.Body)
	if own := held.Root == (identity.ID{}); own && (n.Kind == pla.KindTrust || n.Kind == pla.KindListing) {
		differs = differs || n.First == held.First && !bytes.Equal(held.Packet, n.Packet)
	} else if n.Kind != pla.KindRevocation {
		return false
	}
	return differs && g.outranked.AllowN(now, 1)
}

func (g *Notices) heldFor(n *Notice) *Notice { return g.Get(noticeKind{}.Key(n)) }

func outranks(n, held *Notice) bool { return held == nil || n.First > held.First }

// Authenticate returns the credential that signed a notice, or nil if it is not trusted here.
func (g *Notices) Authenticate(n *wire.Notice) (_ *identity.Credential, reject *wire.Refusal) {
	if err := n.Verify(); err != nil {
		return nil, wire.Refuse(wire.BadSignature, "it forwarded a forged notice: %v", err)
	}
	return g.Signer(&n.Header, n.Chain), nil
}

// Signer returns the credential in chain, if that is trusted and is the one that h names.
func (g *Notices) Signer(h *pla.Header, chain string) *identity.Credential {
	if cred := g.Verify(chain); cred != nil && cred.Hash() == h.Credential && [32]byte(cred.Key()) == h.Signer {
		return cred
	}
	return nil
}

// InForce reports whether a notice holds now, and claims to for no longer than life.
func InForce(now time.Time, n *wire.Notice, life time.Duration) bool {
	return now.Before(n.Expiry) && n.Expiry.Sub(n.Time) <= life && n.Time.Before(now.Add(pla.TransitTolerance))
}

type noticeKind struct{}

func (noticeKind) Key(n *Notice) wire.NoticeKey {
	if n.Kind == pla.KindLinkState { // a relay has one, whatever its subject
		return wire.NoticeKey{Kind: n.Kind, Signer: n.Signer}
	}
	return n.Key()
}

func (noticeKind) Merge(_ time.Time, held, heard *Notice) *Notice {
	if outranks(heard, held) {
		return heard
	}
	return held
}

func (noticeKind) Charges(n *Notice) (charges []quota.Charge) {
	if n.Kind == pla.KindLinkState {
		return linkStateCharges(n)
	}
	if n.Root == (identity.ID{}) {
		return nil
	}
	// Kinds and powers are kept apart, so that relays cannot crowd out the notice that revokes them.
	group := fmt.Sprint(n.Kind, n.admin)
	charge := func(root, signer identity.ID, shares int) {
		count := quota.Account{Quota: "notices", Root: root, ID: signer, Group: group}
		size := quota.Account{Quota: "bytes", Root: root, ID: signer, Group: group}
		charges = append(charges,
			quota.Charge{Account: count, Amount: 1, Limit: shares * maxNotices, Rate: rate.Limit(shares * noticeRate), Burst: shares * maxNotices},
			quota.Charge{Account: size, Amount: len(n.Packet) + len(n.Chain), Limit: shares * maxNoticeText},
		)
	}
	charge(identity.ID{}, n.SignerID(), 1)
	charge(n.Root, identity.ID{}, rootShares)
	return charges
}

func (noticeKind) Expiry(n *Notice) time.Time { return n.Expiry }

// sendOrder puts first what the other kinds are judged by.
var sendOrder = []pla.Kind{pla.KindTrust, pla.KindRevocation, pla.KindRetention, pla.KindListing, pla.KindLinkState, pla.KindReleaseCount}

func (noticeKind) Compare(a, b *Notice) int {
	return cmp.Or(slices.Index(sendOrder, a.Kind)-slices.Index(sendOrder, b.Kind), a.Time.Compare(b.Time), bytes.Compare(a.Signer[:], b.Signer[:]))
}
