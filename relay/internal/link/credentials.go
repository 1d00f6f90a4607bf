package link

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

var (
	ping = wire.AppendFrame(nil, wire.KindPing)

	errGrantsChanged = wire.Defer(wire.Unavailable, 0, "a key, a grant or the trust between the two relays has changed; they will link again")
)

// credentials are those of the two ends of a link, which outlives their renewals.
type credentials struct {
	terms string // what they let it carry

	mu       sync.Mutex
	peer     *identity.Credential
	sent     *identity.Credential // our own, as the neighbour has it
	verified *authority.Trust     // under which peer was
}

func (c *credentials) current() *identity.Credential {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.peer
}

func termsOf(self, peer *identity.Credential) string {
	terms := fmt.Sprint(self.ID(), peer.ID(), peer.Has(identity.RoleRelay))
	for _, name := range mesh.SharedTypes(self, peer) {
		grant, _ := admission.SharedGrantOf(self, peer, name)
		terms += fmt.Sprintf(" %s %q", name, grant)
	}
	return terms
}

func (l *link) recheck() { async.Wake(l.recheckDue) }

// watch pings, and ends the link once the neighbour may no longer have it.
func (l *link) watch() {
	beat := time.NewTicker(l.keepalive / pings)
	defer beat.Stop()
	for {
		l.applyPolicy()
		l.awaitNewTerms()
		trust := l.manager.setup.Authority.Refresh(time.Now())
		if r := cmp.Or(l.checkCredential(trust), l.checkListing(lists.WithoutWaiting(context.Background()), false)); r != nil {
			l.End(r)
			return
		}
		l.attached.Load().Renew(l.creds.current())
		select {
		case <-l.Done():
			return
		case <-l.recheckDue:
		case <-beat.C:
			l.Out.Control(ping)
		}
	}
}

// awaitNewTerms has a neighbour's outdated credential renewed, so that the link can stay. A
// neighbour sees to its other renewals itself.
func (l *link) awaitNewTerms() {
	issuer, cred := l.manager.setup.Issuance, l.creds.current()
	if v, _ := issuer.Authenticate(time.Now(), cred); v.Ask && v.Outdated {
		ctx, cancel := context.WithTimeout(context.Background(), l.keepalive/pings)
		defer cancel()
		_, _ = issuer.Admit(ctx, cred) // the check that follows finds the outcome
	}
}

func (l *link) applyPolicy() {
	size := int64(l.manager.setup.Policy.Load().Mesh.Queue)
	l.quota.Set(size, 4*size) // a queue may take only half of what is free of the total
}

// checkCredential also renews the neighbour's if that is due and ours to renew, and
// tells it of our own renewals.
func (l *link) checkCredential(trust *authority.Trust) *wire.Refusal {
	c, now := &l.creds, time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.verified != nil && !slices.Equal(c.verified.Statements, trust.Statements) {
		cred, err := trust.Roots.Verify(c.peer.String())
		if err != nil {
			return wire.Refuse(wire.Untrusted, "%v", err)
		}
		c.peer = cred
	}
	c.verified = trust
	known, r := l.manager.setup.Issuance.Authenticate(now, c.peer)
	switch {
	case r != nil:
		return r
	case l.attached.Load() == nil: // any renewal is sent once the link is up
		return nil
	}
	// Ours goes first, since the neighbour's may be under a root that it has yet to hear of.
	if c.sent.Hash() != trust.Self.Hash() && c.sent.ID() == trust.Self.ID() {
		c.sent = trust.Self
		l.Out.Control(wire.AppendMessage(nil, wire.KindHello, trust.Hello(now)))
	}
	if known.Credential != c.peer {
		c.peer = known.Credential
		l.Out.Control(wire.AppendFrame(nil, wire.KindRenewed, []byte(c.peer.String())))
	}
	if termsOf(trust.Self, c.peer) != c.terms {
		return errGrantsChanged
	}
	return checkGrantCost(c.peer)
}

// maxGrantCost bounds the [identity.Scope.Cost] of a neighbour's grants for one type. Each event for
// the neighbour is matched against them while its publisher waits, and none may go unmatched.
const maxGrantCost = 1024

// checkGrantCost tries each type that a grant names, since any other has the grants of one of those.
func checkGrantCost(peer *identity.Credential) *wire.Refusal {
	types := peer.Types()
	for _, step := range peer.Steps() {
		for _, grant := range slices.Concat(step.Publish, step.Subscribe) {
			types = append(types, grant.Type)
		}
	}
	for _, name := range types {
		if grant, _ := admission.SharedGrantOf(peer, peer, name); grant[0].Cost() > maxGrantCost {
			return wire.Refuse(wire.TooLarge, "the grants of %q for %s cost %d to match, and a link's limit is %d; issue it a credential with simpler filters",
				peer.Name(), name, grant[0].Cost(), maxGrantCost)
		}
	}
	return nil
}

// receiveHello takes the neighbour's renewed credential, from a hello on the open link.
func (l *link) receiveHello(body []byte) error {
	hello, err := wire.ParseMessage[wire.Hello](body)
	if err != nil {
		return err
	}
	l.manager.setup.Authority.LearnSuccessions(time.Now(), hello.Statements)
	c, trust := &l.creds, l.manager.setup.Authority.Trust()
	hello.Time = time.Now() // it may have queued, and the clocks were compared at the start
	cred, r := checkHello(trust, hello, c.current().Key())
	if r != nil {
		return r
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.peer, c.verified = cred, trust
	l.recheck()
	return nil
}

func (l *link) adoptRenewal(chain string) {
	if err := l.manager.setup.Authority.Adopt(time.Now(), chain); err != nil {
		l.manager.setup.Log.Warn("cannot take the credential that a neighbour has renewed", "id", l.id, "error", err)
	}
}

// checkListing exempts no role: unlike an admin, a relay is not needed to undo a listing.
func (l *link) checkListing(ctx context.Context, opening bool) *wire.Refusal {
	setup, cred := &l.manager.setup, l.creds.current()
	mode, verdict := setup.Policy.Load().Blacklist.Mode, setup.Lists.Check(ctx, lists.SubjectOf(conn.AddrOf(l.Raw()), cred))
	if verdict.Status != blacklist.Listed || mode == policies.Off || mode == policies.Observe && (!opening || !l.dialled) {
		return nil
	}
	r := wire.Refuse(wire.Listed, "%s", verdict.Reason)
	setup.Reporter.Report(admission.Report{Refusal: r, Observed: mode == policies.Observe, Addr: conn.AddrOf(l.Raw()), Credential: cred})
	if mode == policies.Observe {
		return nil
	}
	return r
}
