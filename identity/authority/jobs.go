package authority

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/idtoken"
	"github.com/weir-relay/weir/identity/names"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// A job is a holder that came by an OIDC rule. Jobs come and go, so the store has only their
// names, and the register has their keys only in memory and until they expire.
const (
	jobPrefix = "oidc-" // of a rule's label
	jobShare  = "oidc"
	// maxJobNames is the room of all rules together.
	maxJobNames  = 20_000
	forgetJobGap = 10 * time.Second
)

var errJob = wire.Refuse(wire.Invalid, "those who came by an OIDC rule cannot be changed; change the rule in the policy, which holds from their next enrolment")

// jobs needs a.writing, but for the verifier.
type jobs struct {
	verifier idtoken.Verifier
	table    records.Table[names.Entry]
	names    map[string]names.Entry // as in the table
	swept    time.Time
}

func jobLabel(rule *policies.OIDCRule) string { return jobPrefix + rule.ID }

func isJob(label string) bool { return strings.HasPrefix(label, jobPrefix) }

// jobReader opens the table of jobs' names.
func (a *Authority) jobReader() records.Reader {
	a.jobs.table, a.jobs.names = records.NewTable[names.Entry](a.db, "job."), map[string]names.Entry{}
	return a.jobs.table.Reader(func(key string, e *names.Entry) (bool, error) {
		if e == nil {
			delete(a.jobs.names, key)
			return false, nil
		}
		a.jobs.names[key] = *e
		if a.names != nil {
			a.addNames(*e)
		}
		return false, nil
	})
}

// keepJobName holds a name for a rule for twice the life of cred, so that most jobs write nothing.
func (a *Authority) keepJobName(now time.Time, addr netip.Addr, rule *policies.OIDCRule, cred *identity.Credential) *wire.Refusal {
	t, label := a.Trust(), jobLabel(rule)
	e := names.Entry{Name: cred.GivenName(), Holder: inviteEntry(label), Until: cred.Expires().Add(time.Duration(rule.TTL))}
	key := fmt.Sprintf("%x", sha256.Sum256([]byte(e.Holder+"\x00"+e.Name)))
	held, known := a.jobs.names[key]
	if !held.Until.Before(cred.Expires()) {
		return nil
	}
	unlock, r := a.lockNames()
	defer unlock()
	if r != nil {
		return r
	}
	_, chosen := rule.FixedName()
	if a.names.CheckFree(e.Name, e.Holder, t.standing(now, identity.ID{})) != nil || !chosen && !a.freeForStranger(now, t, e.Name, label) {
		return wire.Refuse(wire.NotGranted, "the name %q, which the relay's rule %q gives, is taken or looks like one that is; ask its operator", e.Name, rule.ID)
	}
	if !known && len(a.jobs.names) >= maxJobNames {
		return errFull
	}
	if r := a.db.Refusal(a.jobs.table.Put(key, e)); r != nil {
		return r
	}
	a.jobs.names[key] = e
	a.addNames(e)
	if !known && chosen {
		a.db.Audit(admin.AuditEntry{Time: now, By: cred.ID(), Name: e.Name, Address: addr.String(), Action: "enrol", Detail: "by the OIDC rule " + rule.ID})
	}
	return nil
}

// forgetJobs drops the keys and names of jobs that have expired. Call it from Maintain.
func (a *Authority) forgetJobs(now time.Time) {
	if now.Sub(a.jobs.swept) < forgetJobGap {
		return
	}
	a.jobs.swept = now
	a.register.forgetJobs(now)
	var ended []string
	a.writing.Lock()
	for key, e := range a.jobs.names {
		if !now.Before(e.Until) && len(ended) < 8*savesPerLock {
			ended = append(ended, key)
		}
	}
	a.writing.Unlock()
	if len(ended) == 0 {
		return
	}
	unlock, _ := a.lock()
	defer unlock()
	for _, key := range ended {
		if !now.Before(a.jobs.names[key].Until) && a.db.Refusal(a.jobs.table.Delete(key)) == nil {
			delete(a.jobs.names, key)
		}
	}
}

func (r *register) forgetJobs(now time.Time) {
	r.mu.Lock()
	none := r.sponsored[jobShare] == 0
	r.mu.Unlock()
	if none {
		return
	}
	for _, h := range r.where(func(h *holder) bool { return h.Share == jobShare && !now.Before(h.Expires) }) {
		r.forget(h.ID)
	}
}

// keptForRule reports whether a name could be taken for one that a rule gives or goes by.
func (a *Authority) keptForRule(name string) bool {
	looks := names.LooksOf(name)
	return isJob(name) || slices.ContainsFunc(a.setup.Policy.Load().Enrolment.OIDC, func(rule policies.OIDCRule) bool {
		start, whole := rule.FixedName()
		rest, found := looks.CutPrefix(names.LooksOf(start))
		return name == rule.ID || found && start != "" && (rest == "" || !whole)
	})
}

// findRule takes a rule's label, or else its id or the one name that it gives, if nobody else has that name.
func (a *Authority) findRule(target string) (label string, found bool) {
	others := slices.ContainsFunc(a.named(target), func(h holder) bool {
		return h.Share != jobShare && !slices.Contains([]string{"revoked", "expired"}, a.state(time.Now(), &h))
	})
	for _, rule := range a.setup.Policy.Load().Enrolment.OIDC {
		name, whole := rule.FixedName()
		if target == jobLabel(&rule) || !others && (target == rule.ID || whole && target == name) {
			return jobLabel(&rule), true
		}
	}
	// The rule may have left the policy, while its jobs live on.
	for _, e := range a.jobs.names {
		if e.Holder == inviteEntry(target) {
			return target, true
		}
	}
	return "", false
}
