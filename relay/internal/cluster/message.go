package cluster

import (
	"bytes"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A message is a record for every other process, other than events and charges. It is a line of JSON and
// then any bytes, and has one of these members. One that a later version adds is passed over.
type message struct {
	Heartbeat *heartbeat   `json:"beat,omitzero"`
	Leaves    *leaving     `json:"leaves,omitzero"`
	Gap       *gap         `json:"gap,omitzero"`
	Write     *WriteNotice `json:"tidings,omitzero"`
	Reply     bool         `json:"reply,omitzero"`           // its signer's chain and its packet follow
	Takeover  int64        `json:"takeover,omitzero,string"` // the time; an MQTT session's key follows
	Search    *search      `json:"search,omitzero"`
	Found     *found       `json:"found,omitzero"`

	// These are between the process that keeps the links and the rest.
	Reset    bool      `json:"reset,omitzero"`  // all of the sender's claims follow
	Claim    *claim    `json:"claim,omitzero"`  // an advertisement's packet follows
	Datagram *datagram `json:"letter,omitzero"` // its body follows
	Digest   *digest   `json:"digest,omitzero"` // its JSON follows
	Ask      *question `json:"ask,omitzero"`
	Answer   *answer   `json:"answer,omitzero"`
}

type heartbeat struct {
	Address string `json:"address"`
	// Wants are the places of the types whose events the sender wants, and Version rises when they change.
	Wants   []uint16 `json:"wants,omitempty"`
	Version uint64   `json:"version,omitzero"`
	// Losses counts those that the sender has noticed. After each, the others send it their chains again.
	Losses uint64                `json:"losses,omitzero"`
	Routes map[string]routeState `json:"routes,omitempty"` // by the name of the process that each leads to
	// Leads is 0 unless the sender keeps the links. Only then does the rest come.
	Leads  int64    `json:"leads,omitzero,string"`
	Lacks  []string `json:"lacks,omitempty"` // the processes whose claims it needs
	Relays int      `json:"relays,omitzero"`
}

// leaving is a process's last message. It has what no later heartbeat can tell of the routes.
type leaving struct {
	Last  map[string]uint64 `json:"last,omitempty"` // as in a routeState, by the name of the process
	Quiet int64             `json:"quiet"`          // for at least so many nanoseconds, it has kept no packet back
}

type routeState struct {
	Last    uint64 `json:"last"`    // the number of its last envelope
	Version uint64 `json:"version"` // of the wants that it follows
	Quiet   int64  `json:"quiet"`   // for at least so many nanoseconds, no earlier version has kept a packet back
}

// A WriteNotice is what a journal tells the others of its writing. It makes them quicker, and may be lost.
type WriteNotice struct {
	Type  string `json:"type,omitempty"` // of the log that the sender has written to, if any
	Waits bool   `json:"waits,omitzero"` // the sender asks to write next
	Stamp int64  `json:"stamp,string"`
	// The sender's batches have moved the log's end from After to End, if those are set.
	After LogEnd `json:"after,omitzero"`
	End   LogEnd `json:"end,omitzero"`
}

// A LogEnd is the number and the stamp of a batch.
type LogEnd struct {
	Seq   uint64 `json:"seq"`
	Stamp int64  `json:"stamp,string"`
}

type gap struct {
	Type  string        `json:"family"`
	Cause *wire.Refusal `json:"cause"`
}

// A digest is another relay's, of its traffic.
type digest struct {
	Ingress identity.ID `json:"ingress"`
	Family  string      `json:"family"`
}

type claimKey struct {
	Source  uint64       `json:"source"`
	Subject pla.StreamID `json:"subject"`
}

type claim struct {
	claimKey
	Ends   bool     `json:"ends,omitzero"`
	Kind   pla.Kind `json:"kind"`
	Type   string   `json:"type"`
	Filter string   `json:"filter,omitempty"`
	Chain  string   `json:"chain,omitempty"`

	packet []byte
}

type datagram struct {
	Kind    pla.Kind      `json:"kind"`
	Path    []identity.ID `json:"way"`
	Type    string        `json:"type"`
	Subject pla.StreamID  `json:"subject"`
	Seq     uint64        `json:"seq"`
}

// A question is for the path to a relay, or if it names none, for the relay's neighbours.
type question struct {
	To    identity.ID   `json:"to,omitzero"`
	Type  string        `json:"type,omitempty"`
	Avoid []identity.ID `json:"avoid,omitempty"`
	Ref   string        `json:"ref"`
}

type answer struct {
	Ref   string        `json:"ref"`
	Path  []identity.ID `json:"way,omitempty"`
	Peers []admin.Peer  `json:"peers,omitempty"`
}

func parseMessage(data []byte) (m *message, tail []byte, ok bool) {
	line, tail, _ := bytes.Cut(data, []byte{'\n'})
	m = new(message)
	return m, tail, json.Unmarshal(line, m) == nil
}
