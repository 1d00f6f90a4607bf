package sweeps

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/parcel"
)

// SampleType is the type of the events of [Sample].
const SampleType = "parcel"

// Sample makes up an honest trace of parcels, which their depots publish.
func Sample(n int, seed uint64) []Line {
	r := rand.New(rand.NewPCG(seed, 0))
	now, trace := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), make([]Line, n)
	for i := range trace {
		now = now.Add(time.Duration(r.ExpFloat64() * float64(time.Minute)))
		p := parcel.New(r)
		id, street := r.Uint64(), int(60*r.ExpFloat64())
		attrs := p.Attributes(r)
		attrs["sent"] = event.String(now.Format(time.RFC3339))
		attrs["id"] = event.String(fmt.Sprintf("%016x", id))
		attrs["town"] = event.String(fmt.Sprint("town ", p.Town))
		attrs["street"] = event.String(fmt.Sprint("street ", street))
		attrs["distance"] = event.Int(int64(p.Km))
		e, _ := event.New(attrs) // far within every limit
		trace[i] = Line{Time: now, Publisher: fmt.Sprint("depot-", p.Depot), Type: SampleType, Event: e}
	}
	return trace
}
