package cluster

import (
	"testing"
	"testing/synctest"
	"time"
)

// The silence is long if this process was paused meanwhile.
func TestASilentLeaderIsForgottenHoweverLongItsSilence(t *testing.T) {
	synctest.Test(t, testASilentLeader)
}

func testASilentLeader(t *testing.T) {
	for _, silence := range []time.Duration{maxSilence + time.Second, time.Hour} {
		leader, r := newTestProcess("a"), newTestProcess("b")
		p, now := r.process, time.Now()
		leader.process.sender.send(&message{Heartbeat: &heartbeat{Address: "a:1", Leads: 1}}, nil)
		leader.carry(r)
		r.expire(now)
		if !p.Follows() {
			t.Fatal("the leader was not heard")
		}
		if p.MayRelease() {
			t.Error("a follower may release")
		}
		r.expire(now.Add(silence))
		if p.Follows() || len(p.Processes()) != 1 || r.losses != 1 {
			t.Errorf("after %v, the processes are %v, and %d losses were reported", silence, p.Processes(), r.losses)
		}
		if p.MayRelease() {
			t.Error("events may be released before the links are back")
		}
		if time.Sleep(relinkTime); !p.MayRelease() {
			t.Error("nobody releases after the leader has gone")
		}
	}
}
