package lists_test

import (
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir-relay/weir/blacklist"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/floodwatch/ladder"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// A disk is a store whose writes can be made to fail.
type disk struct {
	records.Memory
	records map[string][]byte
	db      *records.DB
	unread  []records.Record
	locks   int // how many times the cluster lock is held
	// fault, if set, says whether the next write happens, and whether it says so.
	fault func() (happens, succeeds bool)
}

func (d *disk) write(do func()) error {
	happens, succeeds := true, true
	if d.fault != nil {
		happens, succeeds = d.fault()
	}
	if happens {
		do()
	}
	if !succeeds {
		return errors.New("the disk failed")
	}
	return nil
}

func (d *disk) Put(key string, value []byte) error {
	if len(value) > records.MaxValue {
		return errors.New("too large for the store")
	}
	return d.write(func() { d.records[key] = value })
}

func (d *disk) Delete(key string) error { return d.write(func() { delete(d.records, key) }) }

// apply has the followers take a batch as another process's.
func (d *disk) apply(batch []records.Record) {
	d.unread = batch
	_ = d.db.Sync()
}

func (d *disk) Sync(apply func([]records.Record)) error {
	apply(d.unread)
	return nil
}

func (d *disk) Lock(func([]records.Record)) (unlock func(), _ error) {
	d.locks++
	return func() { d.locks-- }, nil
}

func (d *disk) All() (all []records.Record, _ error) {
	for _, key := range slices.Sorted(maps.Keys(d.records)) {
		all = append(all, records.Record{Key: key, Value: d.records[key]})
	}
	return all, nil
}

type noRefusals struct{}

func (noRefusals) Recent() []admin.Refused   { return nil }
func (noRefusals) Advice(identity.ID) string { return "" }

// A fixture is a Manager with all that it needs.
type fixture struct {
	*lists.Manager
	t              testing.TB
	disk           *disk
	ladder         *ladder.Ladder
	authority      *authority.Authority
	self, operator *identity.Identity
	changed        func()
}

func newFixture(t testing.TB) *fixture {
	org := tb.NewOrganisation(t)
	o := &fixture{t: t, disk: &disk{records: map[string][]byte{}}, changed: func() {}}
	o.self, o.operator = org.Issue("relay", tb.Role(identity.RoleRelay)), org.Issue("operator", tb.Role(identity.RoleAdmin))
	tb.Check(t, o.start())
	return o
}

// start forgets all but the disk.
func (o *fixture) start() (err error) {
	log := slog.New(slog.DiscardHandler)
	o.disk.fault = nil
	rules, err := policies.Parse("test", []byte("[ladder]\nthrottle = '1h'\nquarantine = '1h'\nlist = '1h'\nmemory = '1h'"))
	tb.Check(o.t, err)
	policy := async.NewPointer(rules)
	o.ladder = ladder.New(policy)
	db, err := records.Open(o.disk, log)
	tb.Check(o.t, err)
	o.disk.db = db
	defer db.Started()
	o.authority, err = authority.New(time.Now(), authority.Setup{Identity: o.self, Records: db, Log: log, Policy: policy})
	tb.Check(o.t, err)
	o.Manager, err = lists.New(lists.Setup{
		Authority: o.authority, Records: db, Log: log, Policy: policy, Ladder: o.ladder, Zones: blacklist.New(blacklist.Config{}, log), Monitor: noRefusals{}, Changed: func() { o.changed() },
	})
	return err
}

func call[Request, Item any](o *fixture, method func(admin.Caller, Request) ([]Item, *wire.Refusal), request Request) ([]Item, *wire.Refusal) {
	return method(admin.Caller{Credential: o.operator.Credential, Now: time.Now()}, request)
}

func must[Request, Item any](o *fixture, method func(admin.Caller, Request) ([]Item, *wire.Refusal), request Request) []Item {
	o.t.Helper()
	items, r := call(o, method, request)
	if r != nil {
		o.t.Fatal(r)
	}
	return items
}

func (o *fixture) load(name string, replace bool, listings []lists.Listing) *wire.Refusal {
	request := admin.Import{List: name, Upload: "u", Replace: replace}
	for batch := range lists.Pack(slices.Values(listings)) {
		must(o, o.Stage, admin.Part{Upload: request.Upload, Number: request.Parts, Batch: batch})
		request.Parts++
	}
	_, r := call(o, o.Import, request)
	return r
}

func (o *fixture) entries(name string) []lists.Listing {
	return slices.Collect(o.Table().Entries(name))
}

// run runs the Manager until the test ends.
func (o *fixture) run() {
	var wg sync.WaitGroup
	wg.Go(func() { o.Run(o.t.Context()) })
	o.t.Cleanup(wg.Wait)
}

func (noRefusals) LastAddress(identity.ID) netip.Addr { return netip.Addr{} }
