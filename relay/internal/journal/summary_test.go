package journal_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-relay/weir/internal/testing/natstest"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/journal"
)

// startBacklog gives the log q one event of each kind that can come again, and then enough others
// for two summaries. It returns those first entries, and a start with room for all.
func (r *rig) startBacklog() (passed, held, released journal.Entry, restart func()) {
	roomy := rules(24*time.Hour, "q")
	rule := roomy["q"]
	rule.Size = 1 << 30
	roomy["q"] = rule
	r.start(roomy)
	entry := func(n int, mark wire.Mark) journal.Entry {
		e := entryOf(r.writer, newStream(r.writer, "q"), testbed.Count(n, n+1)...)
		e.Mark = mark
		r.put("q", e)
		return e
	}
	passed, held, released = entry(1, 0), entry(2, wire.MarkSweep|wire.MarkHeld), entry(3, wire.MarkReleased)
	h := newStream(r.writer, "q")
	for range 90 {
		r.put("q", entryOf(r.writer, h, padded(0)))
		h.First++
	}
	return passed, held, released, func() { r.start(roomy) }
}

func TestWhatCameBeforeASummaryIsStoredOnce(t *testing.T) {
	inRig(t, func(r *rig) {
		passed, held, released, restart := r.startBacklog()
		r.kill()
		// With its first batches damaged, only a summary can tell of them.
		r.damage("q", func(place int, _ []byte) bool { return place < 3 })
		restart()
		began := r.now()
		r.put("q", passed, held, released)
		r.expect("q", began)

		held.Mark = 0
		r.put("q", held)
		reader := journal.Reader{Log: r.log("q")}
		if b, err := reader.Next(began); err != nil || b == nil || !b.Entries[0].Mark.Released() {
			t.Fatalf("a held event that then passed is stored as %+v, %v", b, err)
		}

		// A release is known however long the relay was down.
		r.kill()
		time.Sleep(time.Hour)
		restart()
		began = r.now()
		r.put("q", released)
		r.expect("q", began)
	})
}

func TestAStartReadsNoBacklog(t *testing.T) {
	testbed.Long(t)
	useAgeKey(t)
	r := newRig(t)
	defer func() { r.stop() }()
	r.nats = natstest.Start(t, "jetstream {}").ClientURL()
	passed, _, _, restart := r.startBacklog()
	r.stop()
	tap, err := nats.Connect(r.nats)
	check(t, err)
	defer tap.Close()
	reads, err := tap.SubscribeSync("$JS.API.DIRECT.GET.weir-log-" + journal.LogName("q"))
	check(t, err)
	check(t, tap.Flush())

	restart()
	end := r.log("q").End().Stamp
	r.put("q", passed)
	r.expect("q", end)
	check(t, tap.Flush())
	count, _, _ := reads.Pending()
	if count == 0 {
		t.Fatal("nothing was read")
	}
	for range count {
		m, err := reads.NextMsg(testbed.Timeout)
		check(t, err)
		var seq int
		// The first batch tells which chains can go, and the second summary is past the eightieth.
		if _, err := fmt.Sscanf(string(m.Data), `{"seq":%d`, &seq); err != nil || seq > 1 && seq < 80 {
			t.Fatalf("the start asked for %s", m.Data)
		}
	}
}

func TestALogWhoseSummaryIsLostIsReadFurtherBack(t *testing.T) {
	inRig(t, func(r *rig) {
		passed, held, released, restart := r.startBacklog()
		r.kill()
		if summaries := r.damage("q", func(place int, batch []byte) bool { return place >= 3 && len(batch) < 1000 }); summaries != 2 {
			t.Fatalf("the log has %d summaries", summaries)
		}
		restart()
		began := r.now()
		r.put("q", passed, held, released)
		r.expect("q", began)
	})
}

func TestAResendIsStoredOnceAlsoUnderAnotherRule(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(rules(time.Hour, "q", "q.a"))
		e := entryOf(r.writer, newStream(r.writer, "q.a"), testbed.Count(0, 1)...)
		r.put("q.a", e)
		r.kill()
		r.start(rules(time.Hour, "q"))
		r.put("q", e)
		r.expect("q", 0)
	})
}
