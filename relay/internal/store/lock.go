package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/internal/records"
)

const (
	turnKey = "turn"
	// turnHeader names the process whose turn goes on after this message.
	turnHeader = "Weir-Turn"
	// turnPoll is about how often a process that waits looks again.
	turnPoll = 10 * time.Millisecond
	// fairTurn is how long further changes may join a turn at once.
	fairTurn = time.Second
	// followBatch bounds the records that are applied at once.
	followBatch = 256
)

// clusterLock lets the processes of a site change its records one at a time. Each write names the
// number of the one before, so NATS refuses those of a process whose turn has been taken.
type clusterLock struct {
	store *Store

	gate    sync.Mutex // is held to begin or end a turn
	users   int        // of the turn, which the goroutines of one process share
	first   uint64     // the number of its first message
	began   time.Time
	resting time.Time // until then it is the others' turn

	writing sync.Mutex
	last    uint64 // the number of the turn's latest message
	failure error  // that has spoilt the turn
	own     []Span // the confirmed messages that reading has yet to pass, in order

	reading sync.Mutex
	read    atomic.Uint64 // the records up to here have been applied
	apply   func([]records.Record)
}

// Lock returns once no other process can change the records, and what they have changed has been
// applied. So no lock that applying needs may be held, except within another turn. done must be
// called also after an error, which every write until then shares.
func (s *Store) Lock() (done func(), _ error) {
	t := s.lock
	if t == nil {
		return func() {}, nil
	}
	t.letEnd()
	first, err := t.enter()
	if err == nil {
		if err = t.catchUp(first); err != nil {
			t.spoil(err)
		}
	}
	return t.leave, err
}

// Follow has apply called, by [Store.Lock] and [Store.Sync], with what other processes change after
// the turn under way. Records come in the order of their writing, less any that has been replaced.
func (s *Store) Follow(apply func([]records.Record)) {
	if t := s.lock; t != nil {
		t.reading.Lock()
		defer t.reading.Unlock()
		t.writing.Lock()
		defer t.writing.Unlock()
		t.apply, t.own = apply, nil
		t.read.Store(t.last)
	}
}

// Sync applies what other processes have changed. It fails unless the cluster has a majority.
func (s *Store) Sync() error {
	if err := s.checkNotReplaced(); err != nil {
		return err
	}
	t := s.lock
	t.reading.Lock()
	defer t.reading.Unlock()
	return t.readOn()
}

// letEnd keeps changes that overlap from holding the turn for good. It cannot wait for long,
// since its caller may be within that turn.
func (t *clusterLock) letEnd() {
	overdue := func() bool {
		t.gate.Lock()
		defer t.gate.Unlock()
		return t.users > 0 && time.Since(t.began) > fairTurn
	}
	for end := time.Now().Add(fairTurn / 4); overdue() && time.Now().Before(end); {
		time.Sleep(turnPoll)
	}
}

// enter returns the number at which the turn began.
func (t *clusterLock) enter() (first uint64, _ error) {
	t.gate.Lock()
	defer t.gate.Unlock()
	if t.users++; t.users == 1 {
		time.Sleep(time.Until(t.resting))
		t.store.Bus.inTurn.Store(true)
		err := t.take()
		for end := time.Now().Add(timeout); errors.Is(err, records.ErrBusy) && time.Now().Before(end); err = t.take() {
			time.Sleep(turnPoll/2 + rand.N(turnPoll))
		}
		t.spoil(err)
		t.began = time.Now()
	}
	t.writing.Lock()
	defer t.writing.Unlock()
	return t.first, t.failure
}

