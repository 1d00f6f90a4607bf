package records_test

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
)

// A fakeStore lets a test play the other processes of a cluster.
type fakeStore struct {
	records.Memory
	locked bool
	db     *records.DB
	unread []records.Record
}

// apply has the followers take a batch as another process's.
func (s *fakeStore) apply(batch []records.Record) {
	s.unread = append(s.unread, batch...)
	_ = s.db.Sync()
}

func (s *fakeStore) Sync(apply func([]records.Record)) error {
	apply(s.unread)
	s.unread = nil
	return nil
}

func (s *fakeStore) Lock(func([]records.Record)) (func(), error) {
	s.locked = true
	return func() { s.locked = false }, nil
}

func open(t *testing.T, values map[string][]byte) (*records.DB, *fakeStore) {
	t.Helper()
	s := new(fakeStore)
	for key, value := range values {
		_ = s.Put(key, value)
	}
	db, err := records.Open(s, slog.New(slog.DiscardHandler))
	s.db = db
	if err != nil {
		t.Fatal(err)
	}
	return db, s
}

// noting returns a reader of the table "n." that notes what it is given.
func noting(db *records.DB, seen *[]string) records.Reader {
	return records.NewTable[int](db, "n.").Reader(func(name string, n *int) (bool, error) {
		if n == nil {
			*seen = append(*seen, name+" deleted")
		} else {
			*seen = append(*seen, fmt.Sprint(name, "=", *n))
		}
		return true, nil
	})
}

func wantSeen(t *testing.T, seen []string, want ...string) {
	t.Helper()
	if !slices.Equal(seen, want) {
		t.Errorf("got %q, want %q", seen, want)
	}
}

func TestATableLoadsOnlyItsOwnWrites(t *testing.T) {
	db, store := open(t, map[string][]byte{"other.a": []byte(`"text"`)})
	table := records.NewTable[int](db, "n.")
	if err := errors.Join(table.Put("b", 2), table.Put("a", 1), table.Put("c", 3), table.Delete("c")); err != nil {
		t.Fatal(err)
	}
	if n, err := table.Get("c"); n != nil || err != nil {
		t.Errorf("a deleted record reads as %v, %v", n, err)
	}

	var seen []string
	db, err := records.Open(store, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	if err := db.Load(noting(db, &seen)); err != nil {
		t.Fatal(err)
	}
	wantSeen(t, seen, "a=1", "b=2")
}

func TestADamagedRecordStopsALoadUnlessTheTableIsOptional(t *testing.T) {
	var seen []string
	db, _ := open(t, map[string][]byte{"n.a": []byte("{"), "n.b": []byte("2")})
	if err := db.Load(noting(db, &seen)); err == nil || !strings.Contains(err.Error(), "n.a is damaged") {
		t.Errorf("got %v", err)
	}
	db.LoadOrSkip("skipped", noting(db, &seen))
	wantSeen(t, seen, "b=2")
}

func TestOtherProcessesWaitForTheStart(t *testing.T) {
	db, s := open(t, nil)
	if !s.locked {
		t.Error("the store is unlocked while parts load")
	}
	db.Started()
	if s.locked {
		t.Error("the store stays locked")
	}
}

func TestAFollowerGetsItsBatchesInOrder(t *testing.T) {
	var seen []string
	db, s := open(t, nil)
	db.Follow(func(read func() bool) {
		changed := read()
		seen = append(seen, fmt.Sprint("changed ", changed))
	}, noting(db, &seen))
	db.Started()
	s.apply([]records.Record{{Key: "n.b", Value: []byte("1")}, {Key: "n.damaged", Value: []byte("{")}, {Key: "n.a"}})
	s.apply([]records.Record{{Key: "other.a", Value: []byte("1")}})
	s.apply([]records.Record{{Key: "n.damaged", Value: []byte("{")}})
	wantSeen(t, seen, "b=1", "a deleted", "changed true", "changed false")
}

func TestARefusalHidesTheStoresError(t *testing.T) {
	db, _ := open(t, nil)
	if r := db.Refusal(errors.New("/secret/path is full")); !r.Temporary || strings.Contains(r.Message, "secret") {
		t.Errorf("a client is told %v", r)
	}
	if r := db.Refusal(fmt.Errorf("at /secret/path: %w", records.ErrBusy)); !strings.HasPrefix(r.Message, records.ErrBusy.Error()) {
		t.Errorf("a client is told %v", r)
	}
}

func TestTheAuditLogSurvivesADamagedEntry(t *testing.T) {
	db, s := open(t, nil)
	db.Audit(admin.AuditEntry{Action: "first"})
	db.Audit(admin.AuditEntry{Action: "second"})
	_ = s.Append([]byte("{"))
	db.Audit(admin.AuditEntry{Action: "third"})
	if entries, err := db.AuditLog(3); err == nil || len(entries) != 2 || entries[0].Action != "second" || entries[1].Action != "third" {
		t.Errorf("got %+v, %v", entries, err)
	}
}

func TestASlowTableMissesNothingThatIsWrittenWhileItLoads(t *testing.T) {
	var seen []string
	db, s := open(t, map[string][]byte{"n.a": []byte("1")})
	db.UnlockEarly()
	if s.locked {
		t.Error("the store stays locked")
	}
	s.unread = []records.Record{{Key: "n.a", Value: []byte("2")}}
	if err := db.Load(noting(db, &seen)); err != nil {
		t.Fatal(err)
	}
	db.Follow(nil, noting(db, &seen))
	db.Started()
	s.apply([]records.Record{{Key: "n.a"}})
	wantSeen(t, seen, "a=1", "a=2", "a deleted")
}
