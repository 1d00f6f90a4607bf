package lists

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// maxItems bounds each kind of item in an explanation, which must fit a frame.
	maxItems = 20
	// historyDepth is how far back in the audit log an explanation looks.
	historyDepth = 1000
)

// A Monitor remembers what the relay has refused.
type Monitor interface {
	Recent() []admin.Refused
	Advice(identity.ID) string
	LastAddress(identity.ID) netip.Addr
}

func last[Item any](items []Item, n int) []Item { return items[max(0, len(items)-n):] }

// Why returns all that is held for or against a target.
func (m *Manager) Why(c admin.Caller, asked admin.Target) ([]admin.Explanation, *wire.Refusal) {
	t, r := m.resolve(c.Now, asked.Target)
	if r != nil {
		return nil, r
	}
	found := m.explain(t)
	found.Changes = m.history(t)
	return []admin.Explanation{found}, nil
}

func (m *Manager) explain(t target) admin.Explanation {
	now, rules := time.Now(), &m.setup.Policy.Load().Blacklist
	found := admin.Explanation{
		Kind: t.key.kind(), Target: t.key.String(), Name: t.party.Name, Similar: t.similar, Relay: m.setup.Authority.Trust().Self.ID(), Time: now.UTC(),
		Admin: t.isAdmin(), Mode: string(rules.Mode), Credential: t.party.State, RevokedUnder: t.party.RevokedUnder,
		Publish: t.party.Publish, Subscribe: t.party.Subscribe, Wide: t.party.Wide, LastSeen: t.party.LastSeen, Connected: t.party.Connected,
	}
	if t.party.State == "revoked" {
		found.Revocation = m.setup.Authority.RevocationCause(t.party.ID)
	}
	found.Refusals = last(slices.DeleteFunc(m.setup.Monitor.Recent(), func(r admin.Refused) bool {
		return !slices.Contains(t.party.Keys, r.ID) && !t.key.Prefix.Contains(r.Address)
	}), maxItems)
	if all := m.partyVerdicts(now, t.party.Keys); len(all) > 0 {
		found.Verdict, found.OtherVerdicts = &all[0], all[1:]
	}
	for _, id := range t.party.Keys {
		found.Advice = cmp.Or(m.setup.Monitor.Advice(id), found.Advice)
	}

	subject := blacklist.Subject{ID: t.key.ID, Domain: t.key.Domain}
	keys := t.keys(t.party.Keys)
	if t.key.Prefix.IsSingleIP() {
		subject.Addr = t.key.Prefix.Addr()
	}
	// A party is also judged by its domain and its address.
	if t.party.Domain != "" {
		subject.Domain, keys = t.party.Domain, append(keys, Key{Domain: strings.ToLower(t.party.Domain)})
	}
	if n := len(found.Refusals); t.key.ID != "" && n > 0 && found.Refusals[n-1].Address.IsValid() {
		subject.Addr = found.Refusals[n-1].Address
		keys = append(keys, AddrKey(subject.Addr))
	}
	found.Findings = m.attribute(now, m.findings(now, keys))
	if !m.policyEntries().Check(subject).ByEntry {
		if v := m.setup.Zones.Check(context.Background(), subject); len(v.Zones) > 0 {
			found.Findings = append(found.Findings, admin.Finding{Source: admin.FromZone, List: strings.Join(v.Zones, ", "), Effect: v.Status.String(), Reasons: admin.Reasons{Reason: v.Reason}})
		}
	}
	found.Standing = standing(now, &found)
	found.Findings = found.Findings[:min(len(found.Findings), maxItems)]
	for i := range found.Findings {
		found.Findings[i].Undo = undo(t, found.Findings[i])
	}
	return found
}

// partyVerdicts returns the hardest verdicts on a party's keys, and always that for flooding.
// What one key has inherited from another is there once.
func (m *Manager) partyVerdicts(now time.Time, keys []identity.ID) (shown []admin.Verdict) {
	var all []admin.Verdict
	for _, id := range keys {
		for _, v := range m.setup.Ladder.Verdicts(now, id) {
			all = append(all, m.setup.Ladder.AsEnforced(v))
		}
	}
	ladder.Sort(now, all)
	for _, v := range all {
		alike := func(other admin.Verdict) bool { return ladder.Alike(&v, &other) }
		if !slices.ContainsFunc(shown, alike) && (len(shown) < maxItems || v.Rule == admin.RuleFlood) {
			shown = append(shown, v)
		}
	}
	return shown
}

