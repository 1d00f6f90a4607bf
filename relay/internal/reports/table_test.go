package reports

import (
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/policies"
)

const day = 24 * time.Hour

func openTable(t *testing.T, store records.Store) *Table {
	db, err := records.Open(store, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Started()
	return New(Setup{Records: db, Policy: async.NewPointer(policies.Default())})
}

func runTable(t *testing.T, store records.Store) *Table {
	table := openTable(t, store)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { table.Run(ctx) })
	t.Cleanup(func() { cancel(); running.Wait() })
	return table
}

func party(n int) (id identity.ID) {
	binary.BigEndian.PutUint64(id[:], uint64(n)+1)
	return id
}

func (t *Table) mustCast(publisher int, eventType string, sponsors ...string) {
	for _, by := range sponsors {
		if _, err := t.cast(&vote{By: by, Time: time.Now(), Publisher: party(publisher), Type: eventType}); err != nil {
			panic(err)
		}
	}
}

func wantCount(t *testing.T, table *Table, publisher int, eventType string, want int) {
	t.Helper()
	got, reported := table.Count(party(publisher), eventType), table.Reported(party(publisher), eventType)
	if got != want || reported != (want >= Quorum) {
		t.Errorf("%d on %s has %d reports (reported: %v), want %d", publisher, eventType, got, reported, want)
	}
}

func TestASponsorCountsOnceOnATypeAndThoseBelow(t *testing.T) {
	store := new(records.Memory)
	table := openTable(t, store)
	table.mustCast(1, "chat", "a", "a", "b")
	table.mustCast(1, "chat.room", "b", "c")
	table.mustCast(1, "chatter", "d")
	for _, table := range []*Table{table, openTable(t, store)} {
		for eventType, want := range map[string]int{"chat": 2, "chat.room": 3, "chat.room.x": 3, "chat.hall": 2, "chatter": 1, "quake": 0} {
			wantCount(t, table, 1, eventType, want)
		}
		wantCount(t, table, 2, "chat.room", 0)
		inRoom := func(c admin.SpamCase) bool { return c.Type == "chat.room" && c.Reports == 3 }
		if cases := table.Cases(); len(cases) != 3 || !slices.ContainsFunc(cases, inRoom) {
			t.Errorf("the cases are %+v", cases)
		}
	}
	for _, publisher := range []identity.ID{party(1), party(2)} {
		if n := testing.AllocsPerRun(10, func() { table.Reported(publisher, "chat.room") }); n > 0 {
			t.Errorf("the packet path allocates %v times", n)
		}
	}
	if err := table.Clear(party(1), "chat"); err != nil {
		t.Fatal(err)
	}
	wantCount(t, openTable(t, store), 1, "chat.room", 2)
}

func TestAReportLastsForHoldFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(records.Memory)
		table := runTable(t, store)
		synctest.Wait()
		table.mustCast(1, "chat", "a", "b")
		time.Sleep(4 * day)
		table.mustCast(1, "chat", "b", "c")
		time.Sleep(3*day - time.Second)
		wantCount(t, table, 1, "chat", 3)
		time.Sleep(2 * time.Second)
		wantCount(t, table, 1, "chat", 2)

		shorter := policies.Default()
		shorter.Floodwatch.HoldFor = policies.Duration(day)
		table.setup.Policy.Store(shorter)
		table.Recheck()
		synctest.Wait()
		wantCount(t, table, 1, "chat", 0)
		if left, _ := store.All(); len(left) > 0 {
			t.Errorf("the store still has %s", left)
		}
	})
}

func TestOneSponsorNeitherPushesOutNorBlocksAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := openTable(t, new(records.Memory))
		table.mustCast(0, "chat", "modest")
		for n := 1; n <= maxVotesEach+1; n++ {
			time.Sleep(time.Second)
			table.mustCast(n, "chat", "greedy")
		}
		wantCount(t, table, 0, "chat", 1)
		wantCount(t, table, 1, "chat", 0)
		wantCount(t, table, 2, "chat", 1)

		for n := range maxVotes {
			table.mustCast(10_000+n, "chat", fmt.Sprint("many", n%40))
		}
		table.mustCast(0, "chat", "late")
		wantCount(t, table, 0, "chat", 2)
		if len(table.votes) != maxVotes {
			t.Errorf("the table has %d votes", len(table.votes))
		}
	})
}

func TestReportsFollowAPublisherToItsNewKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(records.Memory)
		table := runTable(t, store)
		table.mustCast(1, "chat", "a", "b", "c")
		table.Rotated(party(1), party(2))
		synctest.Wait()
		for _, table := range []*Table{table, openTable(t, store)} {
			wantCount(t, table, 1, "chat", 3) // which works on through the overlap
			wantCount(t, table, 2, "chat", 3)
			if cases := table.Cases(); len(cases) != 1 || cases[0].Publisher != party(2) {
				t.Errorf("the cases are %+v", cases)
			}
		}
	})
}
