package lists_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

// floodReport returns the nth of many proven floods, each from a relay of another organisation.
func floodReport(now time.Time, n int) lists.Report {
	var id identity.ID
	binary.LittleEndian.PutUint32(id[:], uint32(n+1))
	return lists.Report{
		Signer: id, Root: id, Seq: 1, Expiry: now.Add(time.Hour), From: now, To: now,
		Entries: []lists.ReportEntry{{Key: id.String(), Reason: "flood"}},
	}
}

func TestAdoptingCostsNoMoreBesideManyListings(t *testing.T) {
	o, now, n := newFixture(t), time.Now(), 0
	adopt := func() {
		o.AddReport(now, floodReport(now, n))
		n++
	}
	few := testing.AllocsPerRun(20, adopt)
	for n < 500 {
		adopt()
	}
	if many := testing.AllocsPerRun(20, adopt); many > 2*few || o.Listings() != n {
		t.Errorf("a listing took %.0f allocations at first and %.0f beside 500; %d of %d were adopted", few, many, o.Listings(), n)
	}
}

func TestAKeyStaysListedWhileAnyReportListsIt(t *testing.T) {
	o, now := newFixture(t), time.Now()
	long, short := floodReport(now, 0), floodReport(now, 1)
	short.Entries = []lists.ReportEntry{{Key: long.Entries[0].Key, Reason: "short", Until: now.Add(time.Minute)}}
	want := func(reasons ...string) {
		t.Helper()
		for range 2 {
			var got []string
			for _, l := range o.entries(admin.MeshList) {
				got = append(got, l.Reason+l.Note)
			}
			if !slices.Equal(got, reasons) {
				t.Fatalf("the mesh list has %q, want %q", got, reasons)
			}
			tb.Check(t, o.start())
		}
	}
	withdraw := func(r lists.Report) {
		r.Seq, r.Entries = r.Seq+1, nil
		o.AddReport(now, r)
	}
	o.AddReport(now, long)
	o.AddReport(now, short)
	want("flood")
	withdraw(long)
	o.AddReport(now, long) // a replay
	want("short")
	withdraw(short)
	want()
}

func TestAWithdrawalBringsBackNoListingThatHasEnded(t *testing.T) {
	o, now := newFixture(t), time.Now()
	long, short := floodReport(now, 0), floodReport(now, 1)
	short.Entries = []lists.ReportEntry{{Key: long.Entries[0].Key, Until: now.Add(time.Minute)}}
	o.AddReport(now, long)
	o.AddReport(now, short)
	long.Seq, long.Entries = 2, nil
	o.AddReport(now.Add(2*time.Minute), long)
	if got := o.entries(admin.MeshList); len(got) > 0 {
		t.Errorf("the mesh list has %+v", got)
	}
}

func TestAnotherProcessAdoptsAndPardonsToo(t *testing.T) {
	writer, follower, now := newFixture(t), newFixture(t), time.Now()
	follow := func(prefix string, want int) {
		t.Helper()
		all, err := writer.disk.All()
		tb.Check(t, err)
		follower.disk.apply(slices.DeleteFunc(all, func(r records.Record) bool { return !strings.HasPrefix(r.Key, prefix) }))
		if writer.Listings() != want || follower.Listings() != want {
			t.Fatalf("the writer has %d listings and the follower %d, want %d", writer.Listings(), follower.Listings(), want)
		}
	}
	report := floodReport(now, 0)
	writer.AddReport(now, report)
	follow("report.", 1)
	must(writer, writer.Unban, admin.ListRequest{Target: report.Entries[0].Key})
	follow("pardon.", 0)
}

func BenchmarkAdoptOneByOne(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				o, now := newFixture(b), time.Now()
				for i := range n {
					o.AddReport(now, floodReport(now, i))
				}
			}
		})
	}
}

// Every change of trust brings a review, and any partner's revocation is such a change.
func BenchmarkReviewOfOneKey(b *testing.B) {
	for _, n := range []int{400, 4000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			o, now := newFixture(b), time.Now()
			for i := range n {
				report := floodReport(now, i)
				report.Entries = floodReport(now, 0).Entries
				o.AddReport(now, report)
			}
			for b.Loop() {
				o.ReviewReports(now)
			}
		})
	}
}
