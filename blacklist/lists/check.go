package lists

import (
	"context"
	"net/netip"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// Check judges a party by the relay's own lists, the policy's entries and the outside zones.
// An allow entry in either of the first two beats every listing.
func (m *Manager) Check(ctx context.Context, s blacklist.Subject) blacklist.Verdict {
	own, byPolicy := m.matchLineage(s), m.policyEntries().Check(s)
	switch {
	case own.Allowed, own.Status == blacklist.Listed && !byPolicy.Allowed:
		return own
	case byPolicy.ByEntry:
		return byPolicy
	case ctx.Err() != nil: // the zones then take no time
		return m.setup.Zones.Check(ctx, s)
	}
	outside := m.setup.Zones.Check(ctx, s)
	// The lists may have changed while the zones took their time.
	if own := m.matchLineage(s); own.Allowed || own.Status == blacklist.Listed {
		return own
	}
	return outside
}

// policyEntries returns the entries of the policy in force.
func (m *Manager) policyEntries() *PolicyEntries {
	entries, policy := m.policyCache.Load(), m.setup.Policy.Load()
	if entries == nil || entries.policy != policy {
		entries = NewPolicyEntries(policy)
		m.policyCache.Store(entries)
	}
	return entries
}

// Refuse refuses a party at another relay that is revoked or listed here. It never waits for a zone.
func (m *Manager) Refuse(cred *identity.Credential) *wire.Refusal {
	return m.RefuseSigned(cred, time.Now())
}

// RefuseSigned is [Manager.Refuse] for what was signed at a time. A key that has only been replaced since still counts.
func (m *Manager) RefuseSigned(cred *identity.Credential, signed time.Time) *wire.Refusal {
	if m.setup.Authority.Trust().Refuse(signed, cred) != nil {
		return wire.Refuse(wire.Revoked, "%q is revoked here", cred.Name())
	}
	if cred.Has(identity.RoleAdmin) || m.setup.Policy.Load().Blacklist.Mode != policies.Enforce {
		return nil
	}
	if v := m.Check(WithoutWaiting(context.Background()), SubjectOf(netip.Addr{}, cred)); v.Status == blacklist.Listed {
		return wire.Refuse(wire.Listed, "%q is listed here: %s", cred.Name(), v.Reason)
	}
	return nil
}

// WithoutWaiting returns a context in which [Manager.Check] makes do with what outside
// zones have already answered.
func WithoutWaiting(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return ctx
}

// matchLineage is [Table.Match] for a party and every other key that it has had.
func (m *Manager) matchLineage(s blacklist.Subject) blacklist.Verdict {
	now := time.Now()
	verdict := m.table.Match(now, s)
	id, err := identity.ParseID(s.ID)
	if verdict.Allowed || err != nil {
		return verdict
	}
	for _, other := range m.setup.Authority.Lineage(id) {
		if other == id {
			continue
		}
		if v := m.table.Match(now, blacklist.Subject{ID: other.String()}); v.Allowed {
			return v
		} else if verdict.Status != blacklist.Listed {
			verdict = v
		}
	}
	return verdict
}
