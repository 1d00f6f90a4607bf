package units

import (
	"testing"
	"time"
)

func TestDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0d": 0, "10s": 10 * time.Second, "10m": 10 * time.Minute, "1h30m": 90 * time.Minute, "250ms": 250 * time.Millisecond,
		"10h": 10 * time.Hour, "365d": 365 * day, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour, "100000d": 100000 * day,
	} {
		if got, err := ParseDuration(text); err != nil || got != want {
			t.Errorf("%q reads as %v, %v; want %v", text, got, err, want)
		}
		if got, err := ParseDuration(FormatDuration(want)); err != nil || got != want {
			t.Errorf("%v is written as %q", want, FormatDuration(want))
		}
	}
	for _, text := range []string{"", "10", "d", "1w", "-1s", "-1d", "1d-1h", "1d2d", "1d5", "1..d", "10 s", "200000d", "106751d24h"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q reads as %v", text, got)
		}
	}
}

func TestSize(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "1000": 1000, "7B": 7, "64MiB": 64 << 20, "64 mib": 64 << 20, "1.5GiB": 3 << 29, "1.1kB": 1100, "1024TiB": MaxSize,
	} {
		if got, err := ParseSize(text); err != nil || got != want {
			t.Errorf("%q reads as %v, %v; want %v", text, got, err, want)
		}
		if got, err := ParseSize(FormatSize(want)); err != nil || got != want {
			t.Errorf("%v is written as %q", want, FormatSize(want))
		}
	}
	for _, text := range []string{"", "MiB", "-1", "64M", "1e3", "nan", "0.1", "1025TiB"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("%q reads as %v", text, got)
		}
	}
}
