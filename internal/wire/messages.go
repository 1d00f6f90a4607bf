package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

// Hello opens a connection. The relay sends its own first.
type Hello struct {
	Time       time.Time `json:"time"`
	Credential string    `json:"credential"`

	// From the relay: the keys of its own roots, and what it knows of roots.
	Roots      [][]byte `json:"roots,omitempty"`
	Statements []string `json:"statements,omitempty"`

	// From a client: the [Digest] of the revocations that it knows, or, in place of a
	// credential, a request for one.
	Revoked string     `json:"revoked,omitempty"`
	Enrol   *Enrolment `json:"enrol,omitzero"`

	// Marks says that a client reads [KindMarked] and [KindStoredMarked].
	Marks bool `json:"marks,omitzero"`
	// Hints asks for a [Hint] about each subscription that calls for one.
	Hints bool `json:"hints,omitzero"`

	// From a relay that dials another.
	Link *LinkOffer `json:"link,omitzero"`
}

// An Enrolment asks for a credential, by an invite, an OIDC token or work. Any relay may
// see it, unless it has a Secret.
type Enrolment struct {
	Invite string `json:"invite,omitempty"`
	Proof  []byte `json:"proof,omitempty"`  // of the invite's secret, for this key and Name
	Secret []byte `json:"secret,omitempty"` // in place of those two
	Name   string `json:"name,omitempty"`
	OIDC   []byte `json:"oidc,omitempty"` // a token, sealed to the issuer
	Work   *Work  `json:"work,omitzero"`
}

// Work is a proof-of-work challenge, and in an Enrolment also its solution.
type Work struct {
	Challenge []byte `json:"challenge"`
	Bits      int    `json:"bits"`
	Nonce     uint64 `json:"nonce,omitzero"`
}

// Welcome admits a client.
type Welcome struct {
	KeepaliveMS int64  `json:"keepalive_ms"`
	Credit      Credit `json:"credit"`
	// Credential, if set, is the client's from now on.
	Credential string `json:"credential,omitempty"`
	// Marks says that a subscription may choose its [Spam].
	Marks bool `json:"marks,omitzero"`
	// Atomic says that the relay keeps to [FlagAtomic].
	Atomic bool `json:"atomic,omitzero"`
	// Current says that it knows [OpCurrent] and packets of deletions.
	Current bool `json:"current,omitzero"`
	// Replies says that requests can be answered.
	Replies bool `json:"replies,omitzero"`
	// Groups says that a stored subscription may [Join] a worker group.
	Groups bool `json:"groups,omitzero"`
	// Echo says that a ping of [EchoSize] bytes is answered with those, behind the deliveries that are queued.
	Echo bool `json:"echo,omitzero"`
	// Link answers the hello's.
	Link *LinkOffer `json:"link,omitzero"`
}

// Trust adds to the revocations that a client knows. Statements, if present, are
// all that now hold.
type Trust struct {
	Statements *[]string `json:"statements,omitzero"`
	Revoked    []string  `json:"revoked,omitempty"`
}

// Digest tells two sets of revocations apart.
func Digest(r identity.Revocations) string {
	if r.Len() == 0 {
		return ""
	}
	sum := sha256.Sum256([]byte(strings.Join(r.List(), "\n")))
	return hex.EncodeToString(sum[:])
}

// A Reply is one item of the answer to a call. The last has no item, and may refuse.
type Reply struct {
	Subject pla.StreamID   `json:"subject"`
	Item    jsontext.Value `json:"item,omitzero"`
	Refusal *Refusal       `json:"refusal,omitzero"`
}

// EchoSize is that of the body of a ping which asks for an echo.
const EchoSize = 8

// SilentPeriods is how many keepalive periods may pass without a frame.
const SilentPeriods = 3

// Result answers a state packet. A later one, with a refusal, ends state that
// was held.
type Result struct {
	Subject pla.StreamID `json:"subject"`
	Seq     uint64       `json:"seq"`
	// Stamp, for a stored subscription, is the present in the relay's logs.
	Stamp int64 `json:"stamp,string,omitzero"`
	// CatchingUp says that a frame of [KindCaughtUp] is to come.
	CatchingUp bool     `json:"catching_up,omitzero"`
	Refusal    *Refusal `json:"refusal,omitzero"`
}

// A Hint says why a subscription has matched nothing.
type Hint struct {
	Subject pla.StreamID `json:"subject"`
	Message string       `json:"message"`
}

// Gap tells a subscriber that events were dropped at this point.
type Gap struct {
	Subject pla.StreamID `json:"subject"`
	Events  int          `json:"events"`
	Cause   Refusal      `json:"cause"`
	// On a link, these say which events were dropped, and where.
	Type  string       `json:"type,omitempty"`
	Root  pla.StreamID `json:"root,omitzero"` // the tag of their publishers' root
	Relay identity.ID  `json:"relay,omitzero"`
}

// The first byte of a state packet's one leaf. A filter's text follows all but OpWithdraw.
const (
	OpWithdraw = 0
	OpSet      = 1
	// OpFollow sets a subscription whose events are fetched from the relay's logs.
	OpFollow = 4
	// OpCurrent is OpFollow for a type's current values, and for the changes to them.
	OpCurrent = 5
)

// A message is the body of a frame in JSON. These are off the packet path, and
// a reader ignores members that it does not know.
type message interface {
	Hello | Welcome | Refusal | Result | Gap | Hint | Trust | Reply | Sync | Report | Fetch | Join | Progress | News | ackDetail
}

// AppendMessage appends a frame that holds m.
func AppendMessage[M message](dst []byte, kind Kind, m *M) []byte {
	return AppendFrame(dst, kind, marshal(m))
}

func marshal[M message](m *M) []byte {
	// With invalid UTF-8 replaced, no message has a value that could fail.
	body, _ := json.Marshal(m, jsontext.AllowInvalidUTF8(true))
	return body
}

// ParseMessage reads the body of a frame. An error is a *Refusal.
func ParseMessage[M message](body []byte) (*M, error) {
	m := new(M)
	if err := json.Unmarshal(body, m); err != nil {
		return nil, Refuse(Malformed, "a frame cannot be read (%v); check that both sides speak weir/1", err)
	}
	return m, nil
}

// Unexpected is the refusal of a frame that has no place where it came.
func Unexpected(kind Kind) *Refusal {
	return Refuse(Malformed, "a frame of kind %d is malformed or out of place; check that both sides speak weir/1", kind)
}
