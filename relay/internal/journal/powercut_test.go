package journal_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/testing/natstest"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

func TestEventsThatNATSLosesAreAGap(t *testing.T) {
	testbed.Long(t)
	for _, c := range []struct {
		name              string
		restarts, loseLog bool
	}{{name: "while the relay runs"}, {name: "while it is stopped", restarts: true}, {name: "with the whole log", loseLog: true}} {
		t.Run(c.name, func(t *testing.T) {
			server := natstest.Start(t, "jetstream {}")
			s := &bed{t: t, Bed: testbed.StartAtHome(t, testbed.Memory(), "", func(cfg relay.Config) (*relay.Relay, error) {
				cfg.NATS.URL = server.ClientURL()
				return relay.New(cfg)
			})}
			s.writer, s.reader = s.Issue("writer", testbed.Publish("*")), s.Issue("reader", testbed.Subscribe("*"), testbed.Wide)
			s.readerHome = testbed.MakeHome(t, s.reader)
			if !c.loseLog {
				s.Reload(retaining)
				s.publish("order", 0, 1)
			}
			s.Stop()
			server.Sync()
			s.Run(retaining)
			s.follow("pager", "").leave()
			s.publish("order", 1, 4)

			if c.restarts {
				s.Stop()
			}
			server.CutPower()
			if c.restarts {
				s.Run(retaining)
			}
			natstest.Await(t, func() bool { return strings.Contains(s.Metrics(), "weir_ready 1") })
			s.publish("order", 4, 6)
			r := s.follow("pager", "").expect(gap)
			n := r.next()
			if n == gap { // it may have found the end missing before the writer did
				n = r.next()
			}
			if r.expect(5); n != 4 {
				t.Errorf("%d follows the gap", n)
			}

			warnings := testbed.Call(s.Bed, admin.Status, admin.None{})[0].Warnings
			for _, told := range []string{s.Log(), strings.Join(warnings, "\n")} {
				if !strings.Contains(told, "sync_interval") || !strings.Contains(s.Metrics(), `weir_nats_servers{sync="unknown"} 1`) {
					t.Errorf("the operator is not told that the server may not sync:\n%s", told)
				}
			}
		})
	}
}

func TestALossIsNoticedAlthoughAnotherProcessWritesPastIt(t *testing.T) {
	testbed.Long(t)
	useAgeKey(t)
	server, one := natstest.Start(t, "jetstream {}"), newRig(t)
	one.nats = server.ClientURL()
	two := *one
	awaitServer := func() {
		natstest.Await(t, func() bool { _, err := one.store.Logs(); return err == nil })
	}
	one.start(rules(time.Hour, "q"))
	defer one.stop()
	one.publish("q", 0, 1)
	server.Sync()
	awaitServer()
	one.publish("q", 1, 2)
	server.CutPower()
	awaitServer()

	one.remove("*.mark") // as on a new machine
	two.start(rules(time.Hour, "q"))
	defer two.stop()
	two.publish("q", 2, 4)
	one.Refresh()
	one.publish("q", 4, 5)
	got := one.read("q", 0)
	if !slices.Contains(got, gap) || !slices.Equal(slices.DeleteFunc(slices.Clone(got), func(n int) bool { return n == gap }), []int{0, 2, 3, 4}) {
		t.Errorf("the log has %v (%d is a gap)", got, gap)
	}
}
