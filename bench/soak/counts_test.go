package main

import (
	"context"
	"io"
	"testing"
	"time"
)

func TestAMissingOrSlowPartOfTheLoadFails(t *testing.T) {
	for name, c := range map[string]struct {
		counter int
		value   int64
		passes  bool
	}{
		"no gaps":                    {liveGaps, 0, true},
		"no release":                 {noticesReleased, 0, false},
		"workers that fall behind":   {jobsDone, 50, false},
		"orders at 95% of the rate":  {ordersAcked, 95, true},
		"orders at 80% of the rate":  {ordersAcked, 80, false},
		"readings at half that rate": {readingsAcked, 1, false},
	} {
		var load counts
		for i := range load {
			load[i].Store(150)
		}
		load[parcelsAcked].Store(600)
		load[c.counter].Store(c.value)
		if err := load.report(io.Discard, 1000, time.Second); (err == nil) != c.passes {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestARepeatDoesNotHideALoss(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	var c checklist
	c.arrive("early")
	c.ack("early")
	c.ack("late")
	c.arrive("early")
	if c.report(ended, "one lost", 0) == nil {
		t.Error("a lost event passed")
	}
	c.arrive("late")
	if err := c.report(ended, "none lost", 0); err != nil {
		t.Error(err)
	}
	if c.report(ended, "spam delivered", 1) == nil {
		t.Error("a discarded event arrived, and that passed")
	}
}
