package load

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/weir-relay/weir/event"
)

// Filter matches every event of this package, but only after reading two attributes.
const Filter = "temp > -50 AND site LIKE 'plant-%'"

// minSize is the size of the smallest event that has all the attributes.
const minSize = 96

// cycle is how many different events a publisher goes through.
const cycle = 256

// Events returns one publisher's made-up readings, each about size bytes long when
// encoded, and exactly so from 96 to 200 bytes. Seven attributes vary. The payload
// holds the publisher's number and the event's, by which losses are found.
func Events(publisher, size int) ([]event.Event, error) {
	random := rand.New(rand.NewPCG(uint64(publisher), 0))
	events := make([]event.Event, cycle)
	for i := range events {
		attrs := map[string]event.Value{
			"site":  event.String(fmt.Sprint("plant-", random.IntN(50))),
			"unit":  event.Int(random.Int64N(100)),
			"temp":  event.Float(float64(random.IntN(1200)-200) / 10),
			"rpm":   event.Int(random.Int64N(9000)),
			"state": event.String([]string{"idle", "run", "fault"}[random.IntN(3)]),
			"alarm": event.Bool(random.IntN(10) == 0),
			"note":  event.String(""),
		}
		stamp := binary.BigEndian.AppendUint32(nil, uint32(publisher*cycle+i))
		e, err := stamped(attrs, stamp)
		if err == nil {
			attrs["note"] = event.String(strings.Repeat(string(rune('a'+i%26)), max(0, size-len(e.Bytes()))))
			events[i], err = stamped(attrs, stamp)
		}
		if err != nil {
			return nil, err
		}
	}
	return events, nil
}

func stamped(attrs map[string]event.Value, stamp []byte) (event.Event, error) {
	e, err := event.New(attrs)
	if err != nil {
		return e, err
	}
	return e.WithPayload(stamp)
}

// stampOf reads the stamp from an encoded event, where the payload comes first.
func stampOf(encoded []byte) (publisher, index int, ok bool) {
	if len(encoded) < 5 || encoded[0] != 4 {
		return 0, 0, false
	}
	stamp := int(binary.BigEndian.Uint32(encoded[1:]))
	return stamp / cycle, stamp % cycle, true
}
