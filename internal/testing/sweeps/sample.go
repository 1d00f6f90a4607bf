package sweeps

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/weir-relay/weir/event"
)

// SampleType is the type of the events of [Sample].
const SampleType = "parcel"

// Sample makes up an honest trace: parcels from twelve depots of very different sizes,
// whose weight, price, distance and place go together.
func Sample(n int, seed uint64) []Line {
	r := rand.New(rand.NewPCG(seed, 0))
	now, trace := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), make([]Line, n)
	rounded := func(x float64) event.Value { return event.Float(math.Round(x*100) / 100) }
	for i := range trace {
		now = now.Add(time.Duration(r.ExpFloat64() * float64(time.Minute)))
		depot, town := min(11, int(3*r.ExpFloat64())), min(39, int(8*r.ExpFloat64()))
		kilos, distance := math.Exp(r.NormFloat64()), float64(20+town*town)+5*r.Float64()
		e, _ := event.New(map[string]event.Value{ // far within every limit
			"sent":     event.String(now.Format(time.RFC3339)),
			"id":       event.String(fmt.Sprintf("%016x", r.Uint64())),
			"town":     event.String(fmt.Sprint("town ", town)),
			"street":   event.String(fmt.Sprint("street ", int(60*r.ExpFloat64()))),
			"lat":      rounded(40 + float64(depot*5%12) + r.NormFloat64()/5),
			"lon":      rounded(float64(depot*7%12)*2 + r.NormFloat64()/5),
			"kilos":    rounded(kilos),
			"price":    rounded(3 + 2*kilos*(1+r.Float64()/5)),
			"distance": event.Int(int64(distance)),
			"hours":    rounded(2 + distance/60*(1+r.Float64()/4)),
			"fragile":  event.Bool(r.IntN(10) == 0),
		})
		trace[i] = Line{Time: now, Publisher: fmt.Sprint("depot-", depot), Type: SampleType, Event: e}
	}
	return trace
}
