package main

import (
	"io"
	"testing"

	"github.com/weir-relay/weir/cmd/weir/demo"
)

func TestALeakDoesNotPassForLevel(t *testing.T) {
	const samples = 300
	for name, c := range map[string]struct {
		figure int
		growth func(minute float64) float64
		level  bool
	}{
		"a cache that fills":                 {heap, func(m float64) float64 { return 4 * min(m, 5) }, true},
		"streams that are kept 12 minutes":   {heap, func(m float64) float64 { return min(m, 12) / 6 }, true},
		"a mebibyte of heap a minute":        {heap, func(m float64) float64 { return m }, false},
		"4 MiB a minute outside the heap":    {resident, func(m float64) float64 { return 4 * m }, false},
		"a goroutine in 10 connections lost": {goroutines, func(m float64) float64 { return 13 * m }, false},
	} {
		run := make([]sample, samples)
		for i := range run {
			for relay := range relays {
				run[i][relay] = [figures]float64{resident: 100, heap: 30, goroutines: 1000}
			}
			run[i][3][c.figure] += c.growth(15 * float64(i) / samples)
		}
		if err := level(io.Discard, make([]demo.Node, relays), run); (err == nil) != c.level {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