// Standing returns an identity's standing as [Manager.Why] would, but quickly enough to ask about
// every one: it leaves out outside zones, and the address of one that has no verdict. It also
// returns the hardest verdict, unless the identity is exempt from that.
func (m *Manager) Standing(now time.Time, h *admin.Holder) (_ string, hardest *admin.Verdict) {
	keys := []Key{idKey(h.ID)}
	if h.Domain != "" {
		keys = append(keys, Key{Domain: strings.ToLower(h.Domain)})
	}
	found := admin.Explanation{Credential: h.State, Admin: slices.Contains(h.Roles, identity.RoleAdmin)}
	if all := m.partyVerdicts(now, []identity.ID{h.ID}); len(all) > 0 {
		found.Verdict = &all[0]
		if addr := m.setup.Monitor.LastAddress(h.ID); addr.IsValid() {
			keys = append(keys, AddrKey(addr))
		}
	}
	found.Findings = m.findings(now, keys)
	found.Standing = standing(now, &found)
	if found.Exempt() {
		return found.Standing, nil
	}
	return found.Standing, found.Verdict
}

// findings returns the entries of the lists and of the policy that cover some keys.
func (m *Manager) findings(now time.Time, keys []Key) (all []admin.Finding) {
	for _, key := range keys {
		all = m.table.appendFindings(all, now, admin.FromList, key)
		all = m.policyEntries().appendFindings(all, now, admin.FromPolicy, key)
	}
	return all
}

// appendFindings leaves out the entries that a narrower hole in their list hides.
func (t *Table) appendFindings(all []admin.Finding, now time.Time, source string, key Key) []admin.Finding {
	var holed string
	for _, f := range t.FindAll(now, key) {
		if f.Except {
			holed = f.List
		} else if f.List != holed {
			all = append(all, f.finding(source))
		}
	}
	return all
}

func (f Found) finding(source string) admin.Finding {
	found := admin.Finding{Source: source, List: f.List, Effect: admin.EffectListed, Entry: f.String(), Reasons: f.Reasons(), Until: f.Until}
	if f.List == Allowed {
		found.Effect = admin.EffectAllowed
		if source == admin.FromPolicy {
			found.List = "allow"
		}
	}
	return found
}

// attribute replaces a finding on the mesh list with one for each relay that is behind it.
func (m *Manager) attribute(now time.Time, findings []admin.Finding) (all []admin.Finding) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, f := range findings {
		if f.Source == admin.FromList && f.List == admin.MeshList {
			key, _ := ParseKey(f.Entry)
			all = append(all, m.adoptedFindings(now, key)...)
		} else {
			all = append(all, f)
		}
	}
	return all
}

func standing(now time.Time, found *admin.Explanation) string {
	has := func(effect string) bool {
		return slices.ContainsFunc(found.Findings, func(f admin.Finding) bool { return f.Effect == effect })
	}
	blamed := slices.ContainsFunc(found.Findings, func(f admin.Finding) bool { return f.Source == admin.FromList && f.List == admin.BlamedList })
	switch v := found.Verdict; {
	case found.Credential == "revoked":
		return "revoked"
	case has(admin.EffectAllowed):
		return admin.EffectAllowed
	case has(admin.EffectListed) && (!found.Admin || blamed):
		return admin.EffectListed
	case v != nil && !v.Observed && !found.Admin && now.Before(v.Until):
		return string(v.Step)
	}
	return "clean"
}

// undo returns the command that takes away a finding's effect on the target, if there is one.
func undo(t target, f admin.Finding) string {
	command := func(verb, key string) string {
		if strings.ContainsAny(key, "*=") {
			key = "'" + key + "'"
		}
		return "weir " + verb + " " + key
	}
	switch own := f.Source == admin.FromList; {
	case own && f.List == Allowed:
		return command("allow --remove", f.Entry)
	case own && (f.List == Manual || admin.IsOwnList(f.List)):
		return command("unban", f.Entry)
	case f.Effect == admin.EffectListed:
		return command("allow", t.key.String())
	}
	return ""
}

// history returns the latest entries of the audit log about a target. Those about a listing
// start with its key, and those about an identity's credential have its id further on.
func (m *Manager) history(t target) []admin.AuditEntry {
	entries, err := m.setup.Records.AuditLog(historyDepth)
	m.setup.Records.LogFailure(err)
	keys := t.keys(t.party.Keys)
	return last(slices.DeleteFunc(entries, func(e admin.AuditEntry) bool {
		about, _, _ := strings.Cut(e.Detail, " ")
		return !slices.ContainsFunc(keys, func(k Key) bool { return k.String() == about || k.ID != "" && strings.Contains(e.Detail, ", "+k.ID) })
	}), maxItems)
}
