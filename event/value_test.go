package event_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/weir-relay/weir/event"
)

func TestParseNumber(t *testing.T) {
	for text, want := range map[string]event.Value{
		"-0":                   event.Int(0),
		"-0.0":                 event.Float(math.Copysign(0, -1)),
		"1.0":                  event.Float(1),
		"1E2":                  event.Float(100),
		"9223372036854775807":  event.Int(math.MaxInt64),
		"-9223372036854775808": event.Int(math.MinInt64),
		"10000000000000000000": event.Uint(1e19),
		"9223372036854775808":  event.Uint(1 << 63),
		"18446744073709551615": event.Uint(math.MaxUint64),
		"18446744073709551616": event.Float(1 << 64),
		"-9223372036854775809": event.Float(-1 << 63),
		"-122.123456789012345": event.Float(-122.123456789012345),
		"0.300000000000000041": event.Float(0.30000000000000004),
		"1e-400":               event.Float(0),
		"1.8e308":              event.Float(math.MaxFloat64),
		"-1e999":               event.Float(-math.MaxFloat64),
		"1" + strings.Repeat("0", 10000) + "e-100000":    event.Float(0),
		"0." + strings.Repeat("0", 200000) + "25e200001": event.Float(2.5),
		"-1e" + strings.Repeat("9", 1000):                event.Float(-math.MaxFloat64),
		"1E-" + strings.Repeat("0", 1000) + "2":          event.Float(0.01),
		"0." + strings.Repeat("0", 1000):                 event.Float(0),
		"0.30000000000000004":                            event.Float(0.30000000000000004),
		"1.500000000000000000000":                        event.Float(1.5),
		"1.7976931348623157e308":                         event.Float(math.MaxFloat64),
		"5e-324":                                         event.Float(math.SmallestNonzeroFloat64),
		"0e999":                                          event.Float(0),
		"1." + strings.Repeat("0", 510):                  event.Float(1),
	} {
		if got := event.ParseNumber(text); got != want {
			t.Errorf("%.40s: got %v, want %v", text, got, want)
		}
	}
	for _, text := range []string{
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

// The hardest numbers lie halfway between two floats, or all but.
func TestLongNumbersRoundToTheNearestFloat(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	for range 500 {
		low := math.Float64frombits(rng.Uint64N(math.Float64bits(math.MaxFloat64)) >> (rng.IntN(2) * 11))
		half := new(big.Rat).Add(new(big.Rat).SetFloat64(low), new(big.Rat).SetFloat64(math.Nextafter(low, math.MaxFloat64)))
		half.Mul(half, big.NewRat(1, 2))
		places := 1100 + rng.IntN(1000)
		nudge, _ := new(big.Rat).SetString(fmt.Sprint(rng.IntN(3)-1, "e-", places))
		half.Add(half, nudge)
		want, _ := half.Float64()
		plain := half.FloatString(places)
		scaled := fmt.Sprint(strings.TrimLeft(strings.Replace(plain, ".", "", 1), "0"), "e-", places)
		if a, b := event.ParseNumber(plain), event.ParseNumber("-"+scaled); a != event.Float(want) || b != event.Float(-want) {
			t.Fatalf("%s: got %v and %v, want %v", plain, a, b, want)
		}
	}
}

func TestUnsignedIntegers(t *testing.T) {
	if v := event.Uint(math.MaxUint64); v.String() != "18446744073709551615" || v.Uint() != math.MaxUint64 || v.Int() != math.MaxInt64 || v.Float() != 1<<64 {
		t.Errorf("got %v: %d, %d, %g", v, v.Uint(), v.Int(), v.Float())
	}
	if event.Uint(7) != event.Int(7) || event.Int(7).Uint() != 7 || event.Int(-7).Uint() != 0 || event.Float(7).Uint() != 0 {
		t.Error("small integers differ by their constructor")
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
			exact[event.Uint(uint64(near))] = new(big.Float).SetUint64(uint64(near))
		}
		f := float64(i)
		for _, near := range []float64{f, -f, float64(uint64(i)), 1 << 64, f + 0.5, math.Nextafter(f, 1e300), math.Nextafter(f, -1e300)} {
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
