// Package parcel makes up honest events for the demo and for floodwatch's tests: parcels from
// twelve depots of very different sizes, whose weight, price, distance and place go together.
package parcel

import (
	"math"
	"math/rand/v2"

	"github.com/weir-relay/weir/event"
)

// A Parcel goes from one of 12 depots to one of 40 towns. The first of each is the busiest.
type Parcel struct {
	Depot, Town int
	Kilos, Km   float64
}

// New makes up a parcel.
func New(r *rand.Rand) Parcel {
	depot, town := min(11, int(3*r.ExpFloat64())), min(39, int(8*r.ExpFloat64()))
	return Parcel{depot, town, math.Exp(r.NormFloat64()), float64(20+town*town) + 5*r.Float64()}
}

// Attributes returns the attributes that follow from p, with some noise.
func (p Parcel) Attributes(r *rand.Rand) map[string]event.Value {
	rounded := func(x float64) event.Value { return event.Float(math.Round(x*100) / 100) }
	return map[string]event.Value{
		"lat":     rounded(40 + float64(p.Depot*5%12) + r.NormFloat64()/5),
		"lon":     rounded(float64(p.Depot*7%12)*2 + r.NormFloat64()/5),
		"kilos":   rounded(p.Kilos),
		"price":   rounded(3 + 2*p.Kilos*(1+r.Float64()/5)),
		"hours":   rounded(2 + p.Km/60*(1+r.Float64()/4)),
		"fragile": event.Bool(r.IntN(10) == 0),
	}
}
