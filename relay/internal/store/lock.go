package store

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/internal/records"
)

const (
	lockLease = "lock"
	// lockPoll is about how often a process that waits looks again.
	lockPoll = 10 * time.Millisecond
	// fairHold is how long further changes may join at once in a lock that their process holds.
	fairHold = time.Second
)

// A clusterLock lets the processes of a cluster change the records one at a time. Each write names
// the number of the one before, so NATS refuses it if a process has written without the lease.
type clusterLock struct {
	store *Store

	gate    sync.Mutex // is held to take or release the lease
	users   int        // the goroutines of one process share the lock
	lease   *Lease     // nil if it could not be had
	found   uint64     // the number of the last record when the lease was taken
	began   time.Time
	resting time.Time // until then the lease is left to the others

	writing sync.Mutex
	last    uint64 // the number of the last record
	failure error  // that every write repeats until the lock is released
	own     []Span // the confirmed writes that reading has yet to pass, in order

	reading sync.Mutex
	applied atomic.Uint64 // the number of the last record that was read
	history history

	fitting sync.Mutex // is held to change the limits of logs
	share   int64      // the most that the servers have been found to allow a flexible log, or 0
}

// Lock is described at [records.Store].
func (s *Store) Lock(apply func([]records.Record)) (unlock func(), _ error) {
	l := s.lock
	if l == nil {
		return func() {}, nil
	}
	l.awaitFairness()
	found, err := l.enter()
	// A caller that has the lock already must not wait, since it may hold a mutex that apply needs.
	if err != nil || l.applied.Load() >= found {
		return l.leave, err
	}
	if apply == nil {
		l.applied.Store(found)
	} else if err = l.catchUp(apply); err != nil {
		l.fail(err)
	}
	return l.leave, err
}

// awaitFairness keeps changes that overlap from holding the lock for good. It cannot wait for
// long, since its caller may be one of them.
func (l *clusterLock) awaitFairness() {
	for end := time.Now().Add(fairHold / 4); l.overdue() && time.Now().Before(end); {
		time.Sleep(lockPoll)
	}
}

func (l *clusterLock) overdue() bool {
	l.gate.Lock()
	defer l.gate.Unlock()
	return l.users > 0 && time.Since(l.began) > fairHold
}

// enter needs a leave also after an error.
func (l *clusterLock) enter() (found uint64, _ error) {
	l.gate.Lock()
	defer l.gate.Unlock()
	l.users++
	if l.users == 1 {
		l.fail(l.acquire())
		l.began = time.Now()
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.found, l.failure
}

// acquire needs l.gate, and no other user.
func (l *clusterLock) acquire() (err error) {
	s := l.store
	time.Sleep(time.Until(l.resting))
	for end := time.Now().Add(timeout); ; time.Sleep(lockPoll/2 + rand.N(lockPoll)) {
		l.lease, err = s.Acquire(lockLease)
		if !errors.Is(err, records.ErrBusy) || time.Now().After(end) {
			break
		}
	}
	if err != nil {
		return err
	}
	if err := s.checkNotReplaced(); err != nil {
		return err
	}
	end := l.history.end()
	span, err := s.span(recordStream)
	l.found, l.last = span.Last, span.Last
	if err == nil && span.Last < end {
		return l.writeBack(end)
	}
	return err
}

func (l *clusterLock) leave() {
	l.gate.Lock()
	defer l.gate.Unlock()
	l.users--
	if l.users > 0 || l.lease == nil {
		return
	}
	if l.last > l.found {
		l.store.Bus.notifyChanged()
	}
	l.lease.Release()
	l.history.save()
	l.resting = time.Now().Add(min(time.Since(l.began), 2*lockPoll))
}

func (l *clusterLock) fail(err error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.failure = err
}

// write takes the lock if its caller has not, but applies nothing.
func (l *clusterLock) write(r records.Record, with sealer) error {
	_, _ = l.enter()
	defer l.leave()
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.failure != nil {
		return l.failure
	}
	if l.failure = l.append(r, with); l.failure != nil {
		return l.failure
	}
	if n := len(l.own); n > 0 && l.own[n-1].Last == l.last-1 {
		l.own[n-1].Last = l.last
	} else {
		l.own = append(l.own, Span{l.last, l.last})
	}
	return nil
}
