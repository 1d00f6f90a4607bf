package admission

import (
	"time"

	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
)

// Traffic returns the samples that black holes are measured against, for reading.
func (g *Gate) Traffic() *floodwatch.Traffic { return &g.traffic }

// SampleRemote takes another relay's [floodwatch.Traffic.Digest] of a type within parent.
func (g *Gate) SampleRemote(now time.Time, relay identity.ID, parent string, digest []byte) error {
	err := g.traffic.Merge(now, relay.String(), parent, digest)
	if err == nil {
		async.Wake(g.reviewDue)
		async.Wake(g.firstReviewDue)
	}
	return err
}
