package admin

import (
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
)

// The calls about owned types, which any party may make.
const (
	TypeDraft Method[TypeName, Draft]                      = "type.draft"
	TypePut   Method[typerecord.Signed, typerecord.Record] = "type.put"
	TypeFind  Method[TypeQuery, TypeSummary]               = "type.find"
	// TypeShow answers with the type, and then those that it inherits from.
	TypeShow Method[TypeName, typerecord.Record] = "type.show"
	// TypeColumns answers with what the schema in force says of each column of a table.
	TypeColumns Method[Header, schema.Column] = "type.columns"
	// Retention lists the organisation's rules.
	Retention Method[None, Retained] = "type.retention"
)

// MaxFound is the most types in one answer.
const MaxFound = 1000

// A TypeName names a type. For a draft, Unique has the relay add a label to it, and with To
// an admin asks for the order that gives the name to that party.
type TypeName struct {
	Name   string `json:"name"`
	Unique bool   `json:"unique,omitzero"`
	To     string `json:"to,omitempty"` // a name or an id
}

// A Header names the columns of a table of events.
type Header struct {
	Type  string   `json:"type"`
	Names []string `json:"names"`
}

// A Draft is the part of a new type record that only the relay knows.
type Draft struct {
	Name    string              `json:"name"`
	Version uint64              `json:"version"`
	Since   time.Time           `json:"since"`
	Parents []typerecord.Parent `json:"parents,omitempty"`
	// Reserved is when the earlier type of that name ends. The new one may not end sooner, unless
	// Kept is set, which it must then state too.
	Reserved time.Time `json:"reserved,omitzero"`
	Kept     bool      `json:"kept,omitzero"`
	// Live says that the earlier type is not retired, and Assigned that an admin has retired or assigned it.
	Live     bool `json:"live,omitzero"`
	Assigned bool `json:"assigned,omitzero"`
	// Assign is what the definition must state if it is an admin's order.
	Assign *typerecord.Assignment `json:"assign,omitzero"`
}

// A TypeQuery asks for the types that meet all that it states, in the order of their names.
type TypeQuery struct {
	// Words must each occur in the name or the description, in either case.
	Words string `json:"words,omitempty"`
	Owner string `json:"owner,omitempty"` // an id or a name
	// From and Until are a span of time, at some point of which the type is in force.
	From  time.Time `json:"from,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Created is the earliest time of its claim.
	Created time.Time `json:"created,omitzero"`
	Ending  time.Time `json:"ending,omitzero"` // the latest time of its end
	After   string    `json:"after,omitempty"` // a name, to go on from
	Limit   int       `json:"limit,omitzero"`
}

// A TypeSummary is what a search says of a type.
type TypeSummary struct {
	Name        string      `json:"name"`
	Description string      `json:"description"`
	Owner       identity.ID `json:"owner"`
	OwnerName   string      `json:"owner_name"`
	Version     uint64      `json:"version"`
	Created     time.Time   `json:"created"`
	Start       time.Time   `json:"start"`
	End         *time.Time  `json:"end"` // nil if it has none
	Confirmed   bool        `json:"confirmed"`
	Retired     bool        `json:"retired,omitzero"`
}

// Summarise returns what a search would say of t.
func Summarise(t *typerecord.Type) TypeSummary {
	s := TypeSummary{
		Name: t.Name, Description: t.Description, Owner: t.OwnerID(), OwnerName: t.OwnerName(), Version: t.Version,
		Created: t.Since.UTC(), Start: t.Start.UTC(), Confirmed: t.Issuer != nil, Retired: t.Retired,
	}
	if s.Start.IsZero() {
		s.Start = s.Created
	}
	if t.Ends() {
		s.End = new(t.End)
	}
	return s
}

// NotOwner refuses a change to another's type.
func NotOwner(t *typerecord.Type) *wire.Refusal {
	return wire.Refuse(wire.NotGranted, "%s belongs to %q (%s); choose another name, or have an admin run `weir type reassign`. "+
		"If that is an earlier key of yours, change the type once at the relay that has the issuer", t.Name, t.OwnerName(), t.OwnerID())
}

// Retained is a rule of retention that is in force. With no Size, it takes its type out of the one above.
type Retained struct {
	Type string `json:"type"`
	// Values says that the rule is of the type's current values. Age is then key_ttl, or 0 for none.
	Values bool     `json:"values,omitzero"`
	Key    []string `json:"key,omitempty"`
	Age    Seconds  `json:"age"`
	Size   int64    `json:"size"`
	// AgeHere and SizeHere are those of the answering relay's log, or 0 if it has none.
	AgeHere  Seconds `json:"age_here"`
	SizeHere int64   `json:"size_here"`
	// StatedBy names the relays whose policies say so. With none, the rule is remembered.
	StatedBy []string `json:"stated_by"`
}
