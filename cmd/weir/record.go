package main

import (
	"cmp"
	"path/filepath"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/units"
	"github.com/weir-relay/weir/relay"
)

// recording returns where a relay is to record, and how much.
func recording(h *home.Home, flags home.Serve) (dir string, size int64, err error) {
	kept := h.Settings().Serve
	dir = cmp.Or(flags.Record, inHome(h, kept.Record))
	if dir == "" && flags.RecordSize != "" {
		return "", 0, badInputf("--record-size has no recording to bound; add --record DIR")
	}
	name, text := "--record-size", flags.RecordSize
	if text == "" {
		name, text = "record_size in the home's settings", kept.RecordSize
	}
	if text == "" {
		return dir, 0, nil
	}
	if size, err = units.ParseSize(text); err != nil {
		return "", 0, badInputf("%s: %w", name, err)
	}
	if size < relay.MinRecordSize {
		return "", 0, badInputf("%s: %s is too little; give at least %s", name, text, units.FormatSize(relay.MinRecordSize))
	}
	return dir, size, nil
}

// inHome finds a path in the home's settings from the home.
func inHome(h *home.Home, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(h.Dir(), path)
}
