package wire

import "github.com/weir-relay/weir/pla"

// LinkVersion is the one version of the protocol between relays that this weir speaks. Of two
// relays with different versions, the newer refuses the link.
const LinkVersion = 4

// A LinkOffer in a hello and in the welcome makes the connection a link between relays.
type LinkOffer struct {
	Version  int    `json:"version"`
	Software string `json:"software,omitempty"`
	// Run is new each time that the relay starts.
	Run string `json:"run"`
	// Purpose, in a hello, is why the relay has dialled.
	Purpose string `json:"purpose,omitempty"`
}

// A Sync asks a neighbour for all the subscriptions that the advertisements before it
// draw. The same message, sent back, says that they have been sent.
type Sync struct {
	Family string       `json:"family"`
	Root   pla.StreamID `json:"root"` // the tag of the publishers' root
	Round  uint64       `json:"round"`
}

// A Report tells a neighbour what has been refused of all that it sent on this link.
type Report struct {
	Refused []Tally `json:"refused"`
}

// A Tally counts the refusals for one reason. The rest describes the latest.
type Tally struct {
	Reason  Reason `json:"reason"`
	Count   int64  `json:"count"`
	Events  int64  `json:"events"`
	Type    string `json:"type,omitempty"`
	Message string `json:"message"`
}

// The first byte of a leaf in a packet of routes, besides [OpSet] and [OpWithdraw], which a
// filter's text follows. These are followed by an advertisement's signer and subject.
const (
	// OpRetract withdraws an advertisement that the sender passed on.
	OpRetract = 2
	// OpUncover says that one which it was sent does not get everywhere, so that it
	// must not stand in for those that it covers.
	OpUncover = 3
	// OpPublished says that events were published under an advertisement which some relay refuses.
	OpPublished = 4
)
