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
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

var (
	ping = wire.AppendFrame(nil, wire.KindPing)

	errRegranted = wire.Defer(wire.Unavailable, 0, "a key, a grant or the trust between the two relays has changed; they will link again")
)

// standing is the two credentials of a link, which both outlive their renewals.
type standing struct {
	terms string // what they let it carry

	mu       sync.Mutex
	peer     *identity.Credential
	told     *identity.Credential // our own, as the neighbour has it
	verified *authority.Trust     // under which peer was
}

func (s *standing) start(self, peer *identity.Credential) {
	s.terms, s.peer, s.told = termsOf(self, peer), peer, self
}

func (s *standing) credential() *identity.Credential {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peer
}

func termsOf(self, peer *identity.Credential) string {
	terms := fmt.Sprint(self.ID(), peer.ID(), peer.Has(identity.RoleRelay))
	for _, name := range mesh.SharedTypes(self, peer) {
		cargo, _ := admission.SharedGrantOf(self, peer, name)
		terms += fmt.Sprintf(" %s %q", name, cargo)
	}
	return terms
}

func (c *link) poke() {
	chore.Nudge(c.poked)
}

// watch pings, and ends the link once the neighbour may no longer have it.
func (c *link) watch() {
	beat := time.NewTicker(c.keepalive / pings)
	defer beat.Stop()
	for {
		c.adoptPolicy()
		trust := c.keeper.setup.Authority.Refresh(time.Now())
		if r := cmp.Or(c.checkCredential(trust), c.checkListing(lists.WithoutWaiting(context.Background()), false)); r != nil {
			c.End(r)
			return
		}
		c.link.Load().Renew(c.standing.credential())
		select {
		case <-c.Done():
			return
		case <-c.poked:
		case <-beat.C:
			c.Out.Control(ping)
		}
	}
}

func (c *link) adoptPolicy() {
	size := int64(c.keeper.setup.Policy.Load().Mesh.Queue)
	c.quota.Set(size, 4*size) // a queue may take only half of what is free of the total
}

// checkCredential also renews the neighbour's if that is due and ours to renew, and
// tells it of our own renewals.
func (c *link) checkCredential(trust *authority.Trust) *wire.Refusal {
	s, now := &c.standing, time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.verified != nil && !slices.Equal(s.verified.Statements, trust.Statements) {
		cred, err := trust.Roots.Verify(s.peer.String())
		if err != nil {
			return wire.Refuse(wire.Untrusted, "%v", err)
		}
		s.peer = cred
	}
	s.verified = trust
	known, r := c.keeper.setup.Authority.Authenticate(now, s.peer, false)
	switch {
	case r != nil:
		return r
	case c.link.Load() == nil: // any renewal is sent once the link is up
		return nil
	}
	// Ours goes first, since the neighbour's may be under a root that it has yet to hear of.
	if s.told.Hash() != trust.Self.Hash() && s.told.ID() == trust.Self.ID() {
		s.told = trust.Self
		c.Out.Control(wire.AppendMessage(nil, wire.KindHello, trust.Hello(now)))
	}
	if known.Credential != s.peer {
		s.peer = known.Credential
		c.Out.Control(wire.AppendFrame(nil, wire.KindRenewed, []byte(s.peer.String())))
	}
	if termsOf(trust.Self, s.peer) != s.terms {
		return errRegranted
	}
	return nil
}

// rehear takes the neighbour's renewed credential, from a hello on the open link.
func (c *link) rehear(body []byte) error {
	hello, err := wire.ParseMessage[wire.Hello](body)
	if err != nil {
		return err
	}
	c.keeper.setup.Authority.LearnSuccessions(time.Now(), hello.Statements)
	s, trust := &c.standing, c.keeper.setup.Authority.Trust()
	hello.Time = time.Now() // it may have queued, and the clocks were compared at the start
	cred, r := checkHello(trust, hello, s.credential().Key())
	if r != nil {
		return r
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.peer, s.verified = cred, trust
	c.poke()
	return nil
}

func (c *link) adopt(chain string) {
	if err := c.keeper.setup.Authority.Adopt(time.Now(), chain); err != nil {
		c.keeper.setup.Log.Warn("cannot take the credential that a neighbour has renewed", "id", c.id, "error", err)
	}
}

// checkListing exempts no role: unlike an admin, a relay is not needed to undo a listing.
func (c *link) checkListing(ctx context.Context, opening bool) *wire.Refusal {
	setup, cred := &c.keeper.setup, c.standing.credential()
	mode, verdict := setup.Policy.Load().Blacklist.Mode, setup.Lists.Check(ctx, lists.SubjectOf(conn.AddrOf(c.Raw()), cred))
	if verdict.Status != blacklist.Listed || mode == policies.Off || mode == policies.Observe && (!opening || !c.dialled) {
		return nil
	}
	r := wire.Refuse(wire.Listed, "%s", verdict.Reason)
	setup.Reporter.Report(admission.Report{Refusal: r, Observed: mode == policies.Observe, Addr: conn.AddrOf(c.Raw()), Credential: cred})
	if mode == policies.Observe {
		return nil
	}
	return r
}
