// Package quota counts what peers make a relay keep, so that each payer is held to a limit.
package quota

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/identity"
)

// An Account is one payer's part of one quota.
type Account struct {
	Quota    string
	Root, ID identity.ID
	Group    string // tells apart the accounts of one id
}

// A Charge is what a value takes from an account for as long as the value is kept.
type Charge struct {
	Account
	Amount, Limit int
	// If Rate is set, the account pays for that many offered values a second, after Burst.
	Rate  rate.Limit
	Burst int
}

// A Ledger holds what each account has used. It is not safe for concurrent use.
type Ledger struct {
	used  map[Account]int
	rates map[Account]*rate.Limiter
}

// NewLedger returns a Ledger in which nothing is used.
func NewLedger() *Ledger {
	return &Ledger{used: map[Account]int{}, rates: map[Account]*rate.Limiter{}}
}

// Overdraft returns the first charge that its account could not pay after the refunds, or nil.
func (l *Ledger) Overdraft(now time.Time, charges, refunds []Charge) *Charge {
	for _, c := range charges {
		more := c.Amount
		if i := slices.IndexFunc(refunds, func(refund Charge) bool { return refund.Account == c.Account }); i >= 0 {
			more -= refunds[i].Amount
		}
		limiter := l.rates[c.Account]
		if more > 0 && l.used[c.Account]+more > c.Limit || limiter != nil && limiter.TokensAt(now) < 1 {
			return &c
		}
	}
	return nil
}

// Used returns what an account has taken.
func (l *Ledger) Used(a Account) int { return l.used[a] }

// Pay takes the amounts of some charges, also past their limits.
func (l *Ledger) Pay(charges []Charge) {
	for _, c := range charges {
		l.used[c.Account] += c.Amount
	}
}

// Refund undoes [Ledger.Pay].
func (l *Ledger) Refund(charges []Charge) {
	for _, c := range charges {
		l.used[c.Account] -= c.Amount
		if l.used[c.Account] == 0 {
			delete(l.used, c.Account)
		}
	}
}

// CountOffer counts one offered value against the rates of its charges.
func (l *Ledger) CountOffer(now time.Time, charges []Charge) {
	for _, c := range charges {
		if c.Rate > 0 {
			l.rates[c.Account] = cmp.Or(l.rates[c.Account], rate.NewLimiter(c.Rate, c.Burst))
			l.rates[c.Account].ReserveN(now, 1)
		}
	}
}

// Prune forgets the rates that have their whole burst again.
func (l *Ledger) Prune(now time.Time) {
	maps.DeleteFunc(l.rates, func(_ Account, r *rate.Limiter) bool { return r.TokensAt(now) >= float64(r.Burst()) })
}
