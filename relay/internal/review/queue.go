// Package review is the queue of suspect publishers: it keeps the events that are held, until an
// admin decides or slow start lets them go.
package review

import (
	"sync/atomic"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// Setup is what a Queue works with.
type Setup struct {
	Policy *atomic.Pointer[policies.Policy]
}

// A Queue is safe for concurrent use.
type Queue struct{ setup Setup }

// New returns an empty Queue.
func New(setup Setup) *Queue { return &Queue{setup} }

// Standing is as in [admission.Cases].
func (q *Queue) Standing(identity.ID, string) admission.Standing { return admission.Standing{} }

// Room is as in [admission.Cases].
func (q *Queue) Room(*identity.Credential, wire.Mark) int64 {
	return int64(q.setup.Policy.Load().Floodwatch.HoldSize)
}
