package journal

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/mesh"
	"github.com/weir-relay/weir/relay/internal/store"
)

// A slowMesh keeps each page for a moment, and notes if it ever has too many.
type slowMesh struct {
	Mesh
	held, posted atomic.Int32
	over         atomic.Bool
}

func (m *slowMesh) Send(time.Time, *mesh.Datagram) {
	if m.held.Add(1) > maxPages {
		m.over.Store(true)
	}
	time.Sleep(100 * time.Millisecond)
	m.held.Add(-1)
	m.posted.Add(1)
}

func TestFewPagesAreHeldAtOnce(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	disk, err := store.Open(t.TempDir())
	must(err)
	defer disk.Close()
	kept, err := disk.OpenLog(logName("order"), store.Limits{Age: time.Hour, Size: 1 << 20})
	must(err)
	must(kept.Append(1, (&batch{stamp: 1}).append(nil)))
	m := new(slowMesh)
	db, err := records.Open(disk, slog.New(slog.DiscardHandler))
	must(err)
	db.Started()
	j := New(Setup{Store: disk, Records: db, Mesh: m, Log: slog.New(slog.DiscardHandler)})
	policy, err := policies.Parse("test", []byte(`type = [{name = "order", retain = "1h"}]`))
	must(err)
	must(j.Configure(time.Now(), policy))
	l := j.logs.Load().byName["order"]

	body, err := json.Marshal(fetchRequest{Log: l.id})
	must(err)
	var answering sync.WaitGroup
	for range 2 * maxPages {
		answering.Go(func() { j.serveFetch(t.Context(), &mesh.Datagram{Type: "order", Body: body}) })
	}
	if answering.Wait(); m.over.Load() || m.posted.Load() != 2*maxPages {
		t.Errorf("%d were answered; too many at once: %v", m.posted.Load(), m.over.Load())
	}
}
