package lists_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

func address(a, c, d int) lists.Key {
	return lists.AddrKey(netip.AddrFrom4([4]byte{byte(a), 0, byte(c), byte(d)}))
}

// bulky returns few listings that take several parts, as their reasons grow sixfold in JSON.
func bulky(first int) (listings []lists.Listing) {
	for i := range 100 {
		listings = append(listings, lists.Listing{Key: address(first, 0, i), Reason: fmt.Sprint(i) + strings.Repeat("\x01", 990)})
	}
	return listings
}

func TestAnImportIsWholeOrAbsentWhereverItFails(t *testing.T) {
	tb.Long(t)
	old, next := bulky(11), bulky(12)
	for _, lastHappens := range []bool{false, true} {
		for good, done := 0, false; !done; good++ {
			o := newFixture(t)
			if r := o.load("feed", true, old); r != nil {
				t.Fatal(r)
			}
			records, writes := len(o.disk.records), 0
			o.disk.fault = func() (bool, bool) {
				writes++
				return writes <= good || lastHappens && writes == good+1, writes <= good
			}
			r := o.load("feed", true, next)
			if done = writes <= good; done && good < 6 {
				t.Fatalf("the import took only %d writes", writes)
			}
			if got := o.entries("feed"); r == nil && !slices.Equal(got, next) || r != nil && !slices.Equal(got, old) {
				t.Fatalf("after %d writes and the answer %v, the list starts with %v", good, r, got[0].Key)
			}
			// The relay may go on, and write other parts, before it restarts.
			o.disk.fault = nil
			must(o, o.Ban, admin.ListRequest{Target: "192.0.2.7"})
			must(o, o.Remove, admin.Target{Target: lists.Manual})
			tb.Check(t, o.start())
			if got := o.entries("feed"); !slices.Equal(got, next) && (r == nil || !slices.Equal(got, old)) {
				t.Fatalf("after %d writes, the answer %v and a restart, the list has %d entries", good, r, len(got))
			}
			if len(o.disk.records) != records {
				t.Fatalf("after %d writes, the store went from %d records to %d", good, records, len(o.disk.records))
			}
		}
	}
}

func TestABadUploadChangesNothing(t *testing.T) {
	o := newFixture(t)
	good := admin.Batch{{Keys: []string{"192.0.2.7"}}}
	for name, c := range map[string]struct {
		batch   admin.Batch
		request admin.Import
		reason  wire.Reason
	}{
		"a bad key":       {admin.Batch{{Keys: []string{"192.0.2.7", "?"}}}, admin.Import{List: "feed", Parts: 1}, wire.Invalid},
		"a missing part":  {good, admin.Import{List: "feed", Parts: 2}, wire.Unavailable},
		"another upload":  {good, admin.Import{List: "feed", Upload: "other", Parts: 1}, wire.Unavailable},
		"a bad name":      {good, admin.Import{List: "a.b", Parts: 1}, wire.Invalid},
		"the ladder list": {good, admin.Import{List: admin.LadderList, Parts: 1}, wire.Invalid},
	} {
		serial := o.Serial()
		must(o, o.Stage, admin.Part{Batch: c.batch})
		if _, r := call(o, o.Import, c.request); r == nil || r.Reason != c.reason || o.Listings() > 0 || o.Serial() != serial {
			t.Errorf("%s: got %v, with %d listings", name, r, o.Listings())
		}
	}
}

func TestTheNumberOfListsIsBounded(t *testing.T) {
	o := newFixture(t)
	one := []lists.Listing{{Key: address(192, 2, 7)}}
	for i := range 65 {
		if r := o.load(fmt.Sprint("feed", i), false, one); (r != nil) != (i == 64) {
			t.Fatalf("list %d: %v", i, r)
		}
	}
	must(o, o.Ban, admin.ListRequest{Target: "192.0.2.8"})
}

func TestAMissingPartStopsTheStart(t *testing.T) {
	o := newFixture(t)
	must(o, o.Ban, admin.ListRequest{Target: "192.0.2.7"})
	delete(o.disk.records, "part.0")
	if err := o.start(); err == nil || !strings.Contains(err.Error(), "restore a backup") {
		t.Fatalf("got %v", err)
	}
}

func TestRandomChangesOutlastRestartsAndExportAsOne(t *testing.T) {
	random, o := rand.New(rand.NewPCG(1, 2)), newFixture(t)
	key := func() lists.Key {
		prefix, _ := address(192, 2, random.IntN(32)).Prefix.Addr().Prefix(27 + random.IntN(6))
		return lists.Key{Prefix: prefix}
	}
	steps := 1000
	if testing.Short() {
		steps = 100
	}
	for step := range steps {
		order := admin.ListRequest{Target: key().String(), Reason: fmt.Sprint(step)}
		switch n := random.IntN(20); {
		case n < 4:
			must(o, o.Ban, order)
		case n < 12:
			must(o, o.Unban, order)
		case n < 13:
			must(o, o.Allow, order)
		case n < 18:
			must(o, o.Disallow, order)
		default:
			some := []lists.Listing{{Key: key()}, {Key: key(), Except: true}, {Key: key(), Code: 3}}
			if r := o.load(fmt.Sprint("feed", n), random.IntN(2) == 0, some); r != nil {
				t.Fatal(r)
			}
		}
		if step%10 == 0 {
			wantFaithfulExport(t, o)
			wantSameAfterRestart(t, o)
		}
	}
	if n := len(o.disk.records); n > 150 {
		t.Errorf("the store has grown to %d records", n)
	}
}

func wantFaithfulExport(t *testing.T, o *fixture) {
	t.Helper()
	listings, err := lists.Unpack(must(o, o.Export, admin.Target{}))
	tb.Check(t, err)
	var copied lists.Table
	copied.Replace("copy", listings)
	for i := range 32 {
		want, _ := o.Table().Find(time.Now(), address(192, 2, i))
		if got, _ := copied.Find(time.Now(), address(192, 2, i)); got.Lists() != want.Lists() {
			t.Fatalf("192.0.2.%d has %+v in the export, and %+v in the relay", i, got, want)
		}
	}
}

func wantSameAfterRestart(t *testing.T, o *fixture) {
	t.Helper()
	before, serial := o.Table(), o.Serial()
	tb.Check(t, o.start())
	for _, name := range slices.Concat(before.Lists(), o.Table().Lists()) {
		if want := slices.Collect(before.Entries(name)); !slices.Equal(o.entries(name), want) {
			t.Fatalf("the list %s came back as %v, want %v", name, o.entries(name), want)
		}
	}
	if o.Serial() <= serial {
		t.Fatalf("the serial went from %d to %d", serial, o.Serial())
	}
}

// Judging every connection again, or asking outside zones, must not hold up the cluster's other processes.
func TestABanGivesUpTheClusterLockOnceItIsStored(t *testing.T) {
	o, held := newFixture(t), -1
	o.changed = func() { held = o.disk.locks }
	must(o, o.Ban, admin.ListRequest{Target: "192.0.2.7"})
	if held != 0 {
		t.Errorf("connections were judged with the lock held %d times", held)
	}
}
