package desk

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// maxShown bounds each kind of item in a dossier, which must fit a frame.
	maxShown = 20
	// historyDepth is how far back in the audit log a dossier looks.
	historyDepth = 1000
)

func last[Item any](items []Item, n int) []Item { return items[max(0, len(items)-n):] }

// Why returns all that is held for or against a target.
func (d *Desk) Why(c admin.Caller, asked admin.Target) ([]admin.Dossier, *wire.Refusal) {
	t, r := d.aim(c.Now, asked.Target)
	if r != nil {
		return nil, r
	}
	dossier := d.dossier(t)
	dossier.Changes = d.history(t)
	return []admin.Dossier{dossier}, nil
}

func (d *Desk) dossier(t target) admin.Dossier {
	now, rules := time.Now(), &d.setup.Policy.Load().Blacklist
	dossier := admin.Dossier{
		Kind: t.kind(), Target: t.key.String(), Name: t.party.Name, Relay: d.setup.Authority.Trust().Self.ID(), Time: now.UTC(),
		Admin: t.admin(), Mode: string(rules.Mode), Credential: t.party.State, RevokedUnder: t.party.RevokedUnder,
	}
	dossier.Refusals = last(slices.DeleteFunc(d.setup.Monitor.Recent(), func(r admin.Refused) bool {
		return !slices.Contains(t.party.Keys, r.ID) && !t.key.Prefix.Contains(r.Address)
	}), maxShown)
	for _, id := range t.party.Keys {
		if v, ok := d.setup.Ladder.Verdict(now, id); ok && (dossier.Verdict == nil || v.Until.After(dossier.Verdict.Until)) {
			dossier.Verdict = &v
		}
		dossier.Advice = cmp.Or(d.setup.Monitor.Advice(id), dossier.Advice)
	}

	subject := blacklist.Subject{ID: t.key.ID, Domain: t.key.Domain}
	keys := t.keys(t.party.Keys)
	if t.key.Prefix.IsSingleIP() {
		subject.Addr = t.key.Prefix.Addr()
	}
	// A party is also judged by its domain and its address.
	if t.party.Domain != "" {
		subject.Domain, keys = t.party.Domain, append(keys, lists.Key{Domain: strings.ToLower(t.party.Domain)})
	}
	if addr := lastAddress(dossier.Refusals); t.key.ID != "" && addr.IsValid() {
		subject.Addr, keys = addr, append(keys, lists.AddrKey(addr))
	}
	stated := &d.policyEntries().Table
	for _, key := range keys {
		dossier.Findings = append(dossier.Findings, findings(now, admin.FromList, &d.table, key)...)
		dossier.Findings = append(dossier.Findings, findings(now, admin.FromPolicy, stated, key)...)
	}
	if v := d.checkPolicy(context.Background(), subject); len(v.Zones) > 0 {
		dossier.Findings = append(dossier.Findings, admin.Finding{Source: admin.FromZone, List: strings.Join(v.Zones, ", "), Effect: v.Status.String(), Reason: v.Reason})
	}
	dossier.Findings = d.attribute(now, dossier.Findings)
	dossier.Standing = standing(now, &dossier)
	dossier.Findings = dossier.Findings[:min(len(dossier.Findings), maxShown)]
	for i := range dossier.Findings {
		dossier.Findings[i].Undo = undo(t, dossier.Findings[i])
	}
	return dossier
}

func lastAddress(refusals []admin.Refused) netip.Addr {
	if len(refusals) == 0 {
		return netip.Addr{}
	}
	return refusals[len(refusals)-1].Address
}

// findings returns the entries that cover a key. A hole hides the wider ones of its list.
func findings(now time.Time, source string, table *lists.Table, key lists.Key) (all []admin.Finding) {
	var holed string
	for _, f := range table.FindAll(now, key) {
		if f.Except {
			holed = f.List
		} else if f.List != holed {
			all = append(all, finding(source, f))
		}
	}
	return all
}

func finding(source string, f lists.Found) admin.Finding {
	found := admin.Finding{Source: source, List: f.List, Effect: admin.EffectListed, Entry: f.String(), Reason: f.Reason, Until: f.Until}
	if f.List == lists.Allowed {
		if found.Effect = admin.EffectAllowed; source == admin.FromPolicy {
			found.List = "allow"
		}
	}
	return found
}

func standing(now time.Time, dossier *admin.Dossier) string {
	has := func(effect string) bool {
		return slices.ContainsFunc(dossier.Findings, func(f admin.Finding) bool { return f.Effect == effect })
	}
	blamed := slices.ContainsFunc(dossier.Findings, func(f admin.Finding) bool { return f.Source == admin.FromList && f.List == admin.BlamedList })
	switch v := dossier.Verdict; {
	case dossier.Credential == "revoked":
		return "revoked"
	case has(admin.EffectAllowed):
		return admin.EffectAllowed
	case has(admin.EffectListed) && (!dossier.Admin || blamed):
		return admin.EffectListed
	case v != nil && !v.Observed && now.Before(v.Until):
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
	case own && f.List == lists.Allowed:
		return command("allow --remove", f.Entry)
	case own && (f.List == lists.Manual || admin.IsOwnList(f.List)):
		return command("unban", f.Entry)
	case f.Effect == admin.EffectListed:
		return command("allow", t.key.String())
	}
	return ""
}

// history returns the latest entries of the audit log about a target.
func (d *Desk) history(t target) (changes []admin.Entry) {
	texts, err := d.setup.Store.Last(historyDepth)
	d.logFault(err)
	keys := t.keys(t.party.Keys)
	for _, text := range texts {
		var e admin.Entry
		if json.Unmarshal(text, &e) != nil {
			continue
		}
		about, _, _ := strings.Cut(e.Detail, " ")
		if slices.ContainsFunc(keys, func(k lists.Key) bool { return k.String() == about }) {
			changes = append(changes, e)
		}
	}
	return last(changes, maxShown)
}
