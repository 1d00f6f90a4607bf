package review_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/proof"
	"github.com/weir-relay/weir/internal/records"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/monitor"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/reports"
	"github.com/weir-relay/weir/relay/internal/review"
)

// A disk counts its writes, and can be made to fail or to stall.
type disk struct {
	records.Memory
	writes  atomic.Int64
	broken  atomic.Bool
	latency time.Duration
}

func (d *disk) write(do func() error) error {
	time.Sleep(d.latency)
	if d.broken.Load() {
		return errors.New("the disk is full")
	}
	d.writes.Add(1)
	return do()
}

func (d *disk) Put(key string, value []byte) error {
	if len(value) > records.MaxValue {
		return errors.New("too large for the store")
	}
	return d.write(func() error { return d.Memory.Put(key, value) })
}

func (d *disk) Delete(key string) error { return d.write(func() error { return d.Memory.Delete(key) }) }

// A sink notes the "n" of each event that is released, and stands for the log too.
type sink struct {
	broker.Log
	broker.Feed
	congested, follows atomic.Bool

	mu           sync.Mutex
	live, logged []int
}

func (s *sink) note(to *[]int, b *admission.Burst) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range b.Admitted {
		if b.Mark == wire.MarkReleased {
			*to = append(*to, int(e.Get("n").Int()))
		}
	}
}

func (s *sink) Open(broker.Source) broker.Feed               { return s }
func (s *sink) Publish(b *admission.Burst, _ *outbox.Buffer) { s.note(&s.live, b) }
func (s *sink) Congested() bool                              { return s.congested.Load() }
func (s *sink) MayRelease() bool                             { return !s.follows.Load() }
func (s *sink) Room() *wire.Refusal                          { return nil }
func (s *sink) Absent() *wire.Refusal                        { return nil }
func (s *sink) Spend(admission.Payer, int, int)              {}
func (s *sink) Append(b *admission.Burst, done func(*wire.Refusal)) {
	s.note(&s.logged, b)
	done(nil)
}

// A fixture is a queue with the parts around it, in a synctest bubble.
type fixture struct {
	*review.Queue
	*tb.Organisation
	t        *testing.T
	relay    *identity.Identity
	operator *identity.Identity
	disk     *disk
	sink     *sink
	policy   *atomic.Pointer[policies.Policy]
	db       *records.DB
	setup    review.Setup
	intake   *reports.Intake
	stop     func()
}

// run gives a test a fixture under a policy, as TOML.
func run(t *testing.T, policy string, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		p, err := policies.Parse("test", []byte(policy))
		tb.Check(t, err)
		f := &fixture{Organisation: tb.NewOrganisation(t), t: t, disk: new(disk), sink: new(sink), policy: async.NewPointer(p)}
		f.relay, f.operator = f.Issue("relay", tb.Role(identity.RoleRelay)), f.Issue("operator", tb.Role(identity.RoleAdmin))
		f.start()
		defer func() { f.stop() }()
		test(t, f)
	})
}

func (f *fixture) start() {
	var err error
	s := review.Setup{Policy: f.policy, Ladder: ladder.New(f.policy), Monitor: monitor.New(slog.New(slog.DiscardHandler))}
	log := s.Monitor.Log
	s.Records, err = records.Open(f.disk, log)
	tb.Check(f.t, err)
	s.Authority, err = authority.New(time.Now(), authority.Setup{Identity: f.relay, Records: s.Records, Log: log, Policy: f.policy, Changed: func() {}})
	tb.Check(f.t, err)
	s.Lists, err = lists.New(lists.Setup{
		Authority: s.Authority, Records: s.Records, Policy: f.policy, Ladder: s.Ladder, Zones: blacklist.New(blacklist.Config{}, log),
		Monitor: s.Monitor, Log: log, Changed: func() {},
	})
	tb.Check(f.t, err)
	s.Reports = reports.New(reports.Setup{Records: s.Records, Policy: f.policy})
	f.intake = reports.NewIntake(reports.IntakeSetup{Table: s.Reports, Authority: s.Authority, Lists: s.Lists, Mesh: loneRelay{id: f.relay.Credential.ID()}, Log: log})
	f.setup, f.db, f.Queue = s, s.Records, review.New(s)
	s.Records.Started()

	releaser := review.NewReleaser(review.ReleaserSetup{
		Queue: f.Queue, Cluster: f.sink, Broker: broker.New(f.sink, f.Queue, f.sink, f.sink), Log: f.sink, Retention: admission.PolicyRetention{Policy: s.Policy},
	})
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	running.Go(func() { f.Run(ctx) })
	running.Go(func() { releaser.Run(ctx) })
	f.stop = func() { cancel(); running.Wait() }
}

type loneRelay struct {
	reports.Mesh
	id identity.ID
}

func (r loneRelay) ID() identity.ID { return r.id }

// crash starts afresh from what is on the disk at this moment.
func (f *fixture) crash() {
	f.disk.broken.Store(true)
	f.stop()
	f.disk.broken.Store(false)
	f.start()
}

func (f *fixture) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (f *fixture) admin() admin.Caller {
	return admin.Caller{Credential: f.operator.Credential, Now: time.Now()}
}

// A publisher has one stream, in which an event's "n" is its number.
type publisher struct {
	*identity.Identity
	f         *fixture
	eventType string
	next      int
	padding   string
}

