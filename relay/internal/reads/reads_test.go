package reads_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/reads"
)

func open(t *testing.T, store records.Store) *reads.Table {
	db, err := records.Open(store, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Started()
	return reads.New(db)
}

func TestALongReadOutlastsACrashAndThenExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, read := new(records.Memory), admission.Read{By: identity.ID{1}, Type: "quake", Filter: "mag > 1"}
		table := open(t, store)
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		running.Go(func() { table.Run(ctx) })
		if r := table.Begin(read, time.Hour); r != nil {
			t.Fatal(r)
		}
		table.Pass(read)
		time.Sleep(10 * time.Hour)
		afterCrash := open(t, store)
		table.End(read)
		time.Sleep(59 * time.Minute)
		if !table.Ended(read.By)[read] || !afterCrash.Ended(read.By)[read] {
			t.Error("the read is forgotten while its events are retained")
		}
		time.Sleep(2 * time.Minute)
		if all, _ := store.All(); len(all)+len(table.Ended(read.By)) > 0 {
			t.Errorf("the read is kept: %s", all)
		}
	})
}

func TestReadsAreBounded(t *testing.T) {
	table := open(t, new(records.Memory))
	begin := func(id byte, n, size int) bool {
		return table.Begin(admission.Read{By: identity.ID{id}, Type: "quake", Filter: fmt.Sprint(n, strings.Repeat(" ", size))}, time.Hour) == nil
	}
	const large = 60_000
	taken := 0
	for id := range byte(80) {
		for n := 0; n < 100 && begin(id, n, large); n++ {
			taken += large
		}
		if id == 0 && taken > 1<<20 {
			t.Fatalf("one identity has %d bytes", taken)
		}
	}
	if taken > 65<<20 || !begin(0, 0, large) || !begin(200, 0, 10) {
		t.Errorf("with %d bytes taken, a known read and a newcomer's small one should both have room", taken)
	}
}
