package floodwatch_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/testing/sweeps"
)

func withSchema() *court {
	number := func(name string, low, high int64) event.Attribute {
		return event.Attribute{Name: name, Type: event.TypeFloat, Min: event.Int(low), Max: event.Int(high)}
	}
	town := event.Attribute{Name: "town", Type: event.TypeString}
	for i := range 40 {
		town.Values = append(town.Values, event.String(fmt.Sprintf("town %02d", i)))
	}
	schema := &event.Schema{Attributes: []event.Attribute{
		number("lat", -90, 90), number("lon", -180, 180), number("kilos", 0, 100), number("distance", 0, 2000), number("count", 0, 1e6), town,
	}}
	c := newCourt()
	c.schema = schema
	return c
}

func TestASchemaCatchesPlainSweepsWithNoHistory(t *testing.T) {
	shuffled := rand.New(rand.NewPCG(1, 1)).Perm(216)
	for name, c := range map[string]struct {
		text func(i int) string
		most int
	}{
		"grid": {func(i int) string { return fmt.Sprintf(`{"lat": %d, "lon": %d, "kilos": 2}`, i/15*12-90, i%15*24-180) }, 45},
		"cube": {func(i int) string {
			return fmt.Sprintf(`{"lat": %d, "lon": %d, "kilos": %d}`, i/36*30-90, i/6%6*60-180, i%6*20)
		}, 24},
		"shuffled": {func(i int) string {
			i = shuffled[i]
			return fmt.Sprintf(`{"lat": %d, "lon": %d, "kilos": %d}`, i/36*30-90, i/6%6*60-180, i%6*20)
		}, 24},
	} {
		t.Run(name, func(t *testing.T) {
			sent := withSchema().observe(lines("sweeper", 200, c.text)).caught(t, []sweeps.Campaign{{Publishers: []string{"sweeper"}}})
			if sent[0] > c.most {
				t.Errorf("it sent %d events, and should be caught within %d", sent[0], c.most)
			}
		})
	}
}

func TestASchemaSparesHonestTrafficWithNoHistory(t *testing.T) {
	var r *rand.Rand
	for name, text := range map[string]func(i int) string{
		"enumeration":       func(i int) string { return fmt.Sprintf(`{"distance": %d, "kilos": 2, "id": "%x"}`, 10*i, i*i) },
		"small steps":       func(i int) string { return fmt.Sprintf(`{"distance": %d, "kilos": 2}`, i) },
		"listed":            func(i int) string { return fmt.Sprintf(`{"town": "town %02d", "kilos": 2}`, i%40) },
		"with a clock":      func(i int) string { return fmt.Sprintf(`{"lon": %d, "kilos": 2, "at": %d}`, i-100, 1700000000+i*i) },
		"heartbeat":         func(i int) string { return fmt.Sprintf(`{"lat": 50, "lon": 8, "seq": %d}`, i) },
		"declared counter":  func(i int) string { return fmt.Sprintf(`{"lat": 50, "lon": 8, "count": %d}`, i) },
		"journey":           func(i int) string { return fmt.Sprintf(`{"lat": %.3f, "lon": %d}`, 50+r.Float64(), i-100) },
		"sorted, with data": func(i int) string { return fmt.Sprintf(`{"distance": %d, "price": %d}`, 10*i, r.IntN(500)) },
		"gauge":             func(int) string { return fmt.Sprintf(`{"kilos": %d, "lat": 50}`, r.IntN(100)) },
		"small numbers":     func(int) string { return fmt.Sprintf(`{"kilos": %d, "distance": %d}`, r.IntN(10), r.IntN(20)) },
		"few places": func(int) string {
			n := r.IntN(6)
			return fmt.Sprintf(`{"lat": %d, "lon": %d, "town": "town %02d"}`, n*25-70, n*n*10-170, r.IntN(40))
		},
		"slow gauge": func(i int) string { return fmt.Sprintf(`{"kilos": %d}`, 100-i/3) },
		"noisy ramp": func(i int) string { return fmt.Sprintf(`{"lat": %.2f}`, float64(i)/5+r.NormFloat64()/10) },
		"parcels":    func(i int) string { return honest[i].Event.String() },
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(20) {
				r = rand.New(rand.NewPCG(seed, 1))
				withSchema().observe(lines("honest", 250, text)).acquitted(t)
			}
		})
	}
}
