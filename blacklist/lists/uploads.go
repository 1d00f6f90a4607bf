package lists

import (
	"maps"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// maxStaged bounds the parts of all uploads together, to 512 MiB.
	maxStaged = 2048
	// uploadTimeout is how long an upload waits for its next part.
	uploadTimeout = time.Minute
)

var (
	errUploadLost  = wire.Defer(wire.Unavailable, 0, "the relay has lost the start of this import, and has changed nothing; send it again")
	errUploadsFull = wire.Defer(wire.Unavailable, 5*time.Second, "other imports are taking up the room for this one; try again shortly")
)

// uploads holds the imports that are still arriving, in memory only.
type uploads struct {
	mu   sync.Mutex
	open map[string]*upload
}

type upload struct {
	batches  []admin.Batch
	listings int
	touched  time.Time
}

func (u *uploads) add(now time.Time, p admin.Part) *wire.Refusal {
	u.dropStale(now)
	u.mu.Lock()
	defer u.mu.Unlock()
	up := u.open[p.Upload]
	delete(u.open, p.Upload) // until the part has passed
	if p.Number == 0 {
		up = new(upload)
	}
	if up == nil || p.Number != len(up.batches) {
		return errUploadLost
	}
	up.batches, up.touched = append(up.batches, p.Batch), now
	up.listings += admin.Len(p.Batch)
	staged := len(up.batches)
	for _, other := range u.open {
		staged += len(other.batches)
	}
	switch {
	case up.listings > maxListings:
		return errFull
	case len(up.batches) > maxStaged:
		return wire.Refuse(wire.TooLarge, "an import can be at most 512 MiB; shorten its reasons, or split it into several lists")
	case staged > maxStaged:
		return errUploadsFull
	}
	if u.open == nil {
		u.open = map[string]*upload{}
	}
	u.open[p.Upload] = up
	return nil
}

// take ends an upload, and returns its listings.
func (u *uploads) take(request admin.Import) ([]Listing, *wire.Refusal) {
	u.mu.Lock()
	up := u.open[request.Upload]
	delete(u.open, request.Upload)
	u.mu.Unlock()
	if up == nil {
		up = new(upload)
	}
	if len(up.batches) != request.Parts {
		return nil, errUploadLost
	}
	listings, err := Unpack(up.batches)
	if err != nil {
		return nil, wire.Refuse(wire.Invalid, "%v; nothing was imported", err)
	}
	return listings, nil
}

func (u *uploads) dropStale(now time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.open, func(_ string, up *upload) bool { return now.Sub(up.touched) > uploadTimeout })
}
