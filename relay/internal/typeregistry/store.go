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
	keyPrefix  = "type."
	maxDoubted = 1024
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
func (c *Registry) Load(now time.Time, records []records.Record) {
	var verifying errgroup.Group
	verifying.SetLimit(runtime.GOMAXPROCS(0))
	for _, r := range records {
		if !strings.HasPrefix(r.Key, keyPrefix) {
			continue
		}
		verifying.Go(func() error {
			t, err := c.read(now, r)
			c.mu.Lock()
			defer c.mu.Unlock()
			if err == nil {
				c.takeStored(now, t)
			} else if c.unsaved[r.Key] = true; !errors.Is(err, typerecord.ErrEnded) {
				c.setup.Log.Warn("a stored type no longer counts, and is dropped", "key", r.Key, "why", err)
			}
			return nil
		})
	}
	_ = verifying.Wait() // none fails
}

func (c *Registry) read(now time.Time, stored records.Record) (*typerecord.Type, error) {
	r, err := typerecord.Decode(stored.Value)
	if err != nil {
		return nil, err
	}
	if keyOf(r.Name()) != stored.Key {
		return nil, fmt.Errorf("%w: it is under another name's key", typerecord.ErrForged)
	}
	if e := c.shelf.get(r.Name()); e != nil && e.Same(r) {
		return e.Type, nil
	}
	return c.open(now, r)
}

// Apply takes in what another process of this relay has written to their store, and ignores
// keys that are not the catalog's. A nil Value is a deletion. The store is written only if
// this process holds something better: a record that outranks r, or one that still counts
// where r has none. So a deletion that crossed a newer write loses nothing.
func (c *Registry) Apply(now time.Time, r records.Record) {
	if !strings.HasPrefix(r.Key, keyPrefix) {
		return
	}
	t, err := c.read(now, r)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.doubted, r.Key)
	switch e := c.shelf.byKey[r.Key]; {
	case err == nil:
		c.takeStored(now, t)
	case r.Value != nil && !errors.Is(err, typerecord.ErrForged) && !errors.Is(err, typerecord.ErrEnded):
		// The other process may have been the first to hear of a new root.
		if len(c.doubted) < maxDoubted {
			c.doubted[r.Key] = r.Value
		}
	case e == nil:
	case c.current(now, e.Name) != nil:
		c.unsaved[r.Key] = true
		c.Recheck()
	default:
		c.drop(e)
		if delete(c.unsaved, r.Key); !now.Before(e.End) {
			c.setup.Ended(e.Name, e.Since)
		}
	}
}

// takeStored merges a record that is in the store. It needs c.mu.
func (c *Registry) takeStored(now time.Time, t *typerecord.Type) {
	if best := c.merge(now, t); best != nil {
		c.adopt(now, best, identity.ID{})
	}
	if e := c.shelf.get(t.Name); e == nil || !e.Same(t.Record()) {
		c.unsaved[keyOf(t.Name)] = true
		c.Recheck()
	}
}

func (c *Registry) retryDoubted(now time.Time) {
	c.mu.RLock()
	doubted := maps.Clone(c.doubted)
	c.mu.RUnlock()
	for key, value := range doubted {
		c.Apply(now, records.Record{Key: key, Value: value})
	}
}

// Flush stores all that was heard. Call it after [Catalog.Run] and the links have ended.
func (c *Registry) Flush() { c.save(context.Background()) }

// save writes behind the memory, so that no link waits for the disk. It reports false if the store fails.
func (c *Registry) save(ctx context.Context) bool {
	c.mu.Lock()
	keys := c.unsaved
	c.unsaved = map[string]bool{}
	c.mu.Unlock()
	for key := range keys {
		if ctx.Err() != nil {
			break
		}
		if err := c.saveKey(key); err != nil {
			c.setup.Log.Warn("cannot store an owned type; check the free disk space", "error", err)
			break
		}
		delete(keys, key)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.Copy(c.unsaved, keys)
	return len(keys) == 0
}

// beginSaving makes the caller the only writer in any of the relay's processes. It must hold
// no lock, and call done also after an error.
func (c *Registry) beginSaving() (done func(), _ error) {
	endTurn, err := c.setup.Store.Lock()
	c.saving.Lock()
	return func() { c.saving.Unlock(); endTurn() }, err
}

func (c *Registry) saveKey(key string) error {
	done, err := c.beginSaving()
	defer done()
	if err != nil {
		return err
	}
	c.mu.RLock()
	e := c.shelf.byKey[key]
	c.mu.RUnlock()
	if e == nil {
		return c.setup.Store.Delete(key)
	}
	return c.setup.Store.Put(key, e.Record().Encode())
}
