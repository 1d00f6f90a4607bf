package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
)

const (
	// leaseBucket has a key for each lease. The value is the holder's name, or empty.
	leaseBucket   = "weir-leases"
	leaseStream   = "KV_" + leaseBucket
	leaseSubjects = "$KV." + leaseBucket + "."
	// leaseTTL is how long NATS keeps a key that is not written again.
	leaseTTL      = 2 * time.Second
	renewEvery    = leaseTTL / 4
	maxLeaseBytes = 64 << 10
)

// A Lease is held by one process of a cluster, until that releases it or cannot renew it. A frozen
// process learns of the loss late, so what must never overlap also needs a sequence number.
type Lease struct {
	store    *Store
	key      string
	revision uint64 // of the key
	lost     atomic.Bool
	stop     context.CancelFunc
	renewer  sync.WaitGroup
}

// openLeases makes the bucket if need be, since nothing in it lasts.
func (s *Store) openLeases() error {
	return s.do(context.Background(), "open", func(ctx context.Context) (err error) {
		s.leases, err = s.js.KeyValue(ctx, leaseBucket)
		if errors.Is(err, jetstream.ErrBucketNotFound) {
			like := s.records.CachedInfo().Config // which has a size only if the account needs one
			s.leases, err = s.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{
				Bucket: leaseBucket, TTL: leaseTTL, Replicas: like.Replicas, MaxBytes: min(like.MaxBytes, maxLeaseBytes),
			})
		}
		return err
	})
}

// Acquire takes a lease that this process does not hold, and renews it until [Lease.Release].
// While another process holds the lease, the error wraps [records.ErrBusy].
func (s *Store) Acquire(key string) (*Lease, error) {
	l := &Lease{store: s, key: key}
	err := s.do(context.Background(), "change", l.claim)
	if errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		err = s.explain("change", records.ErrBusy)
	}
	if err != nil {
		return nil, err
	}
	held, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.renewer.Go(func() { l.renew(held) })
	return l, nil
}

// claim reads the revision anew, since a write that timed out may have taken effect. Any replica
// may answer the read, but only the leader judges the write.
func (l *Lease) claim(ctx context.Context) error {
	leases, self := l.store.leases, l.store.Bus.name
	var revision uint64
	switch entry, err := leases.Get(ctx, l.key); {
	case errors.Is(err, jetstream.ErrKeyNotFound):
	case err != nil:
		return err
	case len(entry.Value()) > 0 && string(entry.Value()) != self:
		return records.ErrBusy
	default:
		revision = entry.Revision()
	}
	revision, err := leases.Update(ctx, l.key, []byte(self), revision)
	l.revision = max(l.revision, revision)
	return err
}

// renew gives up only to another holder, so that a lease outlasts an election among the NATS servers.
// It does not go through [Store.do], which waits for as long as [Store.All] reads.
func (l *Lease) renew(held context.Context) {
	for !l.Lost() && async.Sleep(held, renewEvery) {
		ctx, cancel := context.WithTimeout(context.Background(), leaseTTL)
		l.lost.Store(errors.Is(l.claim(ctx), records.ErrBusy))
		cancel()
	}
}

// Lost reports whether another process has been seen to hold the lease.
func (l *Lease) Lost() bool { return l.lost.Load() }

// Release lets another process have the lease.
func (l *Lease) Release() {
	l.stop()
	l.renewer.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), leaseTTL)
	defer cancel()
	_, _ = l.store.leases.Update(ctx, l.key, nil, l.revision) // the key expires anyway
}
