package gossip

import (
	"bytes"
	"strconv"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	// LinkStateLife is the longest that a link state may last.
	LinkStateLife = 15 * time.Minute
	// A relay's link state is taken at this rate, after the first and 20 changes. The latest of the rest is deferred.
	linkStateRate, linkStateBurst = 1, 1 + 20

	maxRelays = 1024 // under one root, and as many again that our operator has named, which no stranger can crowd out
	// maxUntrusted bounds the relays under roots that are not trusted here. They are in the
	// graph all the same, since their neighbours' trees must agree with ours.
	maxUntrusted = 256
)

var errRelays = wire.Refuse(wire.TooLarge, "this relay knows as many relays of one organisation, or of untrusted ones, as it can; split the mesh")

func linkStateCharges(n *Notice) []quota.Charge {
	limit := maxRelays
	if n.Root == (identity.ID{}) {
		limit = maxUntrusted
	}
	return []quota.Charge{
		{Account: quota.Account{Quota: "relays", Root: n.Root, Group: strconv.FormatBool(n.stranger)}, Amount: 1, Limit: limit},
		{Account: quota.Account{Quota: "link states", ID: n.SignerID()}, Rate: linkStateRate, Burst: linkStateBurst},
	}
}

// LinksChanged reports whether the link states say anything new since it was last called.
// It waits for a change that is under way, which another link may have seen already.
func (g *Notices) LinksChanged() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	changed := g.linksChanged
	g.linksChanged = false
	return changed
}

// noteLinks takes a notice and the one that it has replaced, if any. It needs g.mu.
func (g *Notices) noteLinks(old, n *Notice) {
	if n.Kind == pla.KindLinkState && (old == nil || !bytes.Equal(old.Body, n.Body) || old.Root != n.Root || old.Name != n.Name) {
		g.linksChanged = true
	}
}

func (g *Notices) receiveLinkState(now time.Time, n *Notice, from identity.ID) (ignore, reject *wire.Refusal) {
	if !InForce(now, n.Notice, LinkStateLife) || !outranks(n, g.heldFor(n)) {
		return nil, nil
	}
	by, reject := g.Authenticate(n.Notice)
	if reject != nil {
		return nil, reject
	}
	var err error
	if n.State, err = topology.ParseState(n.Body); err != nil {
		return nil, wire.Refuse(wire.Malformed, "it sent link state that cannot be read")
	}
	if by != nil && by.Has(identity.RoleRelay) {
		n.Root, n.Name, n.stranger = by.Root(), by.Name(), by.Stranger()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !outranks(n, g.deferred[n.SignerID()]) {
		return nil, nil
	}
	return g.offerLinkState(now, n, from), nil
}

// offerLinkState needs g.mu.
func (g *Notices) offerLinkState(now time.Time, n *Notice, from identity.ID) (ignore *wire.Refusal) {
	old := g.heldFor(n)
	switch over := g.Offer(now, n, from); {
	case over == nil:
		g.noteLinks(old, g.heldFor(n))
	case over.Rate > 0:
		g.deferred[n.SignerID()] = n
	default:
		return errRelays
	}
	return nil
}

// Maintain takes in deferred link state, and drops the notices that have expired. Call it every second.
func (g *Notices) Maintain(now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	deferred := g.deferred
	g.deferred = map[identity.ID]*Notice{}
	for _, n := range deferred {
		_ = g.offerLinkState(now, n, identity.ID{}) // its sender is no longer known
	}
	expired, _ := g.Expire(now)
	for _, n := range expired {
		g.noteLinks(nil, n)
	}
}
