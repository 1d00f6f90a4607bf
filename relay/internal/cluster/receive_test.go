package cluster

import (
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/outbox"
	"github.com/weir-relay/weir/relay/internal/store"
)

// A lossCounter counts the refreshes of the logs, one of which comes with each gap.
type lossCounter struct {
	Journal
	losses int
}

func (c *lossCounter) Refresh() { c.losses++ }

// The silence is long if this process was paused meanwhile.
func TestASilentLeaderIsForgottenHoweverLongItsSilence(t *testing.T) {
	synctest.Test(t, testASilentLeader)
}

func testASilentLeader(t *testing.T) {
	for _, silence := range []time.Duration{maxSilence + time.Second, time.Hour} {
		table := broker.NewTable(async.NewPointer(policies.Default()), new(outbox.Quota), prometheus.NewCounter(prometheus.CounterOpts{Name: "admitted"}))
		p, logs := NewProcess(&store.Store{Bus: new(store.Bus)}, nil, table, slog.New(slog.DiscardHandler)), new(lossCounter)
		r := &receiver{Listener: &Listener{setup: ListenerSetup{Journal: logs}, process: p}, remotes: map[string]*remoteProcess{}}
		now := time.Now()
		r.accept(now, fmt.Appendf(nil, `{"from":"a","seq":1,"time":%d,"beat":{"address":"a:1","leads":"1"}}`, now.UnixMilli()))
		if r.expire(now); !p.Follows() {
			t.Fatal("the leader was not heard")
		}
		if p.MayRelease() {
			t.Error("a follower may release")
		}
		r.expire(now.Add(silence))
		if p.Follows() || len(p.Processes()) != 1 || logs.losses != 1 {
			t.Errorf("after %v, the processes are %v, and %d losses were reported", silence, p.Processes(), logs.losses)
		}
		if p.MayRelease() {
			t.Error("events may be released before the links are back")
		}
		if time.Sleep(relinkTime); !p.MayRelease() {
			t.Error("nobody releases after the leader has gone")
		}
	}
}
