package sessions

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

const (
	// maxWrites keeps a crowd of sessions from queueing in the store, where a write can time out.
	// One identity may have maxWritesEach of them.
	maxWrites, maxWritesEach = 16, 4
	// handoverWait is how long another process gets to save a session that is taken from it.
	handoverWait = 3 * time.Second
	// strangersPart is the part of all sessions that the strangers of one sponsor may have.
	strangersPart = 4
)

// ErrTakenOver says that the session now belongs to another connection.
var ErrTakenOver = wire.Refuse(wire.Invalid, "another connection of this identity has the same client id; give each client an id of its own")

var errClosing = wire.Defer(wire.Unavailable, time.Second, "the earlier connection with this client id is still closing; connect again")

// Cluster is the relay's processes.
type Cluster interface {
	// Name is that of this process, or "" if there can be no other.
	Name() string
	// Has reports whether another process of that name is running.
	Has(name string) bool
	// ShareTakeover has the others call [Table.TakenOver].
	ShareTakeover(key []byte, at time.Time)
}

// A Table is safe for concurrent use.
type Table struct {
	db       *records.DB
	records  records.Table[Record]
	cluster  Cluster
	policy   *atomic.Pointer[policies.Policy]
	writes   chan struct{}
	writesOf [256]chan struct{} // by the first byte of a holder
	due      async.Queue[Key]
	wake     chan struct{}

	mu      sync.Mutex
	entries map[Key]*entry
	ledger  *quota.Ledger
}

// An entry has a record, a user, or both.
type entry struct {
	record   *Record
	user     *Session
	timer    *time.Timer
	orphaned time.Time // when its process was first found gone
}

// A Session is one user's sole right to a key, until [Session.Release]. One goroutine at a time may use it.
type Session struct {
	// Record is the one last stored, or nil.
	Record *Record

	table    *Table
	key      Key
	began    time.Time
	end      func()
	released chan struct{}
}

// New returns a Table that has loaded its records.
func New(db *records.DB, cluster Cluster, policy *atomic.Pointer[policies.Policy]) *Table {
	t := &Table{
		db: db, records: records.NewTable[Record](db, "mqtt."), cluster: cluster, policy: policy,
		writes: make(chan struct{}, maxWrites), wake: make(chan struct{}, 1), entries: map[Key]*entry{}, ledger: quota.NewLedger(),
	}
	for i := range t.writesOf {
		t.writesOf[i] = make(chan struct{}, maxWritesEach)
	}
	take := t.records.Reader(t.take)
	db.LoadOrSkip("an MQTT session's record is damaged; its client will be told that it has no session", take)
	db.Follow(nil, take)
	return t
}