// publisher makes a stranger, or a named publisher if invite is "".
func (f *fixture) publisher(name, invite string) *publisher {
	id := f.Issue(name, tb.Publish("*"), func(c *identity.Claims) { c.Invite = invite })
	return &publisher{Identity: id, f: f, eventType: "chat"}
}

func (p *publisher) id() string { return p.Credential.ID().String() }

func (p *publisher) sign(count int) *admission.Burst {
	var leaves [][]byte
	for n := p.next; n < p.next+count; n++ {
		leaves = append(leaves, tb.Event(`{"n":%d,"text":"%s"}`, n, p.padding).Bytes())
	}
	raw, err := pla.NewSigner(p.Key).Sign(nil, pla.Header{
		Kind: pla.KindEvents, Credential: p.Credential.Hash(), Ingress: p.f.relay.Credential.ID(), Type: p.eventType,
		First: uint64(p.next), Time: time.Now(), Expiry: time.Now().Add(time.Minute),
	}, leaves)
	tb.Check(p.f.t, err)
	key, _ := pla.NewPublicKey(p.Credential.Key())
	b := new(admission.Burst)
	if !b.ParseAdmitted(raw, p.Credential, key) {
		p.f.t.Fatal("the packet does not verify")
	}
	p.next += count
	return b
}

// send gives the queue some events, and returns the channel of their ack.
func (p *publisher) send(count int, mark wire.Mark, delay time.Duration) <-chan *wire.Refusal {
	b, acked := p.sign(count), make(chan *wire.Refusal, 1)
	b.Mark, b.Why = mark, "it looks odd"
	if delay > 0 {
		b.Due = time.Now().Add(delay)
	}
	if p.f.Keep(b) {
		p.f.Await(b, func(failure *wire.Refusal) { acked <- failure })
	} else {
		acked <- nil
	}
	return acked
}

const (
	held         = wire.MarkRepeatedText | wire.MarkHeld
	delayed      = wire.MarkSlowStart | wire.MarkHeld
	heldReported = wire.MarkReported | wire.MarkHeld
)

func (p *publisher) hold(count int) { p.f.check(<-p.send(count, held, 0)) }

func (p *publisher) delay(count int, d time.Duration) { p.f.check(<-p.send(count, delayed, d)) }

func (p *publisher) room(mark wire.Mark) int64 { return p.f.Room(p.Credential, mark) }

// beReported has the subscribers of some sponsors report the publisher.
func (p *publisher) beReported(sponsors int) {
	signed := proof.Join(p.Credential, p.sign(1).Bytes())
	p.next--
	for range sponsors {
		reader := admin.Caller{Credential: p.f.Issue("reader", tb.Subscribe("*")).Credential, Now: time.Now()}
		_, r := p.f.intake.Report(reader, admin.SpamComplaint{Proof: signed})
		p.f.check(r)
	}
}

func (f *fixture) check(r *wire.Refusal) {
	f.t.Helper()
	if r != nil {
		f.t.Fatal(r)
	}
}

func (f *fixture) release(target string) []admin.SpamDecision {
	f.t.Helper()
	done, r := f.Release(f.admin(), admin.SpamQuery{Target: target})
	f.check(r)
	return done
}

func (f *fixture) confirm(target string) []admin.SpamDecision {
	f.t.Helper()
	done, r := f.Confirm(f.admin(), admin.SpamQuery{Target: target})
	f.check(r)
	return done
}

func (f *fixture) ban(p *publisher) {
	_, r := f.setup.Lists.Ban(f.admin(), admin.ListRequest{Target: p.id()})
	f.check(r)
	synctest.Wait()
}

// wantCases takes each case as "name type marked held reports".
func (f *fixture) wantCases(want ...string) {
	f.t.Helper()
	var got []string
	for _, c := range f.Cases() {
		got = append(got, fmt.Sprintf("%s %s %d %d %d", c.Name, c.Type, c.Marked, c.Held, c.Reports))
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		f.t.Fatalf("the cases are %q, want %q", got, want)
	}
}

func (f *fixture) takeReleased() []int {
	f.sink.mu.Lock()
	defer f.sink.mu.Unlock()
	got := f.sink.live
	f.sink.live = nil
	return got
}

// wantReleased checks what has been released since it was last called.
func (f *fixture) wantReleased(first, end int) {
	f.t.Helper()
	if got := f.takeReleased(); !slices.Equal(got, numbers(first, end)) {
		f.t.Fatalf("released %d events (%.100s), want those from %d to before %d", len(got), fmt.Sprint(got), first, end)
	}
}

func numbers(first, end int) (all []int) {
	for n := first; n < end; n++ {
		all = append(all, n)
	}
	return all
}

// stored returns how many records have a prefix, and their bytes.
func (f *fixture) stored(prefix string) (count, bytes int) {
	all, _ := f.disk.All()
	for _, r := range all {
		if strings.HasPrefix(r.Key, prefix) {
			count, bytes = count+1, bytes+len(r.Value)
		}
	}
	return count, bytes
}

func (f *fixture) wantNothingStored() {
	f.t.Helper()
	f.pass(time.Second)
	chunks, _ := f.stored("held.")
	notes, _ := f.stored("case.")
	if chunks+notes > 0 {
		f.t.Fatalf("the store still has %d chunks and %d notes", chunks, notes)
	}
}

func (f *fixture) audited(action string) (details []string) {
	entries, err := f.db.AuditLog(records.MaxAudit)
	tb.Check(f.t, err)
	for _, e := range entries {
		if e.Action == action {
			details = append(details, e.Detail)
		}
	}
	return details
}
