package authority

import (
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/store"
)

// The kinds of record. A key is the kind, then an id.
const (
	holderKey     = "holder."
	inviteKey     = "invite."
	trustedKey    = "trusted."
	revocationKey = "revocation."
	partnerKey    = "partner."
	formerKey     = "former."
	hearsayKey    = "hearsay." // there is one, of the id "trust"
	saidKey       = "said."
	renewalKey    = "renewal." // there is one, of the id "relay"
)

// A Store keeps records, and returns only once they are safe.
type Store interface {
	Put(key string, value []byte) error
	Delete(key string) error
	Get(key string) ([]byte, error)
	All() ([]store.Record, error)
	Append(entry []byte) error
	Last(n int) ([][]byte, error)
	Close() error
	// Turn is as in [store.Store].
	Turn() (done func(), _ error)
}

// NoStore is the Store of a relay without a home. It keeps nothing.
type NoStore struct{}

func (NoStore) Put(string, []byte) error     { return nil }            //nolint:revive // as Store
func (NoStore) Delete(string) error          { return nil }            //nolint:revive // as Store
func (NoStore) Get(string) ([]byte, error)   { return nil, nil }       //nolint:revive // as Store
func (NoStore) All() ([]store.Record, error) { return nil, nil }       //nolint:revive // as Store
func (NoStore) Append([]byte) error          { return nil }            //nolint:revive // as Store
func (NoStore) Last(int) ([][]byte, error)   { return nil, nil }       //nolint:revive // as Store
func (NoStore) Close() error                 { return nil }            //nolint:revive // as Store
func (NoStore) Turn() (func(), error)        { return func() {}, nil } //nolint:revive // as Store

func put[Value any](a *Authority, key string, value Value) *wire.Refusal {
	text, err := json.Marshal(value)
	if err == nil {
		err = a.setup.Store.Put(key, text)
	}
	return a.StoreFault(err)
}

// lock takes a.writing for a change, in the site's turn. After a refusal the memory may be behind
// and the store takes nothing, but the lock is held all the same.
func (a *Authority) lock() (unlock func(), _ *wire.Refusal) {
	done, err := a.setup.Store.Turn()
	a.writing.Lock()
	return func() { a.writing.Unlock(); done() }, a.StoreFault(err)
}

// StoreFault keeps the relay's paths from a client, and puts them in the log.
func (a *Authority) StoreFault(err error) *wire.Refusal {
	if err == nil {
		return nil
	}
	if errors.Is(err, store.ErrBusy) {
		return wire.Defer(wire.Unavailable, time.Second, "%v; try again", store.ErrBusy)
	}
	a.setup.Log.Error("the store failed", "error", err)
	return wire.Defer(wire.Unavailable, time.Second, "the relay cannot use its store; its operator should check the log, and the free disk space or the NATS cluster")
}

// Audit logs a change that has been made. Failing to does not undo the change.
func (a *Authority) Audit(e admin.Entry) {
	a.setup.Log.Info("changed", "reason", e.Action, "by", e.Name, "detail", e.Detail)
	text, err := json.Marshal(e, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		err = a.setup.Store.Append(text)
	}
	_ = a.StoreFault(err)
}

func (a *Authority) backup(c Caller, _ admin.None) ([]admin.Record, *wire.Refusal) {
	a.saveSightings()
	unlock, _ := a.lock()
	defer unlock()
	a.Audit(c.Entry("backup", "read the whole store"))
	records, err := store.Snapshot(a.setup.Store)
	return records, a.StoreFault(err)
}

// prune forgets invites and holders that have been of no use for a month. It needs
// a.writing.
func (a *Authority) prune(now time.Time) {
	long := now.AddDate(0, -1, 0)
	for id, i := range a.invites {
		if i.Expires.Before(long) && a.StoreFault(a.setup.Store.Delete(inviteKey+id)) == nil {
			delete(a.invites, id)
		}
	}
	for _, h := range a.register.all() {
		if h.Expires.Before(long) && h.RenewUntil.Before(long) && a.invites[h.EnrolledBy] == nil && a.StoreFault(a.setup.Store.Delete(holderKey+h.ID.String())) == nil {
			a.register.forget(h.ID)
		}
	}
}
