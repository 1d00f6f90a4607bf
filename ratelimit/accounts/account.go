package accounts

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/ratelimit"
)

// workLimit is the work, in microseconds, that an identity may cause and no other budget pays for.
var workLimit = ratelimit.Limit{Events: 250_000, Burst: 2_000_000}

// LimitOf converts a limit of the policy.
func LimitOf(l policies.Limit) ratelimit.Limit {
	return ratelimit.Limit{Events: l.Events, Burst: l.Burst, Bytes: float64(l.Bytes), ByteBurst: int(l.ByteBurst)}
}

// An account is a budget for events, and its connections. In every kind of account, the fields
// that are not safe for concurrent use belong to the table's lock.
type account struct {
	bucket      ratelimit.Bucket
	connections int
	allowance   identity.Allowance
}

func (a *account) setLimit(now time.Time, l policies.Limit) {
	a.bucket.SetLimit(now, ratelimit.Limit(a.allowance).Narrow(LimitOf(l)))
}

func (a *account) idle(now time.Time) bool { return a.connections == 0 && a.bucket.Full(now) }

// A network is the account of an address prefix.
type network struct {
	account
	prefix            netip.Prefix // zero for the exempt addresses
	dials, enrolments ratelimit.Bucket
}

func (n *network) setLimits(now time.Time, policy *policies.Policy) {
	n.enrolments.SetLimit(now, ratelimit.Limit{Events: policy.Enrolment.Rate, Burst: policy.Enrolment.Burst})
	if n.prefix.IsValid() {
		n.setLimit(now, policy.RateLimit.Prefix)
		n.dials.SetLimit(now, ratelimit.Limit{Events: policy.Connections.Rate, Burst: policy.Connections.Burst})
	}
}

func (n *network) idle(now time.Time) bool {
	return n.account.idle(now) && n.dials.Full(now) && n.enrolments.Full(now)
}

// An identityAccount is that of one identity, over all its connections.
type identityAccount struct {
	account
	admin       bool
	issued      time.Time // of the credential that set the allowance
	lastUsed    time.Time // when a connection last closed, or another process charged it
	changes     ratelimit.Bucket
	work        ratelimit.Bucket
	publishers  atomic.Int32 // connections that have published
	typeBudgets sync.Map     // from the name of a [[type]] to a ratelimit.Budget
}

// setCredential takes the allowance of the identity's latest credential.
func (a *identityAccount) setCredential(now time.Time, policy *policies.Policy, cred *identity.Credential) {
	if issued := cred.Claims().IssuedAt; !issued.Before(a.issued) {
		a.issued, a.allowance, a.admin = issued, cred.Allowance(), cred.Has(identity.RoleAdmin)
		a.setLimits(now, policy)
	}
}

func (a *identityAccount) setLimits(now time.Time, policy *policies.Policy) {
	limit := policy.RateLimit.Identity
	if a.admin {
		limit = policies.Limit{}
	}
	a.setLimit(now, limit)
	a.changes.SetLimit(now, ratelimit.Limit{Events: policy.RateLimit.Changes, Burst: policy.RateLimit.ChangesBurst})
}

// typeBudget returns a type's own budget, if the policy gives it one.
func (a *identityAccount) typeBudget(now time.Time, cred *identity.Credential, rules *policies.Rules) ratelimit.Budget {
	if rules.Rate == (policies.Limit{}) || cred.Has(identity.RoleAdmin) {
		return nil
	}
	found, ok := a.typeBudgets.Load(rules.RateType)
	if !ok {
		found, _ = a.typeBudgets.LoadOrStore(rules.RateType, ratelimit.Budget{new(ratelimit.Bucket)})
	}
	budget := found.(ratelimit.Budget)
	budget[0].SetLimit(now, LimitOf(rules.Rate))
	return budget
}

// ChargeWork charges the identity for work that admitted nothing, and returns how long to leave
// its connections unread. Refusing is cheap, but not free.
func (a *identityAccount) ChargeWork(now time.Time, work time.Duration) time.Duration {
	return ratelimit.Budget{&a.work}.Charge(now, int(work.Microseconds()), 0)
}

func (a *identityAccount) idle(now time.Time) bool {
	// One that left during a pruning may have published since its state was found forgettable.
	idle := a.lastUsed.Before(now.Add(-time.Second)) && a.account.idle(now) && a.changes.Full(now) && a.work.Full(now)
	for _, budget := range a.typeBudgets.Range {
		idle = idle && budget.(ratelimit.Budget)[0].Full(now)
	}
	return idle
}
