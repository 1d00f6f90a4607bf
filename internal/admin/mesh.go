package admin

import (
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

// The calls about the mesh.
const (
	Peers  Method[None, Peer]  = "peers"
	Routes Method[None, Route] = "routes"
)

// The states of a link.
const (
	PeerUp      = "up"
	PeerLinking = "linking" // connected, but not yet in both ends' link state
	PeerDown    = "down"
	PeerRefused = "refused" // by either end, for a reason that will not pass by itself
)

// A Peer is a neighbour, or an address at which one is looked for.
type Peer struct {
	// Peer is the neighbour's id, or until that is known its address.
	Peer     string    `json:"peer"`
	Name     string    `json:"name,omitempty"`
	Address  string    `json:"address"`
	State    string    `json:"state"`
	Since    time.Time `json:"since,omitzero"`
	Why      string    `json:"why,omitempty"`     // it is not up
	Purpose  string    `json:"purpose,omitempty"` // why the link is kept
	Version  string    `json:"version,omitempty"`
	Protocol int       `json:"protocol,omitzero"`

	Types   []string `json:"types,omitempty"`
	Privacy string   `json:"privacy,omitempty"`
	// Relays are reached through it. Those in CutOff were, and are now out of reach.
	Relays int      `json:"relays"`
	CutOff []string `json:"cut_off,omitempty"`
	Alarms int      `json:"alarms"`

	Filters        int   `json:"filters"`
	Advertisements int   `json:"advertisements"`
	Sent           int64 `json:"sent"`
	Dropped        int64 `json:"dropped"` // for want of room in its queue
	Received       int64 `json:"received"`

	TheyRefused []wire.Tally `json:"they_refused,omitempty"`
	WeRefused   []wire.Tally `json:"we_refused,omitempty"`
}

// A Route is a filter that a neighbour has sent. A blank one matches everything.
type Route struct {
	Peer   identity.ID `json:"peer"`
	Name   string      `json:"name"`
	Type   string      `json:"type"`
	Filter string      `json:"filter"`
}
