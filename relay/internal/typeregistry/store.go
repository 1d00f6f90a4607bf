package typeregistry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/typerecord"
)

const maxUnverified = 1024

// keyOf is a hash, since a name can be as long as a whole key, and has both cases.
func keyOf(name string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(name))) }

// Load takes in the stored types, and from then on what other processes store. It leaves to be
// deleted what no longer counts. If that counts again, neighbours will send it again.
func (reg *Registry) Load(now time.Time) {
	usages := reg.publishers.stored.Reader(reg.publishers.read)
	reg.setup.Records.LoadOrSkip("cannot read who publishes a type, so that is learned anew", usages)
	var verifying errgroup.Group
	verifying.SetLimit(runtime.GOMAXPROCS(0))
	_ = reg.setup.Records.Load(reg.stored.Reader(func(key string, text *jsontext.Value) (bool, error) {
		verifying.Go(func() error { reg.load(now, key, *text); return nil })
		return false, nil
	}))
	_ = verifying.Wait() // neither can fail
	reg.setup.Records.Follow(nil, usages, reg.stored.Reader(func(key string, text *jsontext.Value) (bool, error) {
		reg.follow(time.Now(), key, *cmp.Or(text, new(jsontext.Value)))
		return false, nil
	}))
}

func (reg *Registry) load(now time.Time, key string, text []byte) {
	t, err := reg.read(now, key, text)
	reg.mu.Lock()
	defer reg.mu.Unlock()
	if err == nil {
		reg.takeStored(now, t)
		return
	}
	reg.unsaved[key] = true
	r, _ := typerecord.Decode(text) // err says if that fails
	if errors.Is(err, typerecord.ErrEnded) {
		reg.warnings.ended(r.Name())
	} else {
		reg.warnings.lost("a stored type no longer counts, and is dropped", "type", r.Name(), "key", "type."+key, "why", err)
	}
}

func (reg *Registry) read(now time.Time, key string, text []byte) (*typerecord.Type, error) {
	r, err := typerecord.Decode(text)
	if err != nil {
		return nil, err
	}
	if keyOf(r.Name()) != key {
		return nil, fmt.Errorf("%w: it is under another name's key", typerecord.ErrForged)
	}
	if e := reg.table.Get(r.Name()); e != nil && e.Same(r) {
		return e.Type, nil
	}
	return reg.open(now, r)
}

// follow takes in what another process has stored, which is nil for a deletion. The store is
// written only if this process holds something better: a record that outranks the stored one, or
// that still counts where none is stored. So a deletion that crossed a newer write loses nothing.
func (reg *Registry) follow(now time.Time, key string, text []byte) {
	t, err := reg.read(now, key, text)
	reg.mu.Lock()
	defer reg.mu.Unlock()
	delete(reg.unverified, key)
	switch e := reg.index.byKey[key]; {
	case err == nil:
		reg.takeStored(now, t)
	case !errors.Is(err, typerecord.ErrForged) && !errors.Is(err, typerecord.ErrEnded):
		// The other process may have been the first to hear of a new root.
		if len(reg.unverified) < maxUnverified {
			reg.unverified[key] = text
		}
	case e == nil:
	case reg.current(now, e.Name) != nil:
		reg.saveSoon(key)
	default:
		reg.drop(e)
		delete(reg.unsaved, key)
		if !now.Before(e.End) {
			reg.ending = append(reg.ending, e.Type)
			reg.Recheck()
		}
	}
}

// takeStored merges a record that is in the store. It needs reg.mu.
func (reg *Registry) takeStored(now time.Time, t *typerecord.Type) {
	old := reg.table.Get(t.Name)
	e := kind{reg}.Merge(now, old, reg.newEntry(t))
	if e != old {
		reg.table.Put(e)
		reg.table.Spread(e, identity.ID{})
		reg.noteChange(now, old, e)
	}
	if e == nil || !e.Same(t.Record()) {
		reg.saveSoon(keyOf(t.Name))
	}
}

// saveSoon needs reg.mu.
func (reg *Registry) saveSoon(key string) {
	reg.unsaved[key] = true
	reg.Recheck()
}

func (reg *Registry) retryUnverified(now time.Time) {
	reg.mu.RLock()
	unverified := maps.Clone(reg.unverified)
	reg.mu.RUnlock()
	for key, text := range unverified {
		reg.follow(now, key, text)
	}
}

// Flush stores all that was heard. Call it after [Registry.Run] and the links have ended.
func (reg *Registry) Flush() {
	reg.save(context.Background())
	reg.setup.Records.LogFailure(reg.publishers.save(context.Background()))
}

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
	unlock, err := reg.setup.Records.Lock()
	reg.saving.Lock()
	return func() { reg.saving.Unlock(); unlock() }, err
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
		return reg.stored.Delete(key)
	}
	return reg.stored.Put(key, e.Record().Encode())
}
