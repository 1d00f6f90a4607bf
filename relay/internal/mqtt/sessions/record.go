package sessions

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A Key names a session. A client id is part of it together with its identity, so nobody can take over another's.
type Key [20]byte

// KeyOf takes the holder of a credential.
func KeyOf(holder identity.ID, clientID string) Key {
	sum := sha256.Sum256(append(holder[:], clientID...))
	return Key(sum[:])
}

func (k Key) String() string { return hex.EncodeToString(k[:]) }

// A Record is what is stored of a session that outlasts its connection, or has a will. It does not change once it is saved.
type Record struct {
	Holder   identity.ID `json:"holder"`
	Sponsor  string      `json:"sponsor,omitempty"` // of a stranger
	ClientID string      `json:"client"`
	Addr     netip.Addr  `json:"address"`

	// Process is the one that has the connection, unless the client has Left.
	Process string    `json:"process,omitempty"`
	Left    time.Time `json:"left,omitzero"`
	Expiry  uint32    `json:"expiry,omitzero"` // in seconds from then
	Will    *Will     `json:"will,omitzero"`

	Subscriptions []Subscription `json:"subscriptions,omitempty"`
	Cursors       []Cursor       `json:"cursors,omitempty"`
	// Retained are the retained messages that the client has yet to acknowledge.
	Retained []RetainedInFlight `json:"retained,omitempty"`
	// Heard is a time up to which the client has surely been sent what comes only live.
	Heard time.Time `json:"heard,omitzero"`
	// Released are the ids of QoS 2 messages that the client has received, and has yet to complete.
	Released []uint16 `json:"released,omitempty"`
	// Received are the ids of the client's own QoS 2 messages that are in a log, and Signed those that may be.
	Received []uint16 `json:"received,omitempty"`
	Signed   []Signed `json:"signed,omitempty"`
}

// A Will is published for a client that goes without a word.
type Will struct {
	Message topic.Message `json:"message"`
	QoS     byte          `json:"qos,omitzero"`
	Retain  bool          `json:"retain,omitzero"`
	Delay   uint32        `json:"delay,omitzero"` // in seconds
	// Password is the id of the one under which a will with a delay was set. The will ends with that password.
	Password [8]byte `json:"password,omitzero"`
}

// A Subscription is one topic filter with its options.
type Subscription struct {
	Filter            string `json:"filter"`
	QoS               byte   `json:"qos,omitzero"`
	NoLocal           bool   `json:"no_local,omitzero"`
	RetainAsPublished bool   `json:"retain_as_published,omitzero"`
	ID                int    `json:"id,omitzero"`
	Selection
	Since int64 `json:"since,string"` // the logs' stamp when it was made
	// RetainedDue says that some of its retained messages may not have been sent yet.
	RetainedDue bool `json:"retained_due,omitzero"`
	// Members are those that a shared subscription names. Its group keeps them.
	Members []string `json:"-"`
}

// A Selection is what a subscription asks for beyond MQTT's own options.
type Selection struct {
	Content string    `json:"content,omitempty"` // a filter
	Spam    wire.Spam `json:"spam,omitzero"`
}

// A Cursor is how far the logs have been sent, for the subscriptions with one type and selection.
type Cursor struct {
	Type string `json:"type"`
	Selection
	Sent wire.Cursor `json:"sent"`
	// InFlight are the messages before Sent that the client has yet to acknowledge.
	InFlight []InFlight `json:"in_flight,omitempty"`
}

// InFlight is such a message.
type InFlight struct {
	ID  uint16        `json:"id"`
	QoS byte          `json:"qos"`
	At  wire.Position `json:"at"`
}

// RetainedInFlight is a retained message, which is looked up anew to be sent again.
type RetainedInFlight struct {
	ID  uint16 `json:"id"`
	QoS byte   `json:"qos"`
	Key uint64 `json:"key,string"` // a hash of its topic and of the subscription's filter
}

// Signed says under which number a client's QoS 2 message was about to be signed, and when.
type Signed struct {
	ID     uint16       `json:"id"`
	Stream pla.StreamID `json:"stream"`
	Seq    uint64       `json:"seq"`
	At     int64        `json:"at,string"`
}

func (r *Record) after(seconds uint32) time.Time {
	return r.Left.Add(time.Duration(seconds) * time.Second)
}

// Over reports whether the session cannot be resumed.
func (r *Record) Over(now time.Time) bool {
	return r.Expiry == 0 || !r.Left.IsZero() && !now.Before(r.after(r.Expiry))
}

// due returns when the will or else the end is due, of a session whose client has left.
func (r *Record) due() time.Time {
	if r.Will != nil {
		return r.after(min(r.Will.Delay, r.Expiry))
	}
	return r.after(r.Expiry)
}

// Size is about what a subscription takes in a record, with a cursor of its own.
func (s *Subscription) Size() int { return 128 + len(s.Filter) + 2*len(s.Content) }

// weight is how many sessions the record counts as: one for each started 4 KiB of what its client has chosen to keep.
func (r *Record) weight() int {
	size := len(r.ClientID)
	for i := range r.Subscriptions {
		size += r.Subscriptions[i].Size()
	}
	if r.Will != nil {
		encoded, _ := r.Will.Message.AppendEvent(nil, nil, nil) // it was checked with its CONNECT
		size += len(encoded)
	}
	return 1 + size/4096
}
