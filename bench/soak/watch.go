package main

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/weir-relay/weir/bench/internal/usage"
	"github.com/weir-relay/weir/cmd/weir/demo"
	"github.com/weir-relay/weir/internal/async"
)

const (
	sampleEvery = 3 * time.Second
	mebibyte    = 1 << 20
)

// The figures of a relay.
const (
	resident = iota
	heap
	goroutines
	cpuSeconds
	figures
)

// metrics are the figures' sources. The collector's goal is twice what it last found
// live, which is far steadier than the heap's size.
var metrics = [figures]struct {
	name string
	unit float64
}{
	resident:   {"process_resident_memory_bytes", mebibyte},
	heap:       {"go_memstats_next_gc_bytes", 2 * mebibyte},
	goroutines: {"go_goroutines", 1},
	cpuSeconds: {"process_cpu_seconds_total", 1},
}

// A sample has each relay's figures at one time.
type sample [relays][figures]float64

// watch samples the relays until ctx ends, and prints each minute's medians.
func watch(ctx context.Context, nodes []demo.Node, counts *counts) (samples []sample, _ error) {
	fmt.Print("\nResident MiB / live heap MiB / goroutines of each relay; cores used by all, clients included; honest events a second.\nMIN")
	for _, node := range nodes {
		fmt.Printf("  %14s", node.Name)
	}
	fmt.Println("  CORES  EVENTS/S")
	began, printed, minute := time.Now(), 0, 1
	var cpuThen float64
	then, eventsThen := began, counts.events()
	for last := false; !last; {
		last = len(samples) > 0 && !async.Sleep(ctx, sampleEvery)
		var s sample
		cpu := usage.CPU().Seconds()
		for i, node := range nodes {
			if err := scrape(node, &s[i]); err != nil {
				return nil, fmt.Errorf("the metrics of the relay %s: %w", node.Name, err)
			}
			cpu += s[i][cpuSeconds]
		}
		samples = append(samples, s)
		if len(samples) == 1 {
			cpuThen = cpu
		}
		if (time.Since(began) + time.Second).Minutes() < float64(minute) {
			continue
		}
		fmt.Printf("%3d", minute)
		for i := range nodes {
			of := func(figure int) float64 { return median(samples[printed:], i, figure) }
			fmt.Printf("  %14s", fmt.Sprintf("%.0f/%.1f/%.0f", of(resident), of(heap), of(goroutines)))
		}
		seconds, events := time.Since(then).Seconds(), counts.events()
		fmt.Printf("  %5.2f  %8.0f\n", (cpu-cpuThen)/seconds, float64(events-eventsThen)/seconds)
		then, eventsThen = time.Now(), events
		printed, minute, cpuThen = len(samples), minute+1, cpu
	}
	return samples, nil
}

func scrape(node demo.Node, into *[figures]float64) error {
	response, err := (&http.Client{Timeout: stepTimeout}).Get("http://" + node.HTTP + "/metrics")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	values := map[string]string{}
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		name, value, _ := strings.Cut(lines.Text(), " ")
		values[name] = value
	}
	for figure, metric := range metrics {
		value, err := strconv.ParseFloat(values[metric.name], 64)
		if err != nil {
			return fmt.Errorf("there is no %s", metric.name)
		}
		into[figure] = value / metric.unit
	}
	return lines.Err()
}
