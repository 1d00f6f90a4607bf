package admission

import (
	"net/netip"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
	"github.com/weir-relay/weir/ratelimit/accounts"
	"github.com/weir-relay/weir/relay/internal/topology"
	"github.com/weir-relay/weir/secretfilters"
)

// rememberedNeighbours is how many relays' budgets outlast their links.
const rememberedNeighbours = 4096

// A Neighbour is the relay at the other end of a link. It is safe for concurrent use.
type Neighbour struct {
	sender
	budgets *linkBudgets
	refused RefusalCounter
}

// A RefusalCounter counts what a relay refuses of one neighbour. It must be safe for concurrent use.
type RefusalCounter interface {
	// CountRefusal takes the root of the events' publisher, which is zero if it is not known.
	CountRefusal(r *wire.Refusal, root topology.RootTag, eventType string, events int)
}

type linkBudgets struct{ events, changes ratelimit.Bucket }

// Neighbour takes in a relay whose key and credential have been verified.
// Call [Neighbour.ApplyPolicy] before it sends anything.
func (g *Gate) Neighbour(addr netip.Addr, cred *identity.Credential, refused RefusalCounter) *Neighbour {
	n := &Neighbour{sender: sender{gate: g, addr: addr}, budgets: new(linkBudgets), refused: refused}
	n.cred.Store(cred)
	if spent, ok, _ := g.neighbours.PeekOrAdd(cred.ID(), n.budgets); ok {
		n.budgets = spent
	}
	return n
}

// Renew replaces the credential with one for the same key and grants.
func (n *Neighbour) Renew(cred *identity.Credential) { n.cred.Store(cred) }

// ApplyPolicy applies the policy in force, and returns the privacy that it gives the link.
func (n *Neighbour) ApplyPolicy(now time.Time) secretfilters.Level {
	policy, cred := n.gate.Policy(), n.Credential()
	level, budget := policy.Link(cred.ID(), cred.Name())
	n.budgets.events.SetLimit(now, accounts.LimitOf(budget))
	n.budgets.changes.SetLimit(now, ratelimit.Limit{Events: policy.Mesh.Changes, Burst: policy.Mesh.ChangesBurst})
	return level
}

// ChargeChanges charges for changes to tables, and returns how long to leave the link unread.
func (n *Neighbour) ChargeChanges(now time.Time, changes int) time.Duration {
	return ratelimit.Budget{&n.budgets.changes}.Charge(now, changes, 0)
}

// Ignore reports something that is dropped with no blame.
func (n *Neighbour) Ignore(r *wire.Refusal, eventType string, events int) {
	n.judge(policies.Enforce, r, eventType, events)
}

// Reject reports r and returns it.
func (n *Neighbour) Reject(r *wire.Refusal) *wire.Refusal {
	n.Ignore(r, "", 0)
	return r
}

// judge reports r in the neighbour's name, never a publisher's, and says whether it binds.
func (n *Neighbour) judge(mode policies.Mode, r *wire.Refusal, eventType string, events int) bool {
	return n.judgeUnder(mode, r, topology.RootTag{}, eventType, events)
}

// Drop is [Neighbour.Ignore] for events whose publisher is under a root.
func (n *Neighbour) Drop(r *wire.Refusal, root topology.RootTag, eventType string, events int) {
	n.judgeUnder(policies.Enforce, r, root, eventType, events)
}

// rootOf takes nil for a publisher that is not known.
func rootOf(publisher *identity.Credential) (root topology.RootTag) {
	if publisher != nil {
		root = topology.TagOf(publisher.Root())
	}
	return root
}

func (n *Neighbour) judgeUnder(mode policies.Mode, r *wire.Refusal, root topology.RootTag, eventType string, events int) bool {
	if n.sender.judge(mode, r, eventType, events) == nil {
		return false
	}
	n.refused.CountRefusal(r, root, eventType, events)
	return true
}

// A SharedGrant is what two relays are both granted of one type.
type SharedGrant [2]identity.Scope

// SharedGrantOf reports false if either relay has no grant, to subscribe or else to publish,
// that includes the type.
func SharedGrantOf(a, b *identity.Credential, eventType string) (c SharedGrant, ok bool) {
	for i, relay := range []*identity.Credential{a, b} {
		c[i], ok = relay.CarryScope(eventType)
		if !ok {
			break
		}
	}
	return c, ok
}

// Allows reports whether an event may cross between the two.
func (c *SharedGrant) Allows(e event.Event, by *filter.Signer) bool {
	return c[0].Allows(e, by) && c[1].Allows(e, by)
}

// Assures is [SharedGrant.Allows], but says no where the other relay may read its own grant more narrowly.
func (c *SharedGrant) Assures(e event.Event, by *filter.Signer) bool {
	return c[0].Knows(by) && c[1].Knows(by) && c.Allows(e, by)
}

// Whole reports whether every event of the type may.
func (c *SharedGrant) Whole() bool { return c[0].Covers(nil) && c[1].Covers(nil) }
