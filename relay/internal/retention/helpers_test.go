package retention_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/retention"
)

const noticeLife = 30 * 24 * time.Hour

// retain writes a policy from texts such as "q=24h" and "q.a=1h/8MiB".
func retain(rules ...string) (policy string) {
	for _, rule := range rules {
		name, limits, _ := strings.Cut(rule, "=")
		age, size, sized := strings.Cut(limits, "/")
		policy += fmt.Sprintf("[[type]]\nname = %q\nretain = %q\n", name, age)
		if sized {
			policy += fmt.Sprintf("retain_size = %q\n", size)
		}
	}
	return policy
}

// A disk is a relay's records and the limits of its logs, which its processes share.
type disk struct {
	records.Memory
	mu      sync.Mutex
	written []write
	logs    policies.Retentions
	least   map[string]time.Duration // the shortest age that each log has had
	room    int64                    // for all logs, if not 0
	hang    chan struct{}            // if set, writes wait for it
	full    atomic.Bool
}

type write struct {
	by *handle
	records.Record
}

func newDisk() *disk { return &disk{logs: policies.Retentions{}, least: map[string]time.Duration{}} }

// copy is a backup, and also what a kill would leave.
func (d *disk) copy() *disk {
	c := newDisk()
	all, _ := d.All()
	for _, r := range all {
		_ = c.Put(r.Key, r.Value)
	}
	c.logs, _ = d.Limits(time.Now())
	return c
}

func (d *disk) writes() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.written)
}

func (d *disk) Limits(time.Time) (policies.Retentions, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.logs), nil
}

func (*disk) Has(string) bool { return false }

func (d *disk) Configure(_ time.Time, rules policies.Retentions) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	next, size := maps.Clone(d.logs), int64(0)
	maps.Copy(next, rules)
	for _, r := range next {
		size += r.Size
	}
	if d.full.Load() || d.room > 0 && size > d.room {
		return errors.New("the account is full")
	}
	d.logs = next
	for name, r := range rules {
		if least, ok := d.least[name]; !ok || r.Age < least {
			d.least[name] = r.Age
		}
	}
	return nil
}

// A handle is one process's way to a disk.
type handle struct {
	*disk
	seen int
}

func (h *handle) Put(key string, value []byte) error {
	if h.hang != nil {
		<-h.hang
	}
	if h.full.Load() {
		return errors.New("the disk is full")
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.written = append(h.written, write{h, records.Record{Key: key, Value: value}})
	if value == nil {
		return h.Memory.Delete(key)
	}
	return h.Memory.Put(key, value)
}

func (h *handle) Delete(key string) error { return h.Put(key, nil) }

func (h *handle) Lock(apply func([]records.Record)) (func(), error) { return func() {}, h.Sync(apply) }

func (h *handle) Sync(apply func([]records.Record)) error {
	h.mu.Lock()
	news := h.written[h.seen:]
	h.seen = len(h.written)
	h.mu.Unlock()
	for _, w := range news {
		if apply != nil && w.by != h {
			apply([]records.Record{w.Record})
		}
	}
	return nil
}

// A node is the retention of one process of a relay.
type node struct {
	*retention.Table
	t         *testing.T
	id        *identity.Identity
	disk      *disk
	setup     retention.Setup
	keeper    *retention.Keeper
	kill      func()
	announced uint64
}

func simulate(t *testing.T, test func(*testing.T, *tb.Organisation)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, tb.NewOrganisation(t)) })
}

func relayOf(org *tb.Organisation, name, grant string) *identity.Identity {
	return org.Issue(name, tb.Role(identity.RoleRelay), tb.Publish(grant), tb.Subscribe(grant))
}

func start(t *testing.T, org *tb.Organisation, name, policy string) *node {
	return run(t, relayOf(org, name, "*"), newDisk(), retention.Setup{HasDisk: true}, policy)
}

