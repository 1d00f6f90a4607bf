package groups

import (
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// A message passes over a line, and has one of the members after Line.
type message struct {
	Line uint64 `json:"line"`

	// To a server. A line starts with a request, and only one that joins has more than a reply.
	Request  *request       `json:"request,omitzero"`
	Progress *wire.Progress `json:"progress,omitzero"`
	Leave    *leave         `json:"leave,omitzero"`

	// From it.
	Reply *reply     `json:"reply,omitzero"`
	Job   *handout   `json:"job,omitzero"`
	News  *wire.News `json:"news,omitzero"`
}

// The methods of a request, beside those of package admin.
const (
	methodLocate = "locate" // at the caller's own relay, which makes a new group
	methodJoin   = "join"   // at the home
	methodRecall = "recall" // at any relay, from a register that was restored

	// These are for the register.
	methodFind    = "find"
	methodList    = "list"
	methodClaim   = "claim"
	methodRelease = "release"
)

type request struct {
	Method string           `json:"method"`
	Caller string           `json:"caller,omitempty"` // a chain
	Group  reference        `json:"group,omitzero"`
	Query  admin.GroupQuery `json:"query,omitzero"`

	Join *wire.Join `json:"join,omitzero"`
	Type string     `json:"type,omitempty"`
	// Filter is the text for methodLocate, which stays within the relay, and else its digest.
	Filter string    `json:"filter,omitempty"`
	Spam   wire.Spam `json:"spam,omitzero"`
	// Topic is likewise that of a shared subscription, or nothing.
	Topic string `json:"topic,omitempty"`
	// Doubt says that the home which was located before has not answered for the group.
	Doubt bool `json:"doubt,omitzero"`

	Entry   *entry `json:"entry,omitzero"`
	Deleted bool   `json:"deleted,omitzero"` // and not lost
	Kept    bool   `json:"kept,omitzero"`    // the claim is of a group that exists
}

// A reference names a group by its key, or else as another identity's.
type reference struct {
	Key   string `json:"key,omitempty"`
	Owner string `json:"owner,omitempty"` // a name or an id; for methodList, an owner's key
	Name  string `json:"name,omitempty"`
}

func refer(caller *identity.Credential, text string) (reference, *wire.Refusal) {
	owner, name, r := wire.SplitGroupName(text)
	if owner == "" || owner == caller.Name() || owner == caller.ID().String() {
		return reference{Key: groupKey(ownerKey(caller), name), Name: name}, r
	}
	return reference{Owner: owner, Name: name}, r
}

// unknown does not tell another identity whether the group exists.
func (ref reference) unknown() *wire.Refusal {
	if ref.Owner == "" {
		return wire.Refuse(wire.Invalid, "this identity has no group %q; make it by joining, or name another identity's as OWNER/NAME", ref.Name)
	}
	return wire.Refuse(wire.NotGranted, "%q has no group %q of which this identity is a member; its owner names the members when it joins", ref.Owner, ref.Name)
}

type reply struct {
	Refusal *wire.Refusal `json:"refusal,omitzero"`
	Entries []entry       `json:"entries,omitempty"`
	// Lost says that a claim takes the place of a group whose home has lost it or was revoked.
	Lost bool `json:"lost,omitzero"`
	// Restored says that the register may have forgotten an earlier group of that name.
	Restored bool            `json:"restored,omitzero"`
	Group    *admin.Group    `json:"group,omitzero"`
	Dead     []admin.DeadJob `json:"dead,omitempty"`
	// Filter is the group's, when it refuses a join with the digest of another.
	Filter string `json:"filter,omitempty"`
	Count  int    `json:"count,omitzero"`
	// From answers a join, and is before all of the group's jobs.
	From *wire.Cursor `json:"from,omitzero"`
}

type leave struct {
	Died bool `json:"died,omitzero"` // so that its jobs have failed
}

type handout struct {
	Job   wire.Job `json:"job"`
	Chain string   `json:"chain"`

	publisher *identity.Credential // nil once it has crossed a pipe
}

var (
	errNoServer = wire.Defer(wire.Unavailable, 100*time.Millisecond, "the relay that keeps the group is starting or stopping; try again shortly")
	errMoved    = wire.Defer(wire.Unavailable, 0, "the group is no longer at the relay that kept it; try again")
	errBusy     = wire.Defer(wire.Unavailable, time.Second, "the relay that keeps the group has too many requests to answer; try again shortly")
	errNoIssuer = wire.Defer(wire.Unavailable, time.Second, "this relay does not know where the group is, and cannot reach the relay that has the issuer, which says so; `weir peers` shows the links")
)

func errHomeAway(e *entry) *wire.Refusal {
	return wire.Defer(wire.Unavailable, 0, "the group is kept at the relay %q, which is out of reach; the operator can see why with `weir peers`, and should `weir revoke` a relay that is gone for good", e.HomeName)
}
