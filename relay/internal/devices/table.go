package devices

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/issuance"
	"github.com/weir-relay/weir/relay/internal/monitor"
)

// Setup is what a Table works with. To add devices on terms, reset and list them, it needs only the first four.
type Setup struct {
	Home      *home.Home // nil for a relay without one
	Authority *authority.Authority
	Records   *records.DB
	// Changed is called when a live connection may be affected. It may call [Table.Review].
	Changed func()

	Issuance *issuance.Service
	Policy   *atomic.Pointer[policies.Policy]
	Gate     *admission.Gate
	Lists    *lists.Manager
	Monitor  *monitor.Monitor
}

// A Table is safe for concurrent use.
type Table struct {
	setup    Setup
	secret   []byte
	stored   records.Table[record]
	failures *failures
	renewals renewals
	swept    rate.Sometimes

	// writing serialises changes. It comes after the cluster lock, and before the authority's.
	writing sync.Mutex

	mu         sync.RWMutex
	byName     map[string]*device // by the name of its record
	byHolder   map[identity.ID]*device
	byPassword map[[sha256.Size]byte]*device
}

// A record is stored under the hash of its name, so one write replaces the device that had the name before.
type record struct {
	Name         string            `json:"name"` // [identity.Credential.HomeName]
	ID           identity.ID       `json:"id"`
	Holder       identity.ID       `json:"holder"`
	Salt         [16]byte          `json:"salt"`
	PasswordHash [sha256.Size]byte `json:"password_hash"`
	// Credential is stored anew for a renewal only if that came from another relay.
	Credential string `json:"credential"`
}

type device struct {
	record atomic.Pointer[record]

	mu    sync.Mutex // never held while waiting
	login *Login     // the latest, which its connections share; nil until it is needed
}

// New loads the devices, and follows the cluster's other processes.
func New(setup Setup) (*Table, error) {
	secret, err := setup.Home.DeviceSecret(setup.Authority.Trust().Key())
	if err != nil {
		return nil, err
	}
	t := &Table{
		setup: setup, secret: secret, stored: records.NewTable[record](setup.Records, "device."), failures: newFailures(),
		renewals: renewals{wake: make(chan struct{}, 1)}, swept: rate.Sometimes{Interval: time.Minute},
		byName: map[string]*device{}, byHolder: map[identity.ID]*device{}, byPassword: map[[sha256.Size]byte]*device{},
	}
	reader := t.stored.Reader(func(name string, r *record) (bool, error) { return t.take(name, r), nil })
	if err := setup.Records.Load(reader); err != nil {
		return nil, err
	}
	setup.Records.Follow(func(read func() bool) {
		if read() {
			setup.Changed()
		}
	}, reader)
	return t, nil
}

func recordName(name string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(name))) }

// take puts a record in memory, or removes one if r is nil. It reports whether a password has stopped working.
func (t *Table) take(name string, r *record) (ended bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := t.byName[name]
	if d != nil {
		old := d.record.Load()
		delete(t.byPassword, old.PasswordHash)
		if r != nil && r.Holder == old.Holder {
			t.byPassword[r.PasswordHash] = d
			d.record.Store(r)
			return r.PasswordHash != old.PasswordHash
		}
		delete(t.byName, name)
		delete(t.byHolder, old.Holder)
	}
	if r != nil {
		added := new(device)
		added.record.Store(r)
		t.byName[name], t.byHolder[r.Holder], t.byPassword[r.PasswordHash] = added, added, added
	}
	return d != nil
}

// lock is for a change. Call unlock also after an error.
func (t *Table) lock() (unlock func(), _ error) {
	unlockCluster, err := t.setup.Records.Lock()
	t.writing.Lock()
	return func() { t.writing.Unlock(); unlockCluster() }, err
}

// save is [Table.take] after a write to the store. It needs [Table.lock].
func (t *Table) save(r *record) (ended bool, _ error) {
	name := recordName(r.Name)
	if err := t.stored.Put(name, *r); err != nil {
		return false, err
	}
	return t.take(name, r), nil
}

// named takes a full name, or one as this relay's issuer gave it. It returns nil if no device has it.
func (t *Table) named(name string) *device {
	full, given := recordName(name), recordName(t.setup.Authority.Trust().IssuedName(name))
	t.mu.RLock()
	defer t.mu.RUnlock()
	if d := t.byName[given]; d != nil {
		return d
	}
	return t.byName[full]
}

func (t *Table) held(holder identity.ID) *device {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byHolder[holder]
}

func (t *Table) all() (all []*record) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, d := range t.byName {
		all = append(all, d.record.Load())
	}
	return all
}

// newRecord returns one that is to be completed by [record.describe], and its key.
func (t *Table) newRecord(passwordHash []byte) (*record, ed25519.PublicKey) {
	r := &record{PasswordHash: [sha256.Size]byte(passwordHash)}
	rand.Read(r.Salt[:])
	return r, t.key(r).Public().(ed25519.PublicKey)
}

func (r *record) describe(cred *identity.Credential) {
	r.Name, r.ID, r.Holder, r.Credential = cred.HomeName(), cred.ID(), cred.Holder(), cred.String()
}

func (t *Table) key(r *record) ed25519.PrivateKey {
	seed, _ := hkdf.Key(sha256.New, t.secret, r.Salt[:], "weir/1 device key", ed25519.SeedSize) // fails only on a length beyond 8160
	return ed25519.NewKeyFromSeed(seed)
}

// Secret derives 32 bytes for another purpose from the relay's key. They are the same in all
// processes and after a restart, and change with that key, so that whoever stole it keeps nothing.
func (t *Table) Secret(purpose string) []byte {
	secret, _ := hkdf.Key(sha256.New, t.setup.Authority.Trust().Key().Seed(), nil, "weir/1 secret "+purpose, sha256.Size) // as above
	return secret
}
