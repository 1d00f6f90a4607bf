package retention

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/policies"
)

const (
	// maxWait is how long a new relay has publishers wait for its organisation's rules.
	maxWait = 5 * time.Second
	// settleTime passes before a learned rule removes events, since the notice that overrules it may be next.
	settleTime = time.Second
	// roundEvery lets the notices of a busy mesh share their writes.
	roundEvery = 20 * time.Millisecond
)

// Logs are the relay's.
type Logs interface {
	// Limits returns those of each log in the store.
	Limits(time.Time) (policies.Retentions, error)
	// Has reports whether the store had a log at the last call of Limits, or has got it since.
	Has(name string) bool
	// Configure makes logs and sets their limits. If it fails, it has changed none.
	Configure(time.Time, policies.Retentions) error
}

// A Keeper brings a Table and the logs into line with the policy, and with what other relays say.
// It is safe for concurrent use.
type Keeper struct {
	table *Table
	logs  Logs

	mu sync.Mutex
	local
	configured policies.Retentions
	trouble    error                  // why that is less than was wanted
	wantedAt   time.Time              // when the wanted logs last changed
	heardPages map[identity.ID]uint16 // of each relay, while publishers wait
}

// local is what this process found at its last start or reload.
type local struct {
	stated  policies.Retentions
	mqtt    policies.Retentions // the limits of MQTT's logs
	maxSize int64               // of a log here, or 0
	found   policies.Retentions // the logs that the store had
}

// NewKeeper returns the one Keeper of a Table.
func NewKeeper(t *Table, logs Logs) *Keeper {
	return &Keeper{table: t, logs: logs, heardPages: map[identity.ID]uint16{}}
}

// SetPolicy takes in the relay's statements. It fails if their logs cannot be made, and then removes no events.
func (k *Keeper) SetPolicy(now time.Time, policy *policies.Policy) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	defer async.Wake(k.table.due)
	found, err := k.logs.Limits(now)
	if err != nil {
		return err
	}
	before := k.local
	k.local = local{policy.Retentions(), policy.MQTT.Logs(), int64(policy.Retention.MaxSize), found}
	inForce := k.table.Rules()
	state := func(b book) { b.state(now, k.stated, found, inForce) }
	draft := k.table.copyBook()
	state(draft)
	if err = k.grow(now, k.viewOf(now, draft).wanted, k.stated); err == nil {
		err = k.table.update(state)
	}
	if err != nil {
		k.local = before
		return err
	}
	k.refresh(now, false)
	k.trim(now) // or else Run does
	return nil
}

func (k *Keeper) viewOf(now time.Time, b book) *view {
	setup := &k.table.setup
	v, granted := newView(now, b, setup.Authority, k.table.mayWait), setup.Authority.Trust().Self.Types()
	v.wanted = policies.Retentions{}
	for name, r := range v.inForce {
		_, exists := k.found[name]
		if r.Age > 0 && (exists || v.own[name].Stated.Age > 0 || setup.HasDisk && touches(granted, name)) {
			r.Size = min(r.Size, cmp.Or(k.maxSize, r.Size))
			v.wanted[name] = r
		}
	}
	k.wantMQTT(v.wanted)
	return v
}

// refresh puts the book in force, and with it what has been heard but could not be stored. It removes no events.
func (k *Keeper) refresh(now time.Time, retry bool) {
	b := k.table.copyBook()
	k.hear(b, k.table.heard())
	v := k.viewOf(now, b)
	changed := !maps.Equal(v.wanted, k.table.view.Load().wanted)
	if changed {
		k.wantedAt = now
	}
	if len(shortOf(k.configured, v.wanted)) == 0 {
		k.trouble = nil
	} else if changed || retry {
		if err := k.grow(now, v.wanted, nil); err != nil {
			k.trouble = err
		}
	}
	v.logs, v.trouble = k.trimmed(v), k.trouble
	k.table.publish(v)
}

// Run follows other relays, the relay's other processes and its trust, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	var (
		trustChanged = k.table.setup.Authority.Watch()
		waitsUntil   = time.Now().Add(maxWait)
		backoff      = async.Backoff{First: settleTime, Max: 5 * time.Minute}
		retryAt      time.Time
	)
	for ok := true; ok; ok = async.Sleep(ctx, roundEvery) {
		now := time.Now()
		retry := !now.Before(retryAt)
		next, done := k.round(now, waitsUntil, retry)
		if done {
			backoff.Reset()
			retryAt = time.Time{}
		} else if retry {
			retryAt = now.Add(backoff.Next())
		}
		select {
		case <-ctx.Done():
		case <-k.table.due:
		case <-trustChanged:
		case <-async.At(async.Earlier(next, retryAt)):
		}
	}
}

// round returns when time will make more work, or zero, and whether all that was due has been done.
func (k *Keeper) round(now, waitsUntil time.Time, retry bool) (next time.Time, done bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	heard := k.table.heard()
	err := k.store(now, heard, !now.Before(waitsUntil))
	k.refresh(now, retry)
	if err == nil {
		k.table.forget(heard)
	}
	done = err == nil && k.trouble == nil
	if settled := k.wantedAt.Add(settleTime); now.Before(settled) {
		next = settled
	} else {
		done = k.trim(now) && done
	}
	if k.table.view.Load().waits {
		next = async.Earlier(next, waitsUntil)
	}
	if expiry := k.table.copyBook().nextExpiry(); expiry > now.UnixNano() {
		next = async.Earlier(next, time.Unix(0, expiry))
	}
	return next, done
}

// store writes what has been heard to the book.
func (k *Keeper) store(now time.Time, heard []notice, waitIsOver bool) error {
	t := k.table
	informed := t.view.Load().waits && (k.hasHeardAll(heard) || waitIsOver)
	err := t.update(func(b book) {
		k.hear(b, heard)
		if informed {
			b.setInformed()
		}
		b.prune(now, t.setup.Authority)
	})
	if waitIsOver {
		t.mayWait = false // also if the store has failed
	}
	if err != nil {
		t.setup.Log.Error("cannot store what other relays say of retention, and will try again", "error", err)
	}
	return err
}

func (k *Keeper) hear(b book, heard []notice) {
	for _, n := range heard {
		b.hear(n, k.table.setup.Authority.Trust().Self.ID())
	}
}

// hasHeardAll reports whether every page has come of some relay that knows the organisation's rules.
func (k *Keeper) hasHeardAll(heard []notice) (all bool) {
	for _, n := range heard {
		if _, foreign := n.by.Voucher(); !foreign && !n.Waits {
			k.heardPages[n.by.ID()] |= 1 << n.number
			all = all || n.Announced&^k.heardPages[n.by.ID()] == 0
		}
	}
	return all
}
