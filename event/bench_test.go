package event_test

import (
	"testing"

	"github.com/weir-relay/weir/event"
)

var flight = []byte(`{"departed":"2031-01-01T10:17:00Z","flight":1545,"tailnum":"N14228","origin":"AAA","dest":"BBB","dep_delay":2,"arr_delay":11,"air_time":227,"distance":1400}`)

func BenchmarkEvent(b *testing.B) {
	e, err := event.ParseJSON(flight)
	if err != nil {
		b.Fatal(err)
	}
	nested, err := event.ParseJSON([]byte(`{"a":[[1,2],[3,4]],"b":[true],"c":["é"],"d":[{"x":1}]}`))
	if err != nil {
		b.Fatal(err)
	}
	var text []byte
	for _, c := range []struct {
		name string
		step func()
	}{
		{"ParseJSON", func() { _, err = event.ParseJSON(flight) }},
		{"Decode", func() { _, err = event.Decode(e.Bytes()) }},
		{"DecodeArrays", func() { _, err = event.Decode(nested.Bytes()) }},
		{"GetFirst", func() { e.Get("departed") }},
		{"GetLast", func() { e.Get("distance") }},
		{"AppendJSON", func() { text = e.AppendJSON(text[:0]) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() && err == nil {
				c.step()
			}
		})
	}
}
