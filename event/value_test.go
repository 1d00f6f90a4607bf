package event_test

import (
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
)

func TestParseNumber(t *testing.T) {
	for text, want := range map[string]event.Value{
		"-0":                            event.Int(0),
		"-0.0":                          event.Float(math.Copysign(0, -1)),
		"1.0":                           event.Float(1),
		"1E2":                           event.Float(100),
		"9223372036854775807":           event.Int(math.MaxInt64),
		"-9223372036854775808":          event.Int(math.MinInt64),
		"10000000000000000000":          event.Float(1e19),
		"0.30000000000000004":           event.Float(0.30000000000000004),
		"1.500000000000000000000":       event.Float(1.5),
		"1.7976931348623157e308":        event.Float(math.MaxFloat64),
		"5e-324":                        event.Float(math.SmallestNonzeroFloat64),
		"0e999":                         event.Float(0),
		"1." + strings.Repeat("0", 510): event.Float(1),
	} {
		if got := event.ParseNumber(text); got != want {
			t.Errorf("%.40s: got %v, want %v", text, got, want)
		}
	}
	for _, text := range []string{
		"9223372036854775808", "0.300000000000000041", "1.8e308", "1e-400",
		"1." + strings.Repeat("0", 511), "1" + strings.Repeat("0", 10000) + "e-100000",
		"", "-", "+1", "01", "1.", ".5", "1e", "1e+", "0x10", "1_0", " 1", "1 ", "Inf",
	} {
		if got := event.ParseNumber(text); got.Kind() != event.KindNone {
			t.Errorf("%.40q: got %v", text, got)
		}
	}
}

func TestNumbersAgreeWithStrconv(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 100_000 {
		// Lengths lie on both sides of where the quick way ends.
		digits := strconv.FormatInt(1e17+rng.Int64N(1e17), 10)[1:][:1+rng.IntN(17)]
		point := rng.IntN(len(digits) + 1)
		whole, _ := strconv.ParseInt("0"+digits[:point], 10, 64)
		sign := []string{"", "-"}[rng.IntN(2)]
		text := sign + strconv.FormatInt(whole, 10)
		i, _ := strconv.ParseInt(text, 10, 64)
		want := event.Int(i)
		if point < len(digits) {
			text += "." + digits[point:]
			f, _ := strconv.ParseFloat(text, 64)
			want = event.Float(f)
		}
		if got := event.ParseNumber(text); got != want {
			t.Fatalf("%s: got %v, want %v", text, got, want)
		}
	}
}

func TestFloatsReadBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 10_000 {
		scaled := rng.NormFloat64() * math.Pow10(rng.IntN(30)-10)
		for _, f := range []float64{math.Float64frombits(rng.Uint64()), scaled, math.Trunc(scaled)} {
			if v := event.Float(f); event.ParseNumber(v.String()) != v {
				t.Fatalf("%b is written as %v", f, v)
			}
		}
	}
}

func TestCompareIsExact(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	ints := []int64{0, 1 << 53, -1 << 53, math.MaxInt64, math.MinInt64}
	for range 50 {
		ints = append(ints, int64(rng.Uint64())>>rng.IntN(16))
	}
	exact := map[event.Value]*big.Float{}
	for _, i := range ints {
		for _, near := range []int64{i - 1, i, i + 1} {
			exact[event.Int(near)] = new(big.Float).SetInt64(near)
		}
		f := float64(i)
		for _, near := range []float64{f, -f, f + 0.5, math.Nextafter(f, 1e300), math.Nextafter(f, -1e300)} {
			exact[event.Float(near)] = big.NewFloat(near)
		}
	}
	for a, x := range exact {
		for b, y := range exact {
			if got, ok := event.Compare(a, b); !ok || got != x.Cmp(y) {
				t.Fatalf("Compare(%v, %v) = %d, %v", a, b, got, ok)
			}
		}
	}
}

func TestCompareKinds(t *testing.T) {
	// Values ascend within a row, and rows cannot be compared.
	rows := [][]event.Value{
		{event.Bool(false), event.Bool(true)},
		{event.Int(0), event.Float(1)},
		{event.String(""), event.String("1"), event.String("Z"), event.String("a"), event.String("\uffff"), event.String("🌊")},
		{{}},
	}
	for r, row := range rows {
		for s, other := range rows {
			for i, a := range row {
				for j, b := range other {
					got, ok := event.Compare(a, b)
					if ok != (r == s && a.Kind() != event.KindNone) || ok && got != max(-1, min(1, i-j)) {
						t.Errorf("Compare(%v, %v) = %d, %v", a, b, got, ok)
					}
				}
			}
		}
	}
}

func TestTime(t *testing.T) {
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]time.Time{
		"2026-03-01T12:00:00Z":           noon,
		"2026-03-01t12:00:00z":           noon,
		"2026-03-01 12:00:00Z":           noon,
		"2026-03-01T17:30:00+05:30":      noon,
		"2026-02-28T12:01:00-23:59":      noon,
		"2026-03-01T12:00:00.000000001Z": noon.Add(1),
	} {
		if got, ok := event.String(text).Time(); !ok || !got.Equal(want) {
			t.Errorf("%s: got %v, %v", text, got, ok)
		}
	}
	for _, text := range []string{
		"", "2026-03-01", "2026-03-01T12:00:00", "2026-03-01T12:00:00.000", "2026-02-30T12:00:00Z", "2026-03-01T24:00:00Z",
		"2026-03-01T1:00:00.0Z", "2026-03-01T12:00:00,5Z", "2026-03-01T12:00:00+0530",
		"2026-03-01T12:00:00+24:00", "2026-03-01T12:00:00-00:60", "2026-03-01T12:00:00Z ",
	} {
		if got, ok := event.String(text).Time(); ok {
			t.Errorf("%q: got %v", text, got)
		}
	}
}
