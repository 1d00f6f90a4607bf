package demo

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/weir-relay/weir/event"
)

// Type is the type of all the demo's events.
const Type = "parcel"

// Policy returns the default policy with the parcels' schema. If zoneServer is set, the relay asks
// the blacklist there about its clients' domains. If retain is set, parcels are kept that long.
func Policy(zoneServer, retain string) string {
	text := fmt.Sprintf("[[type]]\nname = %q\n", Type)
	if retain != "" {
		text += fmt.Sprintf("retain = %q\n", retain)
	}
	text += `
[type.attributes]
lat = { type = "float", min = 36, max = 56 }
lon = { type = "float", min = -4, max = 28 }
km = { type = "int", min = 0, max = 1600 }
hours = { type = "float", min = 0, max = 40 }
`
	if zoneServer != "" {
		text += fmt.Sprintf(`
[blacklist]
on_failure = "refuse"

[[blacklist.zone]]
name = "domain.bl.weir.internal"
server = %q
checks = ["domain"]
`, zoneServer)
	}
	return text
}

// Towns are where parcels go: the nearest, and busiest, first.
var Towns = strings.Fields(`Bern Basel Zurich Geneva Turin Milan Lyon Dijon Genoa Munich Nice Bologna
	Verona Mainz Venice Paris Cologne Linz Liege Lille Ghent Prague Graz Leipzig Rome Vienna Nantes Bremen
	Zagreb Berlin Hamburg Naples Brno Split Poznan Bilbao Krakow Bari Lodz Malmo`)

// parcel makes up a parcel, whose weight, price, distance and time go together. n numbers a publisher's parcels.
func parcel(r *rand.Rand, n int64) map[string]event.Value {
	depot, town := int(3*r.ExpFloat64())%12, int(8*r.ExpFloat64())%len(Towns)
	kilos, km := math.Exp(r.NormFloat64()), float64(20+town*town)+5*r.Float64()
	return map[string]event.Value{
		"n":       event.Int(n),
		"town":    event.String(Towns[town]),
		"lat":     rounded(40 + float64(depot*5%12) + r.NormFloat64()/5),
		"lon":     rounded(float64(depot*7%12)*2 + r.NormFloat64()/5),
		"kilos":   rounded(kilos),
		"price":   rounded(3 + 2*kilos*(1+r.Float64()/5)),
		"km":      event.Int(int64(km)),
		"hours":   rounded(2 + km/60*(1+r.Float64()/4)),
		"fragile": event.Bool(r.IntN(10) == 0),
	}
}

func rounded(x float64) event.Value { return event.Float(math.Round(x*100) / 100) }

func eventOf(attributes map[string]event.Value) event.Event {
	e, _ := event.New(attributes) // a parcel is far within every limit
	return e
}

// parcels returns events that look honest.
func parcels(r *rand.Rand, count int) (events []event.Event) {
	for n := range count {
		events = append(events, eventOf(parcel(r, int64(n))))
	}
	return events
}

// grid returns one parcel at every point of a grid over the map, to reach whoever watches any place.
func grid(r *rand.Rand) (events []event.Event) {
	model := parcel(r, 0)
	for lat := 37; lat < 57; lat += 2 {
		for lon := range 20 {
			p := maps.Clone(model)
			p["lat"], p["lon"] = rounded(float64(lat)), rounded(1.5*float64(lon)-3)
			events = append(events, eventOf(p))
		}
	}
	return events
}
