package journal_test

import (
	"context"
	"encoding/binary"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"filippo.io/age"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/rawclient"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/cluster"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/store"
)

// A rig is a Journal on a home's store, with no relay around it.
type rig struct {
	*journal.Journal
	t      *testing.T
	home   *home.Home
	nats   string // the URL of any outside server
	store  *store.Store
	db     *records.DB
	org    *testbed.Organisation
	writer *identity.Identity
	stop   func()
}

func useAgeKey(t *testing.T) {
	key, err := age.GenerateX25519Identity()
	check(t, err)
	path := filepath.Join(t.TempDir(), "age-identity")
	check(t, os.WriteFile(path, []byte(key.String()), 0o600))
	t.Setenv("WEIR_AGE_IDENTITY", path)
}

// newRig returns one that has yet to start.
func newRig(t *testing.T) *rig {
	h, err := home.Init(filepath.Join(t.TempDir(), "home"), home.InitOptions{})
	check(t, err)
	r := &rig{t: t, home: h, org: testbed.NewOrganisation(t), stop: func() {}}
	r.writer = r.org.Issue("writer", testbed.Publish("*"))
	return r
}

// inRig runs a test on synctest's clock.
func inRig(t *testing.T, test func(*rig)) {
	useAgeKey(t)
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Hour) // for the timers that NATS leaves behind
		r := newRig(t)
		defer func() { r.stop() }()
		test(r)
	})
}

func rules(age time.Duration, types ...string) policies.Retentions {
	all := policies.Retentions{}
	for _, name := range types {
		all[name] = policies.Retention{Type: name, Age: age, Size: 4 << 20}
	}
	return all
}

// start stops any Journal that runs, and starts another.
func (r *rig) start(rules policies.Retentions) {
	r.t.Helper()
	r.stop()
	log := slog.New(slog.DiscardHandler)
	s, err := store.OpenHome(r.home, store.Servers{URL: r.nats}, log)
	check(r.t, err)
	db, err := records.Open(s, log)
	check(r.t, err)
	j := journal.New(journal.Setup{Store: s, Records: db, Cluster: cluster.NewProcess(s, db, nil, log), Log: log})
	db.Started()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	r.Journal, r.store, r.db = j, s, db
	r.stop = sync.OnceFunc(func() { cancel(); running.Wait(); check(r.t, db.Close()) })
	r.configure(rules)
	running.Go(func() { j.Run(ctx) })
}

func (r *rig) configure(rules policies.Retentions) {
	r.t.Helper()
	check(r.t, r.Configure(time.Now(), rules))
}

// kill leaves the store as SIGKILL would.
func (r *rig) kill() {
	synctest.Wait()
	image := r.t.TempDir()
	check(r.t, os.CopyFS(image, os.DirFS(r.home.StoreDir())))
	r.stop()
	r.remove(".")
	check(r.t, os.CopyFS(r.home.StoreDir(), os.DirFS(image)))
}

// remove deletes the files of the store that match a pattern.
func (r *rig) remove(pattern string) {
	r.t.Helper()
	paths, _ := filepath.Glob(filepath.Join(r.home.StoreDir(), pattern))
	if len(paths) == 0 {
		r.t.Fatalf("the store has no %s", pattern)
	}
	for _, path := range paths {
		check(r.t, os.RemoveAll(path))
	}
}

// newStream returns the header of a stream's first packet.
func newStream(by *identity.Identity, eventType string) pla.Header {
	return rawclient.Header(by, identity.ID{1}, eventType)
}

func entryOf(by *identity.Identity, h pla.Header, events ...event.Event) journal.Entry {
	return journal.Entry{Chain: by.Credential.String(), Packet: rawclient.Sign(by.Key, h, events...)}
}

// put returns once entries are stored.
func (r *rig) put(eventType string, entries ...journal.Entry) {
	r.t.Helper()
	answers := make(chan *wire.Refusal, len(entries))
	for _, e := range entries {
		r.AppendEntry(eventType, e, func(refusal *wire.Refusal) { answers <- refusal })
	}
	for range entries {
		if refusal := <-answers; refusal != nil {
			r.t.Fatal(refusal)
		}
	}
}

// publish stores the events with "n" from first up to end, each in a batch of its own.
func (r *rig) publish(eventType string, first, end int) {
	r.t.Helper()
	for _, e := range testbed.Count(first, end) {
		r.put(eventType, entryOf(r.writer, newStream(r.writer, eventType), e))
	}
}

// log returns nil if the type has none.
func (r *rig) log(eventType string) *journal.Log {
	for _, l := range r.Logs() {
		if l.Type == eventType {
			return l
		}
	}
	return nil
}

// read returns the "n" of each event after a stamp, and the gaps.
func (r *rig) read(eventType string, after int64) (got []int) {
	r.t.Helper()
	reader := journal.Reader{Log: r.log(eventType)}
	if reader.Log == nil {
		r.t.Fatalf("%s has no log", eventType)
	}
	for {
		b, err := reader.Next(after)
		check(r.t, err)
		if b == nil {
			return got
		}
		if b.Previous > after {
			got = append(got, gap)
		}
		for _, e := range b.Entries {
			got = append(got, r.numbers(e)...)
		}
		after = b.Stamp
	}
}

// numbers returns a gap for an entry that cannot be verified.
func (r *rig) numbers(e journal.Entry) (all []int) {
	var p pla.Packet
	if e.Chain == "" || p.Parse(e.Packet) != nil {
		return []int{gap}
	}
	key, err := pla.NewPublicKey(p.Signer[:])
	check(r.t, err)
	check(r.t, p.Verify(key))
	if cred, err := r.writer.Roots.Verify(e.Chain); err != nil || cred.Hash() != p.Credential {
		r.t.Fatalf("a packet came with another's chain (%v)", err)
	}
	for _, leaf := range p.Leaves {
		decoded, err := event.Decode(leaf.Data)
		check(r.t, err)
		all = append(all, int(decoded.Get("n").Int()))
	}
	return all
}

func (r *rig) expect(eventType string, after int64, want ...int) {
	r.t.Helper()
	if got := r.read(eventType, after); !slices.Equal(got, want) {
		r.t.Fatalf("%s has %v, want %v (%d is a gap)", eventType, got, want, gap)
	}
}

// now returns the stamp from which a new reader would begin.
func (r *rig) now() int64 { return r.Stamp(time.Now()) }

// damage changes a byte in the chosen messages of a type's log, which count from 0. It returns how many.
func (r *rig) damage(eventType string, chosen func(place int, message []byte) bool) (damaged int) {
	blocks, _ := filepath.Glob(filepath.Join(r.home.StoreDir(), "jetstream/*/streams/weir-log-"+journal.LogName(eventType), "msgs/*.blk"))
	place := 0
	for _, block := range blocks {
		data, err := os.ReadFile(block)
		check(r.t, err)
		for rest := data; len(rest) > 0; place++ {
			size := binary.LittleEndian.Uint32(rest) &^ (1 << 31)
			if chosen(place, rest[:size]) {
				rest[size/2]++
				damaged++
			}
			rest = rest[size:]
		}
		check(r.t, os.WriteFile(block, data, 0o600))
	}
	return damaged
}
