package records

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/wire"
)

// RestoreMark is the key of a record that a restore leaves in the store, until the relay has cancelled its invites.
const RestoreMark = "unvouched"

// A DB is the tables and the audit log of one store. It is safe for concurrent use once
// [DB.Started] has been called.
type DB struct {
	store     Store
	log       *slog.Logger
	unlock    func() // ends the lock that Open took
	followers []func([]Record)
	snapshot  []Record // the store as Open found it, until Started
}

// Open reads a store. It keeps the cluster lock, so that parts can write while they load, until
// [DB.UnlockEarly], [DB.Started] or [DB.Close].
func Open(store Store, log *slog.Logger) (*DB, error) {
	unlock, err := store.Lock(nil)
	db := &DB{store: store, log: log, unlock: sync.OnceFunc(unlock)}
	if err == nil {
		db.snapshot, err = store.All()
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return db, nil
}

// UnlockEarly lets other processes write while a table that takes seconds to load does so.
// What they write reaches the followers at the first [DB.Lock] or [DB.Sync], so neither may be
// called from here until [DB.Started].
func (db *DB) UnlockEarly() { db.unlock() }

// Started says that every part has called [DB.Load] and [DB.Follow].
func (db *DB) Started() {
	db.unlock()
	db.snapshot = nil
}

// Close releases the store.
func (db *DB) Close() error {
	db.unlock()
	return db.store.Close()
}

// Lock returns once no other process can write, and the followers have been given all that was
// written. So the caller may hold no mutex that a follower takes, unless it has this lock already:
// the goroutines of one process share it. Call unlock also after an error, which every write
// until then repeats. A write that depends on no other record needs no lock.
func (db *DB) Lock() (unlock func(), _ error) { return db.store.Lock(db.apply) }

// Sync gives the followers what other processes have written. It fails unless most of the NATS
// servers answer.
func (db *DB) Sync() error { return db.store.Sync(db.apply) }

// Load gives each reader in turn the records that its table had at [Open], in the order of their
// keys. It stops at a damaged record.
func (db *DB) Load(readers ...Reader) error {
	for _, reader := range readers {
		for _, r := range db.snapshot {
			if _, err := reader.read(r); err != nil {
				return fmt.Errorf("the store's record %s is damaged: %w; restore a backup", r.Key, err)
			}
		}
	}
	return nil
}

// LoadOrSkip is [DB.Load] for a table that a relay can do without. It logs a damaged record
// with the warning, and goes on.
func (db *DB) LoadOrSkip(warning string, reader Reader) {
	for _, r := range db.snapshot {
		if _, err := reader.read(r); err != nil {
			db.log.Warn(warning, "key", r.Key, "error", err)
		}
	}
}

// Follow gives readers what other processes write to their tables after [Open],
// in the order of writing. A damaged record is logged and skipped.
//
// Records come in batches. If update is not nil, it is called for each batch, and must call read
// once. It can so hold the owner's mutex meanwhile, and do afterwards what a change calls for.
func (db *DB) Follow(update func(read func() (changed bool)), readers ...Reader) {
	db.followers = append(db.followers, func(batch []Record) {
		read := func() bool { return db.readBatch(batch, readers) }
		switch {
		case !concerns(batch, readers):
		case update == nil:
			read()
		default:
			update(read)
		}
	})
}

func concerns(batch []Record, readers []Reader) bool {
	return slices.ContainsFunc(batch, func(r Record) bool {
		return slices.ContainsFunc(readers, func(reader Reader) bool { return strings.HasPrefix(r.Key, reader.prefix) })
	})
}

func (db *DB) readBatch(batch []Record, readers []Reader) (anyChanged bool) {
	for _, r := range batch {
		for _, reader := range readers {
			changed, err := reader.read(r)
			if err != nil {
				db.log.Error("cannot read what another process has stored; run one version of weir", "key", r.Key, "error", err)
			}
			anyChanged = anyChanged || changed
		}
	}
	return anyChanged
}

// apply serves the followers in the order in which they were built.
func (db *DB) apply(batch []Record) {
	for _, follow := range db.followers {
		follow(batch)
	}
}

// Refusal logs a failure of the store, and returns what to tell a client, who is not to learn the
// relay's paths. It returns nil for nil.
func (db *DB) Refusal(err error) *wire.Refusal {
	if err == nil {
		return nil
	}
	if errors.Is(err, ErrBusy) {
		return wire.Defer(wire.Unavailable, time.Second, "%v; try again", ErrBusy)
	}
	db.log.Error("the store failed", "error", err)
	return wire.Defer(wire.Unavailable, time.Second, "the relay cannot use its store; its operator should check the log, and the free disk space or the NATS cluster")
}

// LogFailure is [DB.Refusal] for when no client waits for an answer.
func (db *DB) LogFailure(err error) { _ = db.Refusal(err) }
