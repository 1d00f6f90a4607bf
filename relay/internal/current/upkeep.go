package current

import (
	"context"
	"errors"
	"maps"
	"math"
	"time"

	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/journal"
)

const (
	upkeepEvery = time.Second
	// sweepShare keeps a large table's sweeps to a small part of the time.
	sweepShare = 100
	// A deletion is remembered for as long as a value that it withdraws can be held, or be at a relay
	// that is away. A sponsor that has many has them forgotten once the other relays have compacted their logs.
	deletionLife, crowdedDeletionLife = wire.MaxHold, 2 * replacedLife
)

// keep removes what is no longer current from the tables and the logs, until ctx ends.
func (ts *Tables) keep(ctx context.Context) {
	sweepAt, logs := map[*Table]time.Time{}, map[*journal.Log]*compaction{}
	for {
		tables, now := ts.All(), time.Now()
		maps.DeleteFunc(sweepAt, func(t *Table, _ time.Time) bool { return t.HasEnded() })
		for _, t := range tables {
			if now.After(sweepAt[t]) {
				t.sweep(now, ts.setup.Authority.Trust())
				sweepAt[t] = now.Add(max(upkeepEvery/2, sweepShare*time.Since(now)))
			}
		}
		for _, l := range ts.setup.Journal.Logs() {
			if !l.HasValues() {
				continue
			}
			if logs[l] == nil {
				logs[l] = &compaction{Tables: ts, log: l}
			}
			err := logs[l].runIfDue(ctx, now)
			if err != nil && ctx.Err() == nil && !errors.Is(err, records.ErrBusy) && !errors.Is(err, errEnded) {
				ts.setup.Log.Warn("cannot remove replaced values from the store, and will try again", "type", policies.DescribeLog(l.Type), "error", err)
			}
		}
		var tick <-chan time.Time
		if len(tables)+len(logs) > 0 {
			tick = time.After(upkeepEvery)
		}
		async.Sleep(ctx, upkeepEvery/100)
		select {
		case <-ctx.Done():
			return
		case <-ts.trust:
			ts.reloadTrusted()
		case <-ts.upkeepDue:
		case <-tick:
		}
	}
}

// reloadTrusted has the tables read anew that have passed over values whose root is now trusted.
func (ts *Tables) reloadTrusted() {
	for _, t := range ts.All() {
		t.mu.Lock()
		chains := maps.Clone(t.untrusted)
		t.mu.Unlock()
		for chain := range chains {
			if ts.setup.Authority.Verify(chain) != nil {
				ts.replace(t)
				break
			}
		}
	}
}

// sweep frees the quota of values that have expired or are revoked. Readers do not wait for it.
func (t *Table) sweep(now time.Time, trust *authority.Trust) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.HasEnded() {
		return
	}
	t.expireReservations(now)
	shared := t.shared || len(t.relays) > 1
	revoked, crowded := map[*signer]bool{}, map[*signer]bool{}
	for _, s := range t.signers {
		if trust.Revoked(s.Credential) {
			revoked[s] = true
		}
	}
	if len(revoked) == 0 && now.UnixNano() < t.sweepAt {
		return
	}
	holdFor := time.Duration(t.setup.Policy.Load().Floodwatch.HoldFor)
	forgotten := func(p *packet) bool {
		if _, known := crowded[p.signer]; !known {
			crowded[p.signer] = t.hasManyDeletions(p.signer)
		}
		// Once it has been copied, no copy of the value can come after it in the log.
		age := now.Sub(time.Unix(0, p.order))
		return age > deletionLife || crowded[p.signer] && p.copied && (!shared || age > crowdedDeletionLife)
	}
	t.sweepAt = math.MaxInt64
	for p := range t.packets {
		if p.expired(now, holdFor) || len(revoked) > 0 && revoked[p.signer] || p.deletes && forgotten(p) {
			t.remove(p)
		} else {
			t.sweepAt = min(t.sweepAt, p.nextLook())
		}
	}
}

// nextLook returns when a packet should next be swept.
func (p *packet) nextLook() int64 {
	at := int64(math.MaxInt64)
	if p.deletes || p.mark.Held() { // their ends depend on the policy
		at = time.Now().Add(time.Minute).UnixNano()
	}
	if p.index.ttl > 0 {
		at = min(at, p.order+int64(p.index.ttl))
	}
	return at
}

func (t *Table) remove(p *packet) {
	var owed usage
	for _, it := range t.itemsOf(p) {
		p.index.items.Delete(it)
		owed = owed.plus(t.count(it, -1))
	}
	t.pay(p.signer, owed)
	t.noteReplaced(p)
}

func (t *Table) hasManyDeletions(s *signer) bool {
	return t.overdraft(s, usage{deleted: 1}, func(c quota.Charge) int { return c.Limit / 2 }) != nil
}
