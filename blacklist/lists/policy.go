package lists

import (
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/policies"
)

// PolicyEntries are a policy's blacklist.allow and blacklist.deny, as the lists [Allowed] and "deny".
type PolicyEntries struct {
	Table
	policy *policies.Policy
}

// NewPolicyEntries returns a policy's entries. There are none while blacklist.mode is "off".
func NewPolicyEntries(policy *policies.Policy) *PolicyEntries {
	p, rules := &PolicyEntries{policy: policy}, &policy.Blacklist
	if rules.Mode == policies.Off {
		return p
	}
	for name, entries := range map[string][]blacklist.Entry{Allowed: rules.Allow, "deny": rules.Deny} {
		listings := make([]Listing, len(entries))
		for i, e := range entries {
			listings[i].Key = keyOf(e)
		}
		p.Replace(name, listings)
	}
	return p
}

// Check judges a party as [Table.Match] does, and sets ByEntry if an entry decides.
func (p *PolicyEntries) Check(s blacklist.Subject) blacklist.Verdict {
	switch found, part := p.decide(time.Time{}, s); {
	case found.List == Allowed:
		return blacklist.Verdict{Allowed: true, ByEntry: true}
	case found.Lists():
		reason := part.describe() + " is on the relay's deny list; ask its operator to remove it"
		return blacklist.Verdict{Status: blacklist.Listed, ByAddress: part.Prefix.IsValid(), ByEntry: true, Reason: reason}
	}
	return blacklist.Verdict{}
}
