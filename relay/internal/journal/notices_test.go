package journal_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-relay/weir/internal/testing/natstest"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay/internal/cluster"
	"github.com/weir-relay/weir/relay/internal/journal"
)

func TestAProcessReadsAnothersBatchesOnlyBeforeItWrites(t *testing.T) {
	testbed.Long(t)
	useAgeKey(t)
	one := newRig(t)
	one.nats = natstest.Start(t, "jetstream {}").ClientURL()
	two := *one
	one.start(rules(time.Hour, "q"))
	defer one.stop()
	one.publish("q", 0, 1)
	two.start(rules(time.Hour, "q"))
	defer two.stop()
	two.publish("q", 1, 2)
	tap, err := nats.Connect(one.nats)
	check(t, err)
	defer tap.Close()

	want := []int{0, 1}
	for _, batches := range []int{3, 20, 1100} { // the last have a summary among them
		check(t, one.Sync(t.Context(), one.Logs()))
		after, h := one.log("q").Position(), newStream(one.writer, "q")
		var entries []journal.Entry
		for _, e := range testbed.Count(len(want), len(want)+batches) {
			entries, want = append(entries, entryOf(one.writer, h, e)), append(want, len(want))
			one.put("q", entries[len(entries)-1])
			h.First++
		}
		requests, err := tap.SubscribeSync("$JS.API.>")
		check(t, err)
		check(t, tap.Flush())
		end := one.log("q").Position()
		two.HandleWrite(cluster.WriteNotice{Type: "q", Stamp: end.Stamp + 1, After: after, End: end})
		natstest.Await(t, func() bool { return two.log("q").Position() == end })
		check(t, tap.Flush())
		for n, _, _ := requests.Pending(); n > 0; n-- {
			m, err := requests.NextMsg(testbed.Timeout)
			check(t, err)
			if strings.HasSuffix(m.Subject, "weir-log-"+journal.LogName("q")) {
				t.Errorf("a notice has caused %s", m.Subject)
			}
		}
		check(t, requests.Unsubscribe())

		two.put("q", entries[0], entries[batches-1]) // which are sent again
		two.publish("q", len(want), len(want)+1)
		want = append(want, len(want))
		two.expect("q", 0, want...)
	}
}
