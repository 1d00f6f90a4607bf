package authority

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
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
)

// A Store keeps records, and returns only once they are safe.
type Store interface {
	Put(key string, value []byte) error
	Delete(key string) error
	All() ([]store.Record, error)
	Append(entry []byte) error
	Last(n int) ([][]byte, error)
	Close() error
}

// NoStore is the Store of a relay without a home. It keeps nothing.
type NoStore struct{}

func (NoStore) Put(string, []byte) error     { return nil }      //nolint:revive // as Store
func (NoStore) Delete(string) error          { return nil }      //nolint:revive // as Store
func (NoStore) All() ([]store.Record, error) { return nil, nil } //nolint:revive // as Store
func (NoStore) Append([]byte) error          { return nil }      //nolint:revive // as Store
func (NoStore) Last(int) ([][]byte, error)   { return nil, nil } //nolint:revive // as Store
func (NoStore) Close() error                 { return nil }      //nolint:revive // as Store

func put[Value any](a *Authority, key string, value Value) *wire.Refusal {
	text, err := json.Marshal(value)
	if err == nil {
		err = a.setup.Store.Put(key, text)
	}
	return a.StoreFault(err)
}

// StoreFault keeps the relay's paths from a client, and puts them in the log.
func (a *Authority) StoreFault(err error) *wire.Refusal {
	if err == nil {
		return nil
	}
	a.setup.Log.Error("the store failed", "error", err)
	return wire.Defer(wire.Unavailable, time.Second, "the relay cannot use its store; its operator should check the log and the free disk space")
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

func (a *Authority) load() error {
	if a.setup.Home != nil {
		if err := a.restore(a.setup.Home.RestorePath()); err != nil {
			return fmt.Errorf("loading the restored records: %w", err)
		}
	}
	records, err := a.setup.Store.All()
	for _, r := range records {
		if err := a.loadRecord(r); err != nil {
			return fmt.Errorf("the store's record %s is damaged: %w; restore a backup", r.Key, err)
		}
	}
	for _, h := range a.register.holders {
		if i := a.invites[h.EnrolledBy]; i != nil && h.First != "" {
			i.Used++
		}
		if a.register.sponsored[h.Sponsor]++; h.Network != "" {
			a.door.count(h.FirstSeen, h.Network)
		}
	}
	return err
}

func (a *Authority) loadRecord(r store.Record) (err error) {
	switch kind, _, _ := strings.Cut(r.Key, "."); kind + "." {
	case holderKey:
		h := new(holder)
		err = json.Unmarshal(r.Value, h)
		a.register.holders[h.ID] = h
	case inviteKey:
		i := new(invite)
		err = json.Unmarshal(r.Value, i)
		a.invites[i.ID], i.Used = i, 0
	case trustedKey:
		var t trustedRoot
		err = json.Unmarshal(r.Value, &t)
		a.trusted[t.Root] = t
	case revocationKey, partnerKey:
		var revoked revocation
		err = json.Unmarshal(r.Value, &revoked)
		a.revocations.add(revoked)
	case hearsayKey:
		err = json.Unmarshal(r.Value, &a.hearsay)
	case formerKey:
		var chain string
		err = json.Unmarshal(r.Value, &chain)
		a.keys.former = append(a.keys.former, chain)
	case saidKey:
		a.said = append(a.said, r)
	}
	return err
}

// restore loads what `weir restore` left. After a crash midway it starts again, which
// at worst repeats entries of the audit log.
func (a *Authority) restore(path string) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	for dec := jsontext.NewDecoder(f); err == nil; {
		var r admin.Record
		if err = json.UnmarshalDecode(dec, &r); err == nil && r.Key == "" {
			err = a.setup.Store.Append(r.Value)
		} else if err == nil {
			err = a.setup.Store.Put(r.Key, r.Value)
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	f.Close()
	return os.Remove(path)
}

func (a *Authority) backup(c Caller, _ admin.None) ([]admin.Record, *wire.Refusal) {
	a.saveSightings()
	a.writing.Lock()
	defer a.writing.Unlock()
	a.Audit(c.Entry("backup", "read the whole store"))
	stored, err := a.setup.Store.All()
	entries, auditErr := a.setup.Store.Last(maxAudit)
	var records []admin.Record
	for _, r := range stored {
		records = append(records, admin.Record{Key: r.Key, Value: r.Value})
	}
	for _, entry := range entries {
		records = append(records, admin.Record{Value: entry})
	}
	return records, a.StoreFault(errors.Join(err, auditErr))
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
