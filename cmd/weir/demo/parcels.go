package demo

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/parcel"
)

// Type is the type of all the demo's events but its flood warning.
const Type = "parcel"

const advert = "cheap watches tonight at bargain.example"

// Policy returns the default policy with the demo's schemas. If zoneServer is set, the relay asks
// the blacklist there about its clients' domains. If retain is set, parcels are kept that long.
func Policy(zoneServer, retain string) string {
	text := fmt.Sprintf(`[[type]]
name = %q
attributes.level_m = { type = "float", min = 0, max = 10 }

[[type]]
name = %q
`, riverType, Type)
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

// newParcel makes up a parcel's attributes. n numbers a publisher's parcels.
func newParcel(r *rand.Rand, n int64) map[string]event.Value {
	p := parcel.New(r)
	attributes := p.Attributes(r)
	attributes["n"], attributes["town"], attributes["km"] = event.Int(n), event.String(Towns[p.Town]), event.Int(int64(p.Km))
	return attributes
}

func eventOf(attributes map[string]event.Value) event.Event {
	e, _ := event.New(attributes) // the demo's events are far within every limit
	return e
}

// parcels returns events that look honest.
func parcels(r *rand.Rand, count int) (events []event.Event) {
	for n := range count {
		events = append(events, eventOf(newParcel(r, int64(n))))
	}
	return events
}

// grid returns one parcel at every point of a grid over the map, to reach whoever watches any place.
func grid(r *rand.Rand) (events []event.Event) {
	model := newParcel(r, 0)
	for lon := range 20 {
		for lat := 37; lat < 57; lat += 2 {
			model["lat"], model["lon"] = event.Float(float64(lat)), event.Float(1.5*float64(lon)-3)
			events = append(events, eventOf(model))
		}
	}
	return events
}

// withAdvert returns a copy of an event that has the advert too.
func withAdvert(e event.Event) event.Event {
	attributes := map[string]event.Value{"note": event.String(advert)}
	for f := range e.All() {
		attributes[f.Name] = f.Value()
	}
	return eventOf(attributes)
}
