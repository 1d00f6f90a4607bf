// Package units reads and writes durations and sizes as people write them.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var leadingDays = regexp.MustCompile(`^([0-9.]+)d([0-9.].*)?$`)

// ParseDuration is [time.ParseDuration] with a leading count of 24-hour days,
// as in "365d" or "1d12h", and without negative durations.
func ParseDuration(s string) (time.Duration, error) {
	days, rest := "0", s
	if m := leadingDays.FindStringSubmatch(s); m != nil {
		days, rest = m[1], m[2]
		if rest == "" {
			rest = "0"
		}
	}
	perHour, errDays := time.ParseDuration(days + "h")
	d, errRest := time.ParseDuration(rest)
	switch {
	case errDays != nil || errRest != nil:
		return 0, fmt.Errorf(`%.40q is not a duration; write a number and a unit (ms, s, m, h or d), as in "30s" or "7d"`, s)
	case d < 0:
		return 0, fmt.Errorf("the duration %.40q is negative; remove the sign", s)
	case perHour > (math.MaxInt64-d)/24:
		return 0, fmt.Errorf("the duration %.40q is too long; use at most 100000d", s)
	}
	return 24*perHour + d, nil
}

// FormatDuration writes d briefly, in a form that [ParseDuration] reads.
func FormatDuration(d time.Duration) string {
	if d > day && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	s := d.String()
	if d != 0 && d%time.Minute == 0 {
		s = strings.TrimSuffix(s, "0s")
	}
	if d != 0 && d%time.Hour == 0 {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// MaxSize is the largest size that [ParseSize] reads. A float64 holds every
// size up to it exactly.
const MaxSize = 1 << 50

var (
	sizeSyntax = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?) ?([a-z]*)$`)
	sizeUnits  = map[string]float64{
		"": 1, "b": 1,
		"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
)

// ParseSize reads a number of bytes, such as "512", "64MiB" or "1.5GB".
func ParseSize(s string) (int64, error) {
	m := sizeSyntax.FindStringSubmatch(strings.ToLower(s))
	if m == nil || sizeUnits[m[2]] == 0 {
		return 0, fmt.Errorf(`%.40q is not a size; write a number and a unit (B, KiB, MiB, GiB, kB, MB or GB), as in "64MiB"`, s)
	}
	n, err := strconv.ParseFloat(m[1], 64)
	n *= sizeUnits[m[2]]
	if err != nil || n > MaxSize {
		return 0, fmt.Errorf("the size %.40q is too large; use at most %s", s, FormatSize(MaxSize))
	}
	if n > 0 && n < 1 {
		return 0, fmt.Errorf("the size %.40q is less than a byte; use a larger unit", s)
	}
	return int64(math.Round(n)), nil
}

// FormatSize writes n in the largest binary unit that divides it.
func FormatSize(n int64) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for n != 0 && n%1024 == 0 && len(units) > 1 {
		n, units = n/1024, units[1:]
	}
	return strconv.FormatInt(n, 10) + units[0]
}
