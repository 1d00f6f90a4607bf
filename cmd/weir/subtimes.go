package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
)

const timesHelp = `--since and --until take a time with a zone, a date (its start, in UTC), now, or a
duration: 2h is two hours ago, and +2h is two hours from now. They go by when a relay
took an event in. --until exits once all up to then is printed, and leaves later events
to the next run of --durable. --pace replays stored events at their original intervals.
`

// subTimes are the flags that say which stretch of time sub reads, and how fast.
type subTimes struct {
	since, until timeFlag
	pace         float64
}

func (f *subTimes) register(cmd *cobra.Command) {
	f.since.past, f.until.past = true, true
	cmd.Flags().Var(&f.since, "since", "start at this `TIME`, or this long ago, unless --durable has a saved position")
	cmd.Flags().Var(&f.until, "until", "exit after the events up to this `TIME`, or this long ago")
	cmd.Flags().Float64Var(&f.pace, "pace", 0, "replay stored events `N` times as fast as they first came")
}

// from returns where to read, and whether that is in the logs.
func (f *subTimes) from(durable string) (from client.From, stored bool) {
	from = client.From{Durable: durable, Since: f.since.ago, Until: f.until.Time, Pace: f.pace}
	if f.since.fixed {
		from.Start = f.since.Time // a duration is left to the relay's clock
	}
	return from, durable != "" || f.since.ago > 0
}

func (f *subTimes) check(cmd *cobra.Command, durable string) error {
	given := cmd.Flags().Changed
	switch _, stored := f.from(durable); {
	case f.since.ago < 0:
		return badInputf("--since %s has yet to come, since it is %s; give a time in the past", &f.since, timestamp(time.Now()))
	case given("until") && !f.until.After(f.since.Time) && given("since"):
		return badInputf("--until %s is not after --since %s; a date means its start in UTC, and a duration means that long ago", &f.until, &f.since)
	case given("until") && !stored && f.until.ago >= 0:
		return badInputf("--until %s has passed; add --since to read stored events, or give a time to come, such as +10m", &f.until)
	case given("pace") && !(f.pace > 0):
		return badInputf("--pace must be above 0; 1 keeps the first spacing, and 60 is sixty times faster")
	case given("pace") && !stored:
		return badInputf("--pace replays stored events; add --since or --durable")
	default:
		return nil
	}
}
