package proxy

import (
	"net/http"

	"github.com/weir-relay/weir/event"
)

// The tests are outside the package, since they run a relay, which imports it.

const (
	BadInput      = badInput
	HeaderTimeout = headerTimeout
	Heartbeat     = heartbeat
	LiveID        = liveID
	MaxData       = maxData
	MaxListed     = maxListed
	MaxStreams    = maxStreams
	StallTimeout  = stallTimeout
	Window        = window
)

type (
	Reply     = answer
	Delivery  = delivery
	GapNotice = gapNotice
)

var (
	ForGoSDK = forGoSDK
	NewBody  = newBody
)

// FirstEvent reads a request's body. With an error it gives the status of the answer.
func FirstEvent(r *http.Request) (_ event.Event, status int, _ error) {
	var first entry
	next, err := openSource(r, r.Body, nil)
	if err == nil {
		first, err = next()
	}
	if err != nil {
		return event.Event{}, explain(err).status, err
	}
	return first.event, 0, nil
}

func Socket(path string) Address { return Address{"unix", path} }
