package relay

import (
	"context"
	"log/slog"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/relay/internal/store"
)

// The reasons for which only a running relay can read a home's store.
var (
	ErrStoreOnCluster = store.ErrOnCluster
	ErrStoreChanging  = store.ErrChanging
)

// A Snapshot is a temporary copy of a stopped relay's store. It is for `weir backup`,
// and may change in any release.
type Snapshot struct{ store *store.Store }

// TakeSnapshot leaves the store as it is, and keeps no relay from starting there. It logs any damage.
func TakeSnapshot(ctx context.Context, h *home.Home, withLogs bool, log *slog.Logger) (*Snapshot, error) {
	s, err := store.Snapshot(ctx, h.StoreDir(), withLogs, log)
	if err != nil {
		return nil, err
	}
	return &Snapshot{s}, nil
}

// Records returns the records and the audit log.
func (s *Snapshot) Records() ([]admin.Record, error) { return records.Backup(s.store) }

// Logs describes every log.
func (s *Snapshot) Logs() ([]admin.Log, error) { return s.store.Logs() }

// Entries yields the entries that a log has from First to Last, with their numbers.
func (s *Snapshot) Entries(of admin.Log, yield func(seq uint64, entry []byte) bool) error {
	return s.store.Entries(of, yield)
}

// Close removes the copy.
func (s *Snapshot) Close() error { return s.store.Close() }
