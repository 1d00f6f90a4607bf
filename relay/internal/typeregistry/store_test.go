package typeregistry_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/typeregistry"
)

// A process is a registry with a log of what it has written.
type process struct {
	*typeregistry.Registry
	*disk
	db    *records.DB
	t     testing.TB
	relay *identity.Identity
	log   tb.LogBuffer
}

type disk struct {
	records.Memory
	stored []records.Record
	unread []records.Record // what another process has written
	onPut  func()           // if set, runs during the next write

	mu      sync.Mutex
	broken  bool
	written []records.Record
}

func start(t testing.TB, relay *identity.Identity, stored ...records.Record) *process {
	p, policy := &process{disk: &disk{stored: stored}, t: t, relay: relay}, policies.Default()
	log := slog.New(slog.NewTextHandler(&p.log, nil))
	policy.Catalog.PerIdentity = policy.Catalog.Max
	current := async.NewPointer(policy)
	db, err := records.Open(p.disk, log)
	tb.Check(t, err)
	a, err := authority.New(time.Now(), authority.Setup{Identity: relay, Records: db, Log: log, Policy: current})
	tb.Check(t, err)
	p.Registry = typeregistry.New(typeregistry.Setup{Authority: a, Records: db, Policy: current, Log: log})
	p.Load(time.Now())
	db.Started()
	p.db = db
	return p
}

func (p *disk) Put(key string, value []byte) error {
	if during := p.onPut; during != nil {
		p.onPut = nil
		during()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.broken {
		return errors.New("the disk is full")
	}
	p.written = append(p.written, records.Record{Key: key, Value: value})
	return nil
}

func (p *disk) All() ([]records.Record, error) { return p.stored, nil }

func (p *disk) Sync(apply func([]records.Record)) error {
	apply(p.unread)
	return nil
}

func (p *disk) Delete(key string) error { return p.Put(key, nil) }

// wantWrites returns what has been written since it was last called.
func (p *process) wantWrites(n int) (written []records.Record) {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if written, p.written = p.written, nil; len(written) != n {
		p.t.Fatalf("%d writes, want %d", len(written), n)
	}
	return written
}

func (p *process) hear(owner *identity.Identity, name string, age time.Duration) {
	p.t.Helper()
	p.hearOf(owner, typerecord.Definition{Name: name, Version: 1, Since: time.Now().Add(-age), End: time.Now().Add(time.Hour)})
}

func (p *process) hearOf(owner *identity.Identity, d typerecord.Definition) {
	p.t.Helper()
	now := time.Now()
	d.Discover, d.Schema = []string{typerecord.Anyone}, []byte(`{"required":["n"]}`)
	request, err := d.Sign(now, owner, p.relay.Credential.ID())
	tb.Check(p.t, err)
	record, err := typerecord.Countersign(now, p.relay, request)
	tb.Check(p.t, err)
	if ignore, reject := p.Receive(now, record.Encode(), identity.ID{}, func(string) bool { return true }); ignore != nil || reject != nil {
		p.t.Fatal(ignore, reject)
	}
}

func (p *process) apply(records ...records.Record) {
	p.unread = records
	tb.Check(p.t, p.db.Sync())
	p.Flush()
}

// record returns what a new neighbour would be sent of a name, or nil.
func (p *process) record(name string) []byte {
	feed := p.Follow(identity.ID{1}, nil)
	defer feed.Close()
	for e, ok := feed.Next(); ok; e, ok = feed.Next() {
		if e.Name == name {
			return e.Record().Encode()
		}
	}
	return nil
}

// run runs the registry until stop, which returns the types that have ended.
func (p *process) run() (stop func() []string) {
	ctx, cancel := context.WithCancel(p.t.Context())
	var (
		running sync.WaitGroup
		ended   []string
	)
	running.Go(func() { p.Run(ctx) })
	running.Go(func() {
		for t := range p.Ended() {
			ended = append(ended, t.Name)
		}
	})
	return func() []string {
		cancel()
		running.Wait()
		return ended
	}
}

func (p *process) enforces(name string) bool {
	schema, _ := p.Schema(name)
	return schema != nil
}

func parties(t testing.TB) (relay, owner *identity.Identity) {
	org := tb.NewOrganisation(t)
	return org.Issue("relay", tb.Role(identity.RoleRelay)), org.Issue("owner", tb.Publish("*"))
}

func TestProcessesOfOneStoreAgree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		relay, owner := parties(t)
		one, two := start(t, relay), start(t, relay)
		one.hear(owner, "quake", time.Minute)
		two.hear(owner, "quake", 0)
		one.Flush()
		two.Flush()
		better, worse := one.wantWrites(1)[0], two.wantWrites(1)[0]

		two.apply(better, better, records.Record{Key: "holder.x"})
		two.wantWrites(0)
		if string(two.record("quake")) != string(better.Value) {
			t.Error("the better record is not taken")
		}
		for _, r := range []records.Record{worse, {Key: better.Key}, {Key: better.Key, Value: []byte("{")}} {
			if one.apply(r); string(one.wantWrites(1)[0].Value) != string(better.Value) {
				t.Errorf("the better record is not put back over %.20q", r.Value)
			}
		}

		time.Sleep(time.Hour)
		two.apply(records.Record{Key: better.Key}, better)
		if two.wantWrites(0); two.enforces("quake") || len(two.run()()) != 1 {
			t.Error("it outlasts its deletion")
		}
	})
}

