package current

import (
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// An event is admitted before its log, and so its table, has it. Meanwhile a reservation holds its room.

const (
	// reservationLife ends those of events that never come, such as a resend that was stored before.
	reservationLife = time.Minute
	// loadWait is how long a publisher's packet waits for a table that is loading.
	loadWait = time.Second
)

var (
	errLoading   = wire.Defer(wire.Unavailable, 200*time.Millisecond, "the relay is loading the current values of this type; try again shortly")
	errCrowded   = wire.Defer(wire.Unavailable, 50*time.Millisecond, "the relay is making room among the stored values of this type; try again shortly")
	errNotOwnKey = wire.Refuse(wire.NotGranted, "the key is outside this credential's grant, and a publisher can delete only its own values; check the key")
	errDeleting  = wire.Defer(wire.Unavailable, 10*time.Millisecond, "the publisher's keys are at their quota until its deletions are stored; try again shortly")
)

type reservationKey struct {
	index *index
	key   string
	slot  uint64
}

type reservation struct {
	signer  *signer
	paid    usage
	wanted  usage // what the item will take
	deletes bool  // a deletion is among the events that it stands for
	expires time.Time
}

type reservations struct {
	byKey    map[reservationKey]reservation
	deleting map[uint64]int // by slot, how many of them are deletions
	signer   *signer        // the last that has made one
}

func newReservations() reservations {
	return reservations{byKey: map[reservationKey]reservation{}, deleting: map[uint64]int{}}
}

func (rs *reservations) remove(k reservationKey) (r reservation, found bool) {
	r, found = rs.byKey[k]
	delete(rs.byKey, k)
	if found && r.deletes {
		rs.deleting[k.slot]--
		if rs.deleting[k.slot] == 0 {
			delete(rs.deleting, k.slot)
		}
	}
	return r, found
}

// Reserve refuses an event of a burst that has no key, or for which its publisher has no room.
func (ts *Tables) Reserve(b *admission.Burst, e event.Event) *wire.Refusal {
	t, log := ts.tableOf(b), ts.setup.Journal.Log(b.Values)
	if t == nil || log == nil || !t.awaitLoad() {
		return errLoading
	}
	if log.Bytes() > log.Size()/4*3 {
		async.Wake(ts.upkeepDue)
		return errCrowded
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	k, s, r := t.reservationFor(b, e)
	if r != nil {
		return r
	}
	deletes := b.Kind == pla.KindDeletion
	if deletes && !t.mayDelete(k, s, b.Type) {
		return errNotOwnKey
	}
	t.logSize = log.Size()
	return t.reserve(k, s, usageOf(e, deletes, true))
}

func (ts *Tables) tableOf(b *admission.Burst) *Table {
	if b.Values == policies.RetainedLog {
		return ts.Retained()
	}
	return ts.For(b.Type)
}

// mayDelete keeps readers from being told that a key is deleted, by a publisher that could never have set it.
func (t *Table) mayDelete(k reservationKey, s *signer, eventType string) bool {
	if _, has := k.index.items.Get(item{key: k.key, slot: k.slot}); has {
		return true
	}
	if s.grantedType != eventType {
		scope, _ := s.PublishScope(eventType)
		s.grantedType, s.grantedKeys = eventType, nil
		for _, union := range scope.Unions() {
			var ranges []keyRange
			for _, f := range union {
				ranges = append(ranges, k.index.rangeOf(eventType, f.For(s.Signer())))
			}
			s.grantedKeys = append(s.grantedKeys, ranges)
		}
	}
	return !slices.ContainsFunc(s.grantedKeys, func(union []keyRange) bool {
		return !slices.ContainsFunc(union, func(r keyRange) bool { return r.skip(k.key) == "" })
	})
}

// Cancel gives back what was reserved for a burst that is not admitted after all.
func (ts *Tables) Cancel(b *admission.Burst) {
	t := ts.tableOf(b)
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, leaf := range b.Leaves {
		e, _ := event.Decode(leaf.Data) // one that fails has no key
		if k, _, r := t.reservationFor(b, e); r == nil {
			t.cancel(k)
		}
	}
}

func (t *Table) awaitLoad() bool {
	if isClosed(t.loaded) {
		return true
	}
	select {
	case <-t.loaded:
		return true
	case <-time.After(loadWait):
		return false
	}
}

// reservationFor returns a key that lasts as long as that of [Table.itemOf].
func (t *Table) reservationFor(b *admission.Burst, e event.Event) (k reservationKey, _ *signer, r *wire.Refusal) {
	k.index = t.indexOf(b.Type)
	if k.index == nil || t.HasEnded() {
		return k, nil, errLoading
	}
	if s := t.pending.signer; s == nil || s.Hash() != b.Publisher.Hash() {
		t.pending.signer = t.signerOf(b.Publisher)
	}
	t.key, r = appendKey(k.index.appendType(t.key[:0], b.Type), k.index.paths, e)
	k.key, k.slot = layout.AsString(t.key), t.pending.signer.slot
	return k, t.pending.signer, r
}

func (t *Table) reserve(k reservationKey, s *signer, wanted usage) *wire.Refusal {
	was, pending := t.pending.byKey[k]
	has := was.wanted
	if !pending {
		old, _ := k.index.items.Get(item{key: k.key, slot: k.slot})
		has = old.usage()
	}
	more := wanted.beyond(has)
	checked := more
	switch {
	case more == usage{}:
		return nil
	case has == usage{}: // a new key may come to be deleted
		checked.deleted = max(1, more.deleted)
	case more == usage{deleted: 1}: // which is never refused
		checked = usage{}
	}
	if full := t.overdraft(s, checked, nil); full != nil && t.pending.deleting[k.slot] > 0 {
		return errDeleting
	} else if full != nil {
		return refuseKey(full)
	}
	if pending {
		t.cancel(k)
	}
	k.key, more = strings.Clone(k.key), more.plus(was.paid)
	deletes := wanted.deleted > 0 || was.deletes
	t.pending.byKey[k] = reservation{s, more, wanted, deletes, time.Now().Add(reservationLife)}
	if deletes {
		t.pending.deleting[k.slot]++
	}
	t.pay(s, more)
	return nil
}

func (t *Table) cancel(k reservationKey) {
	if r, found := t.pending.remove(k); found {
		t.pay(r.signer, r.paid.times(-1))
	}
}

// settle ends the reservation for an item that has come, unless a later event of the key has taken that over.
func (t *Table) settle(it item, owed *usage) {
	k := reservationKey{it.packet.index, it.key, it.packet.signer.slot}
	if r, found := t.pending.byKey[k]; found && it.packet.deletes == (r.wanted.deleted > 0) {
		t.pending.remove(k)
		t.refund(r.signer, r.paid.times(-1), it.packet.signer, owed)
	}
}

func (t *Table) expireReservations(now time.Time) {
	for k, r := range t.pending.byKey {
		if !now.Before(r.expires) {
			t.cancel(k)
		}
	}
	if len(t.pending.byKey) == 0 {
		t.pending = newReservations() // a map keeps its largest size
	}
}