func run(t *testing.T, id *identity.Identity, d *disk, setup retention.Setup, policy string) *node {
	var err error
	setup.Log = slog.New(slog.DiscardHandler)
	setup.Records, err = records.Open(&handle{disk: d}, setup.Log)
	tb.Check(t, err)
	setup.Authority, err = authority.New(time.Now(), authority.Setup{
		Identity: id, Records: setup.Records, Log: setup.Log, Policy: async.NewPointer(policies.Default()), Changed: func() {},
	})
	tb.Check(t, err)
	n := &node{Table: retention.New(time.Now(), setup), t: t, id: id, disk: d, setup: setup}
	setup.Records.Started()
	n.keeper = retention.NewKeeper(n.Table, d)
	tb.Check(t, n.setPolicy(policy))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { n.keeper.Run(ctx) })
	running.Go(func() { n.KeepUnstored(ctx) })
	n.kill = func() { cancel(); running.Wait() }
	t.Cleanup(n.kill)
	synctest.Wait()
	return n
}

func (n *node) setPolicy(policy string) error {
	p, err := policies.Parse("test", []byte(policy))
	tb.Check(n.t, err)
	return n.keeper.SetPolicy(time.Now(), p)
}

func (n *node) reload(rules ...string) {
	n.t.Helper()
	tb.Check(n.t, n.setPolicy(retain(rules...)))
	synctest.Wait()
}

// restart stops in good order, and starts on a disk.
func (n *node) restart(d *disk, rules ...string) *node {
	n.kill()
	n.Flush()
	return run(n.t, n.id, d, n.setup, retain(rules...))
}

// tell gives another node the pages, as signed under a credential.
func (n *node) tell(to *node, as *identity.Credential, pages ...int) {
	n.t.Helper()
	n.announced = max(n.announced+1, uint64(time.Now().UnixNano()))
	for number, body := range n.Announced() {
		signed := &wire.Notice{Header: pla.Header{First: n.announced, Expiry: time.Now().Add(noticeLife)}, Body: body}
		if body != nil && (pages == nil || slices.Contains(pages, number)) && !to.Hear(as, number, signed) {
			n.t.Fatalf("cannot read %s", body)
		}
	}
	time.Sleep(50 * time.Millisecond)
}

// meet lets some nodes hear each other until all is said.
func meet(nodes ...*node) {
	for range 2 {
		for _, from := range nodes {
			for _, to := range nodes {
				if from != to {
					from.tell(to, from.id.Credential)
				}
			}
		}
	}
	time.Sleep(2 * time.Second)
}

// wantLog checks which log takes a type, and its limits, written as for retain. "" is none.
func (n *node) wantLog(eventType, want string) {
	n.t.Helper()
	log, unknown := n.LogOf(eventType)
	logs, _ := n.disk.Limits(time.Now())
	got := ""
	if log != "" {
		got = strings.TrimSuffix(fmt.Sprintf("%s=%s/%s", log, policies.Duration(logs[log].Age), policies.Size(logs[log].Size)), "/4GiB")
	}
	if got != want || unknown != nil {
		n.t.Fatalf("%s has %s in the log %q (%v), want %q", n.id.Credential.Name(), eventType, got, unknown, want)
	}
}

// wantWarning takes "" for none.
func (n *node) wantWarning(want string) {
	n.t.Helper()
	if got := strings.Join(n.Warnings(), "\n"); !strings.Contains(got, want) || want == "" && got != "" {
		n.t.Fatalf("%s warns %q, want %q", n.id.Credential.Name(), got, want)
	}
}

func (n *node) wantUnstored(want ...retention.Unstored) {
	n.t.Helper()
	synctest.Wait()
	if got := n.Unstored(); !slices.Equal(got, want) {
		n.t.Fatalf("unstored are %+v, want %+v", got, want)
	}
}

// note acknowledges an event a millisecond from now, and returns the entry for that.
func (n *node) note(eventType string) retention.Unstored {
	time.Sleep(time.Millisecond)
	n.NoteUnstored(eventType, false)
	return retention.Unstored{Type: eventType, Until: time.Now().UnixNano()}
}

func (n *node) sync() {
	tb.Check(n.t, n.setup.Records.Sync())
	time.Sleep(50 * time.Millisecond)
}