func TestWhatIsStoredIsVerified(t *testing.T) {
	relay, owner := parties(t)
	p := start(t, relay)
	p.hear(owner, "quake", 0)
	p.Flush()
	stored := p.wantWrites(1)[0]
	if again := start(t, relay, stored); !again.enforces("quake.deep") {
		t.Error("it is not loaded")
	}
	stranger, _ := parties(t)
	for _, p := range []*process{start(t, stranger, stored), start(t, relay, records.Record{Key: "type.0", Value: stored.Value})} {
		if p.Flush(); p.enforces("quake") || p.wantWrites(1)[0].Value != nil {
			t.Error("a record that does not verify is kept")
		}
	}
}

func TestATypeIsStoredInTheEndAndCollected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		relay, owner := parties(t)
		p := start(t, relay)
		p.broken = true
		stop := p.run()
		p.hear(owner, "quake", 0)
		synctest.Wait()
		p.mu.Lock()
		p.broken = false
		p.mu.Unlock()
		time.Sleep(time.Minute)
		p.wantWrites(1)
		time.Sleep(time.Hour)
		synctest.Wait()
		ended := stop()
		if p.wantWrites(1)[0].Value != nil || p.enforces("quake") || p.record("quake") != nil || len(ended) != 1 {
			t.Errorf("it is not collected: %v", ended)
		}
	})
}

func TestThePacketPathDoesNotAllocate(t *testing.T) {
	relay, owner := parties(t)
	p := start(t, relay)
	p.hear(owner, "quake", 0)
	name := fmt.Sprint("quake.deep.", 1)
	if n := testing.AllocsPerRun(100, func() { p.Schema(name) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

// BenchmarkChange includes the signing and verifying of a record, which is most of it.
func BenchmarkChange(b *testing.B) {
	for _, size := range []int{100, 10_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			relay, owner := parties(b)
			p := start(b, relay)
			for i := range size {
				p.hear(owner, fmt.Sprint("quake.t", i), 0)
			}
			p.Flush()
			for b.Loop() {
				p.hear(owner, "quake", time.Duration(len(p.written)+1)*time.Second)
				p.Flush()
			}
		})
	}
}

func BenchmarkSchema(b *testing.B) {
	relay, owner := parties(b)
	p := start(b, relay)
	p.hear(owner, "quake", 0)
	for b.Loop() {
		p.Schema("quake.deep")
	}
}
