package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weir-relay/weir/cmd/weir/demo"
)

// limits say how much a figure may grow from the middle fifth of the run to the last: a share of
// itself, and a fixed amount. That leaves room for what still grows after 15 minutes, which
// doc.go lists.
var limits = []struct {
	figure       int
	name         string
	share, fixed float64
}{
	{resident, "resident MiB", 0.10, 8},
	{heap, "live heap MiB", 0.05, 3},
	{goroutines, "goroutines", 0.01, 20},
}

// level prints how each figure has grown, and fails for those that have not levelled off.
func level(w io.Writer, nodes []demo.Node, samples []sample) (err error) {
	n := len(samples)
	middle, end := samples[2*n/5:3*n/5+1], samples[4*n/5:]
	fmt.Fprintf(w, "\n%-5s  %-13s  %12s  %10s  %7s\n", "RELAY", "MEDIAN", "MIDDLE FIFTH", "LAST FIFTH", "LIMIT")
	for _, l := range limits {
		for i, node := range nodes {
			was, is := median(middle, i, l.figure), median(end, i, l.figure)
			limit := was*(1+l.share) + l.fixed
			fmt.Fprintf(w, "%-5s  %-13s  %12.1f  %10.1f  %7.1f\n", node.Name, l.name, was, is, limit)
			if is > limit {
				err = errors.Join(err, fmt.Errorf("the relay %s grew from %.1f to %.1f %s, past %.1f", node.Name, was, is, l.name, limit))
			}
		}
	}
	return err
}

func median(samples []sample, relay, figure int) float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = s[relay][figure]
	}
	slices.Sort(values)
	return values[len(values)/2]
}
