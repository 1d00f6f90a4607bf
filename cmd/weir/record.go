package main

import "github.com/weir-relay/weir/internal/home"

// recording returns where a relay is to record, and how much.
func recording(_ *home.Home, flags home.Serve) (dir string, size int64, _ error) {
	return flags.Record, 0, nil
}