func (t *Table) take(name string, r *Record) (changed bool, _ error) {
	key, err := hex.DecodeString(name)
	if err != nil || len(key) != len(Key{}) {
		return false, errors.New("its name is no session's")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.set(Key(key), r)
	return false, nil
}

// set needs t.mu.
func (t *Table) set(key Key, r *Record) {
	e := t.entry(key)
	t.ledger.Refund(t.charges(e.record))
	t.ledger.Pay(t.charges(r))
	e.record, e.orphaned = r, time.Time{}
	t.schedule(key, e, time.Time{})
}

func (t *Table) entry(key Key) *entry {
	if t.entries[key] == nil {
		t.entries[key] = new(entry)
	}
	return t.entries[key]
}

func (t *Table) charges(r *Record) []quota.Charge {
	if r == nil {
		return nil
	}
	limits, weight := &t.policy.Load().MQTT, r.weight()
	charges := []quota.Charge{
		{Account: quota.Account{Quota: "this identity", ID: r.Holder}, Amount: weight, Limit: limits.Sessions},
		{Account: quota.Account{Quota: "the relay"}, Amount: weight, Limit: limits.MaxSessions},
	}
	if r.Sponsor == "" {
		return charges
	}
	return append(charges, quota.Charge{Account: quota.Account{Quota: "this invite", Group: r.Sponsor}, Amount: weight, Limit: max(1, limits.MaxSessions/strangersPart)})
}

// Take returns a session once any other connection has let go of it. end must make the caller do so
// in turn, and may not wait. resumes says that the caller will go on from the record.
func (t *Table) Take(ctx context.Context, key Key, resumes bool, end func()) (*Session, *wire.Refusal) {
	s := &Session{table: t, key: key, began: time.Now(), end: end, released: make(chan struct{})}
	for other := t.use(s); other != nil; other = t.use(s) {
		other.end()
		select {
		case <-other.released:
		case <-ctx.Done():
			return nil, errClosing
		}
	}
	if t.cluster.Name() == "" {
		return s, nil
	}
	t.cluster.ShareTakeover(key[:], s.began)
	if err := s.awaitHandover(ctx, resumes); err != nil {
		s.Release()
		return nil, t.db.Refusal(err)
	}
	if resumes && s.Record != nil && len(s.Record.Signed) > 0 && t.cluster.Has(s.Record.Process) { // which may yet store those
		s.Release()
		return nil, errClosing
	}
	return s, nil
}

// use returns the session's present user, or makes it s.
func (t *Table) use(s *Session) *Session {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entry(s.key)
	if e.user == nil {
		e.user, s.Record = s, e.record
		return nil
	}
	return e.user
}

// awaitHandover reads the record that another process leaves. One that is too slow finds its next write refused.
func (s *Session) awaitHandover(ctx context.Context, resumes bool) error {
	t := s.table
	for again := resumes || s.Record != nil; again; {
		if err := t.db.Sync(); err != nil {
			return err
		}
		s.Record = t.current(s.key)
		again = s.Record != nil && t.cluster.Has(s.Record.Process) && time.Since(s.began) < handoverWait && async.Sleep(ctx, 20*time.Millisecond)
	}
	return nil
}

func (t *Table) current(key Key) *Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.entries[key].record
}

// TakenOver ends the connection that had a session before another process took it.
func (t *Table) TakenOver(key []byte, at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(key) != len(Key{}) {
		return
	}
	if e := t.entries[Key(key)]; e != nil && e.user != nil && e.user.began.Before(at) {
		e.user.end()
	}
}

// MayMove reports whether the relay has other processes, which have to know who has the session.
func (s *Session) MayMove() bool { return s.table.cluster.Name() != "" }

// Unowned reports whether the record does not say that this process has the connection.
func (s *Session) Unowned() bool {
	return s.Record == nil || !s.Record.Left.IsZero() || s.Record.Process != s.table.cluster.Name()
}

// Save stores a record, or with nil deletes it. It returns [ErrTakenOver] if another process has written since.
func (s *Session) Save(r *Record) *wire.Refusal {
	t := s.table
	if r == nil && s.Record == nil {
		return nil
	}
	if r != nil && r.Left.IsZero() {
		r.Process = t.cluster.Name()
	}
	own := t.writesOf[cmp.Or(r, s.Record).Holder[0]]
	own <- struct{}{}
	t.writes <- struct{}{}
	defer func() { <-t.writes; <-own }()
	unlock, err := t.db.Lock()
	defer unlock()
	if err != nil {
		return t.db.Refusal(err)
	}
	if refusal := s.Check(r); refusal != nil {
		return refusal
	}
	if r == nil {
		err = t.records.Delete(s.key.String())
	} else {
		err = t.records.Put(s.key.String(), *r)
	}
	if err != nil {
		return t.db.Refusal(err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	s.Record = r
	t.set(s.key, r)
	return nil
}

// Check refuses as [Session.Save] would.
func (s *Session) Check(r *Record) *wire.Refusal {
	t := s.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries[s.key].record != s.Record {
		return ErrTakenOver
	}
	if over := t.ledger.Overdraft(time.Time{}, t.charges(r), t.charges(s.Record)); over != nil {
		return wire.Refuse(wire.TooLarge, "%s has its limit of %d stored sessions; keep one client id and not a new one each time, "+
			"or have the operator raise mqtt.sessions or mqtt.max_sessions", over.Quota, over.Limit)
	}
	return nil
}

// Release lets the next connection have the session.
func (s *Session) Release() { s.release(time.Time{}) }

func (s *Session) release(notBefore time.Time) {
	t := s.table
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entries[s.key]
	e.user = nil
	t.schedule(s.key, e, notBefore)
	close(s.released)
}

// Len returns how many sessions are stored.
func (t *Table) Len() (n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.entries {
		if e.record != nil {
			n++
		}
	}
	return n
}
