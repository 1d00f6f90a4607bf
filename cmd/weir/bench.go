package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/load"
	"github.com/weir-relay/weir/event"
)

func benchCommand(g *globals) *cobra.Command {
	var (
		plan    load.Plan
		length  = duration(5 * time.Second)
		timeout duration
	)
	cmd := &cobra.Command{
		Use:   "bench [TYPE]",
		Short: "Load your own relay, and measure its throughput and latency",
		Long: `Publish made-up events of TYPE (default bench), and time their way to subscribers
that verify each one. All connections use this home's identity, which needs grants
to publish and subscribe, wide ones as the operator has, and is held to its own
allowance. Others who subscribe to TYPE get the events too. A lost event is an error.`,
		Example: `  weir bench
  weir bench --subscribers 10 --size 1024 --duration 30s
  weir bench --rate 1000 --json`,
		RunE: func(_ *cobra.Command, args []string) error {
			plan.Duration = time.Duration(length)
			bus := &load.Weir{Type: cmp.Or(append(args, "bench")...)}
			if err := cmp.Or(event.CheckType(bus.Type), plan.Check()); err != nil {
				return badInput{err}
			}
			cfg, err := g.clientConfig()
			if err != nil {
				return err
			}
			cfg.Notify = new(retryNotes).notify
			bus.Dial = func(ctx context.Context) (*client.Client, error) { return dial(ctx, cfg, timeout) }
			result, err := load.Run(untilSignal(), bus, plan)
			if err != nil {
				return timeout.explain(err)
			}
			return printLoad(g, plan, result)
		},
	}
	f := cmd.Flags()
	f.IntVar(&plan.Publishers, "publishers", 1, "connections that publish")
	f.IntVar(&plan.Subscribers, "subscribers", 1, "connections that each receive every event")
	f.IntVar(&plan.Size, "size", 128, "bytes in an event")
	f.IntVar(&plan.InFlight, "in-flight", 0, "events of each publisher that may be on their way (default 8192, or 8 MiB, in all)")
	f.Float64Var(&plan.Rate, "rate", 0, "events a second for each publisher (default as many as it can)")
	f.Var(&length, "duration", "how long to publish")
	timeoutFlag(cmd, &timeout)
	return cmd
}

func printLoad(g *globals, plan load.Plan, r load.Result) error {
	deliveries := r.PerSecond() * float64(plan.Subscribers)
	result := struct {
		Events     int     `json:"events"`
		Seconds    float64 `json:"seconds"`
		Published  float64 `json:"events_per_second"`
		Deliveries float64 `json:"deliveries_per_second"`
		Median     int64   `json:"latency_median_us"`
		P99        int64   `json:"latency_p99_us"`
	}{r.Events, r.Elapsed.Seconds(), r.PerSecond(), deliveries, r.Median.Microseconds(), r.P99.Microseconds()}
	return printResult(g, result, fmt.Sprintf("%s in %v: %.0f events/s, %.0f deliveries/s; latency %v at the median, %v at the 99th percentile",
		events(r.Events), r.Elapsed.Round(time.Millisecond), r.PerSecond(), deliveries, r.Median.Round(time.Microsecond), r.P99.Round(time.Microsecond)))
}