func (t *clusterLock) take() error {
	s := t.store
	if err := s.checkNotReplaced(); err != nil {
		return err
	}
	span, err := s.span(recordStream)
	if err != nil {
		return err
	}
	m, err := s.lastOf(recordPrefix + ">")
	if err != nil {
		return err
	}
	if m != nil && s.Bus.stillInTurn(m.Header.Get(turnHeader)) {
		return s.explain("change", records.ErrBusy)
	}
	t.writing.Lock()
	defer t.writing.Unlock()
	t.last = span.Last
	err = t.publish(&nats.Msg{Subject: recordPrefix + turnKey}, s.Bus.name)
	if t.first = t.last; !errors.Is(err, ErrConflict) {
		return err
	}
	return s.explain("change", records.ErrBusy)
}

func (t *clusterLock) leave() {
	t.gate.Lock()
	defer t.gate.Unlock()
	if t.users--; t.users > 0 {
		return
	}
	t.writing.Lock()
	defer t.writing.Unlock()
	if t.failure == nil {
		_ = t.publish(&nats.Msg{Subject: recordPrefix + turnKey}, "") // whoever waits can also ask
	}
	t.store.Bus.inTurn.Store(false)
	if t.last > t.first+1 {
		t.store.Bus.notifyChanged()
	}
	t.resting = time.Now().Add(min(time.Since(t.began), 2*turnPoll))
}

func (t *clusterLock) spoil(err error) {
	t.writing.Lock()
	defer t.writing.Unlock()
	t.failure = err
}

// write needs no turn of its caller's, if the record does not depend on others.
func (t *clusterLock) write(m *nats.Msg) error {
	_, _ = t.enter()
	defer t.leave()
	t.writing.Lock()
	defer t.writing.Unlock()
	if t.failure == nil {
		m.Data = t.store.sealer.seal(m.Data, recordAssociatedData(m.Subject, m.Header, t.last+1))
		t.failure = t.publish(m, t.store.Bus.name)
	}
	return t.failure
}

// publish needs t.writing.
func (t *clusterLock) publish(m *nats.Msg, holder string) error {
	if m.Header == nil {
		m.Header = nats.Header{}
	}
	m.Header.Set(turnHeader, holder)
	seq, err := t.store.publish(m, jetstream.WithExpectLastSequence(t.last))
	if err != nil {
		return err
	}
	if n := len(t.own); n > 0 && t.own[n-1].Last == t.last {
		t.own[n-1].Last = seq
	} else {
		t.own = append(t.own, Span{seq, seq})
	}
	t.last = seq
	return nil
}

// catchUp has nothing to wait for within another turn, whose locks applying may need.
func (t *clusterLock) catchUp(first uint64) error {
	if t.read.Load() >= first {
		return nil
	}
	t.reading.Lock()
	defer t.reading.Unlock()
	return t.readOn()
}

// readOn needs t.reading.
func (t *clusterLock) readOn() (err error) {
	for more := t.apply != nil; more && err == nil; {
		var batch []records.Record
		at := t.read.Load()
		for len(batch) < followBatch && more {
			var m *jetstream.RawStreamMsg
			at = max(at, t.pastOwn(at+1))
			m, err = t.store.fetch(func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
				return t.store.records.GetMsg(ctx, at+1, jetstream.WithGetMsgSubject(recordPrefix+">"))
			})
			if more = m != nil; !more {
				break
			}
			own := t.pastOwn(m.Sequence)
			if at = max(m.Sequence, own); own == 0 {
				if r, ok := t.store.record(m.Subject, m.Header, m.Sequence, m.Data); ok {
					batch = append(batch, r)
				}
			}
		}
		if len(batch) > 0 {
			t.apply(batch)
		}
		t.read.Store(at)
	}
	return err
}

// pastOwn returns the end of the run of this process's confirmed writes that has a number,
// or 0. A write that took effect although it failed is applied like another's.
func (t *clusterLock) pastOwn(seq uint64) uint64 {
	t.writing.Lock()
	defer t.writing.Unlock()
	for len(t.own) > 0 && t.own[0].Last < seq {
		t.own = t.own[1:]
	}
	if len(t.own) > 0 && t.own[0].First <= seq {
		return t.own[0].Last
	}
	return 0
}
