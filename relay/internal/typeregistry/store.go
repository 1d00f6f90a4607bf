package typeregistry

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/typerecord"
)

const (
	keyPrefix     = "type."
	maxUnverified = 1024
)

// A Store keeps records, and returns only once they are safe.
type Store interface {
	// Lock keeps other processes from writing until done, once what they wrote has been applied.
	Lock() (done func(), _ error)
	Put(key string, value []byte) error
	Delete(key string) error
}

// keyOf is a hash, since a name can be as long as a whole key, and has both cases.
func keyOf(name string) string { return fmt.Sprintf("%s%.16x", keyPrefix, sha256.Sum256([]byte(name))) }

// Load takes in the types among records, before any other use. It leaves to be deleted what no
// longer counts. If that does again, neighbours will say it again.
func (reg *Registry) Load(now time.Time, stored []records.Record) {
	var verifying errgroup.Group
	verifying.SetLimit(runtime.GOMAXPROCS(0))
	for _, r := range stored {
		if !strings.HasPrefix(r.Key, keyPrefix) {
			continue
		}
		verifying.Go(func() error {
			t, err := reg.read(now, r)
			reg.mu.Lock()
			defer reg.mu.Unlock()
			if err == nil {
				reg.takeStored(now, t)
			} else if reg.unsaved[r.Key] = true; !errors.Is(err, typerecord.ErrEnded) {
				reg.setup.Log.Warn("a stored type no longer counts, and is dropped", "key", r.Key, "why", err)
			}
			return nil
		})
	}
	_ = verifying.Wait() // none fails
}

func (reg *Registry) read(now time.Time, stored records.Record) (*typerecord.Type, error) {
	r, err := typerecord.Decode(stored.Value)
	if err != nil {
		return nil, err
	}
	if keyOf(r.Name()) != stored.Key {
		return nil, fmt.Errorf("%w: it is under another name's key", typerecord.ErrForged)
	}
	if e := reg.index.get(r.Name()); e != nil && e.Same(r) {
		return e.Type, nil
	}
	return reg.open(now, r)
}

// Apply takes in what another process of this relay has written to their store, and ignores
// keys that are not the catalog's. A nil Value is a deletion. The store is written only if
// this process holds something better: a record that outranks r, or one that still counts
// where r has none. So a deletion that crossed a newer write loses nothing.
func (reg *Registry) Apply(now time.Time, r records.Record) {
	if !strings.HasPrefix(r.Key, keyPrefix) {
		return
	}
	t, err := reg.read(now, r)
	reg.mu.Lock()
	defer reg.mu.Unlock()
	delete(reg.unverified, r.Key)
	switch e := reg.index.byKey[r.Key]; {
	case err == nil:
		reg.takeStored(now, t)
	case r.Value != nil && !errors.Is(err, typerecord.ErrForged) && !errors.Is(err, typerecord.ErrEnded):
		// The other process may have been the first to hear of a new root.
		if len(reg.unverified) < maxUnverified {
			reg.unverified[r.Key] = r.Value
		}
	case e == nil:
	case reg.current(now, e.Name) != nil:
		reg.unsaved[r.Key] = true
		reg.Recheck()
	default:
		reg.drop(e)
		if delete(reg.unsaved, r.Key); !now.Before(e.End) {
			reg.setup.Ended(e.Name, e.Since)
		}
	}
}

// takeStored merges a record that is in the store. It needs reg.mu.
func (reg *Registry) takeStored(now time.Time, t *typerecord.Type) {
	if best := reg.merge(now, t); best != nil {
		reg.adopt(now, best, identity.ID{})
	}
	if e := reg.index.get(t.Name); e == nil || !e.Same(t.Record()) {
		reg.unsaved[keyOf(t.Name)] = true
		reg.Recheck()
	}
}

func (reg *Registry) retryUnverified(now time.Time) {
	reg.mu.RLock()
	doubted := maps.Clone(reg.unverified)
	reg.mu.RUnlock()
	for key, value := range doubted {
		reg.Apply(now, records.Record{Key: key, Value: value})
	}
}

// Flush stores all that was heard. Call it after [Catalog.Run] and the links have ended.
func (reg *Registry) Flush() { reg.save(context.Background()) }

// save writes behind the memory, so that no link waits for the disk. It reports false if the store fails.
func (reg *Registry) save(ctx context.Context) bool {
	reg.mu.Lock()
	keys := reg.unsaved
	reg.unsaved = map[string]bool{}
	reg.mu.Unlock()
	for key := range keys {
		if ctx.Err() != nil {
			break
		}
		if err := reg.saveKey(key); err != nil {
			reg.setup.Log.Warn("cannot store an owned type; check the free disk space", "error", err)
			break
		}
		delete(keys, key)
	}
	reg.mu.Lock()
	defer reg.mu.Unlock()
	maps.Copy(reg.unsaved, keys)
	return len(keys) == 0
}

// beginSaving makes the caller the only writer in any of the relay's processes. It must hold
// no lock, and call done also after an error.
func (reg *Registry) beginSaving() (done func(), _ error) {
	endTurn, err := reg.setup.Store.Lock()
	reg.saving.Lock()
	return func() { reg.saving.Unlock(); endTurn() }, err
}

func (reg *Registry) saveKey(key string) error {
	done, err := reg.beginSaving()
	defer done()
	if err != nil {
		return err
	}
	reg.mu.RLock()
	e := reg.index.byKey[key]
	reg.mu.RUnlock()
	if e == nil {
		return reg.setup.Store.Delete(key)
	}
	return reg.setup.Store.Put(key, e.Record().Encode())
}
