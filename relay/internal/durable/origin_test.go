package durable

import (
	"testing"
	"testing/synctest"
	"time"
)

// A name that starts now must not miss the first events of a relay whose clock is behind.
func TestAnotherRelaysClockCountsOnlyIfItIsCertainlyBehind(t *testing.T) {
	const latency = 40 * time.Millisecond
	for skew, want := range map[time.Duration]time.Duration{0: 0, time.Minute: 0, -time.Minute: time.Minute + latency} {
		synctest.Test(t, func(t *testing.T) {
			o := &origin{service: new(Service)}
			o.view.Store(new(originView))
			asked := time.Now()
			time.Sleep(latency)
			x := index{Asked: time.Now().Add(skew).UnixNano()}
			time.Sleep(pollTime)
			x.Answered = time.Now().Add(skew).UnixNano()
			time.Sleep(latency)
			o.take(asked, &x, true)
			if got := time.Duration(o.view.Load().clockBehind); got != want {
				t.Errorf("with a skew of %v, got %v, want %v", skew, got, want)
			}
		})
	}
}
