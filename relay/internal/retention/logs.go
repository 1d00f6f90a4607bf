package retention

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/weir-relay/weir/policies"
)

// This file is how a Keeper gives the logs the limits that the rules want.

// grow makes and enlarges logs, and fails unless it can as far as is required. Of the rest it does
// as many as it can, the smallest first, and leaves in k.trouble why it did not do all.
func (k *Keeper) grow(now time.Time, wanted, required policies.Retentions) error {
	found, err := k.logs.Limits(now)
	if err != nil {
		return err
	}
	least := policies.Retentions{}
	maps.Copy(least, k.configured)
	for name, r := range wanted {
		if l := limitsOf(found[name]).atLeast(limitsOf(required[name]).atMost(limitsOf(r))); l.Age > 0 {
			least[name] = l.retention(name)
		}
	}
	more := shortOf(least, wanted)
	configureWith := func(count int) error {
		next := maps.Clone(least)
		for _, r := range more[:count] {
			next[r.Type] = limitsOf(r).atLeast(limitsOf(least[r.Type])).retention(r.Type)
		}
		return k.configure(now, next)
	}
	trouble := configureWith(len(more))
	if trouble != nil && len(more) == 0 {
		return trouble
	}
	if trouble != nil {
		if err := configureWith(0); err != nil {
			return err
		}
		sort.Search(len(more)-1, func(i int) bool { return configureWith(i+1) != nil })
	}
	k.trouble = trouble
	return nil
}

// shortOf returns the wanted rules that the logs do not meet, the smallest first.
func shortOf(logs, wanted policies.Retentions) (short []policies.Retention) {
	for name, r := range wanted {
		if !limitsOf(logs[name]).covers(limitsOf(r)) {
			short = append(short, r)
		}
	}
	slices.SortFunc(short, func(a, b policies.Retention) int {
		return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Type, b.Type))
	})
	return short
}

func (k *Keeper) configure(now time.Time, logs policies.Retentions) error {
	rules := policies.Retentions{}
	for name, r := range logs {
		r.Flexible = k.stated[name].Flexible || k.stated[name].Age == 0 // the size is not this operator's choice
		rules[name] = r
	}
	err := k.logs.Configure(now, rules)
	if err == nil {
		k.configured = logs
	}
	return err
}

// trimmed returns the logs with no more than a view wants.
func (k *Keeper) trimmed(v *view) policies.Retentions {
	logs := policies.Retentions{}
	for name, r := range v.wanted {
		if has, exists := k.configured[name]; exists {
			logs[name] = limitsOf(has).atMost(limitsOf(r)).retention(name)
		}
	}
	return logs
}

// trim lowers the logs' limits to the rules in force, and reports false if the store has failed.
func (k *Keeper) trim(now time.Time) bool {
	logs := k.table.view.Load().logs
	return maps.Equal(logs, k.configured) || k.table.setup.Records.Refusal(k.configure(now, logs)) == nil
}
