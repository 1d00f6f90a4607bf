package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"time"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay"
)

const (
	// probeTimeout is how long a relay that does not run in this home gets to answer from elsewhere.
	probeTimeout = 3 * time.Second
	// entriesPage is about how many bytes of a log are read from a snapshot at once.
	entriesPage = 4 << 20
)

// A storeReader reads a home's store for a backup: through its relay, or else from a snapshot.
type storeReader struct {
	*session
	withEvents bool
	snapshot   *relay.Snapshot // nil while the relay answers
}

// readRecords returns the lines that a restored relay loads. A relay may start or stop meanwhile.
func (r *storeReader) readRecords(ctx context.Context) ([]byte, error) {
	if r.home.Running() && !r.home.Credential().Has(identity.RoleAdmin) {
		return r.readBesideRelay(ctx)
	}
	var (
		records []admin.Record
		onDisk  error // why the last try for a snapshot failed
	)
	err := retry(r.timeout, func(dialling context.Context) (unanswered error) {
		if ctx.Err() != nil {
			return errInterrupted
		}
		if !r.home.Running() && onDisk == nil {
			var cancel func()
			dialling, cancel = context.WithTimeout(dialling, probeTimeout)
			defer cancel()
		}
		if records, unanswered = r.askRelay(ctx, dialling); unanswered == nil || r.home.Running() {
			onDisk = nil
			return unanswered
		}
		records, onDisk = r.readSnapshot(ctx)
		switch {
		case errors.Is(onDisk, relay.ErrStoreOnCluster):
			return unanswered
		case errors.Is(onDisk, relay.ErrStoreChanging):
			return wire.Defer(wire.Unavailable, 0, "%v, and does not answer at %s", onDisk, r.address)
		case onDisk == nil:
			note("The relay is not running, so its store is read from the disk.")
		}
		return nil
	})
	if errors.Is(onDisk, relay.ErrStoreOnCluster) {
		return nil, fmt.Errorf("%w, which only a running relay can read; start one, or name it with --relay: %w", onDisk, err)
	}
	if err := cmp.Or(err, onDisk); err != nil {
		return nil, fmt.Errorf("reading the store: %w", err)
	}
	return jsonLines(records...)
}

func (r *storeReader) readSnapshot(ctx context.Context) (_ []admin.Record, err error) {
	if r.snapshot, err = relay.TakeSnapshot(ctx, r.home, r.withEvents, stderr.detach(false, slog.LevelWarn)); err != nil {
		return nil, err
	}
	return r.snapshot.Records()
}

// readBesideRelay is for the home of a relay that has no admin, which its relay would refuse. It waits for a pause in the writes.
func (r *storeReader) readBesideRelay(ctx context.Context) ([]byte, error) {
	var records []admin.Record
	err := retry(r.timeout, func(context.Context) (err error) {
		if records, err = r.readSnapshot(ctx); errors.Is(err, relay.ErrStoreChanging) {
			return wire.Defer(wire.Unavailable, 0, "%v, and this home is no admin that could ask it; try at a quieter time, or stop the relay", err)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the store: %w", err)
	}
	return jsonLines(records...)
}

// askRelay limits only the connecting by dialling, since the answer takes as long as the store is.
func (r *storeReader) askRelay(ctx, dialling context.Context) (records []admin.Record, _ error) {
	ours, err := r.home.Credentials()
	if err != nil {
		return nil, err
	}
	// A relay that has just started may have another port.
	if r.address, err = r.relayAddress(r.home.RelayAddress()); err != nil {
		return nil, err
	}
	err = r.attempt(dialling, func(_ context.Context, conn *adminclient.Conn) error {
		status, err := doOne(ctx, conn, admin.Status, admin.None{})
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(ours, func(c *identity.Credential) bool { return c.ID() == status.Relay }) {
			return badInputf("the relay at %s belongs to another home; name this one's with --relay", r.address)
		}
		records, err = adminclient.Do(ctx, conn, admin.Backup, admin.None{})
		return err
	})
	return records, err
}

func (r *storeReader) close() {
	if r.snapshot == nil {
		return
	}
	if err := r.snapshot.Close(); err != nil {
		note("warning: %v", err)
	}
}

// events yields each log up to where it ended at the start, a few megabytes at a time.
func (r *storeReader) events(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		logs, err := r.logs()
		for _, l := range logs {
			records := []admin.Record{{Log: &l}}
			for len(records) > 0 && err == nil {
				if !yield(jsonLines(records...)) {
					return
				}
				if records, err = r.entries(&l); ctx.Err() != nil {
					err = errInterrupted
				}
			}
		}
		if err != nil {
			yield(nil, fmt.Errorf("reading the retained events: %w", err))
		}
	}
}

func (r *storeReader) logs() ([]admin.Log, error) {
	if r.snapshot != nil {
		return r.snapshot.Logs()
	}
	return call(r.session, admin.Logs, admin.None{})
}

// entries returns a log's first entries, and moves its First past them.
func (r *storeReader) entries(l *admin.Log) (records []admin.Record, _ error) {
	pieces, err := r.pieces(*l)
	for _, p := range pieces {
		if p.Seq >= l.First || len(records) == 0 {
			records, l.First = append(records, admin.Record{}), p.Seq+1
		}
		last := &records[len(records)-1]
		last.Entry = append(last.Entry, p.Data...)
	}
	return records, err
}

func (r *storeReader) pieces(l admin.Log) (pieces []admin.LogPiece, _ error) {
	if r.snapshot == nil {
		return call(r.session, admin.ReadLog, l)
	}
	size := 0
	err := r.snapshot.Entries(l, func(seq uint64, entry []byte) bool {
		pieces = append(pieces, admin.LogPiece{Seq: seq, Data: entry})
		size += len(entry)
		return size < entriesPage
	})
	return pieces, err
}
