package admin

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
)

// The calls about listings and verdicts. All need the admin role. Their target is an
// id, a short id, a name, an address, a prefix or a domain.
const (
	Ban      Method[ListRequest, ListResult] = "ban"
	Unban    Method[ListRequest, ListResult] = "unban"
	Allow    Method[ListRequest, ListResult] = "allow"
	Disallow Method[ListRequest, ListResult] = "allow.remove"
	Why      Method[Target, Explanation]     = "why"
	Refusals Method[RefusalQuery, Refused]   = "refusals"

	Lists      Method[None, List]       = "lists"
	ListStage  Method[Part, None]       = "list.stage"
	ListImport Method[Import, Imported] = "list.import"
	ListExport Method[Target, Batch]    = "list.export" // a target of "" means all that is listed
	ListRemove Method[Target, List]     = "list.remove"
)

// A ListRequest bans or allows a target, or undoes that.
type ListRequest struct {
	Target string `json:"target"`
	Reason string `json:"reason,omitempty"` // for admins only
	// PublicReason is what the party, the DNS zones and other relays are told of a ban.
	PublicReason string  `json:"public_reason,omitempty"`
	For          Seconds `json:"for,omitzero"` // 0 means until it is undone
	// An entry that the target already has keeps the reasons that are not given, and its end if that is later.
	// Shorten lets For bring that end forward.
	Shorten bool `json:"shorten,omitzero"`
}

// A ListResult is what a request did, and where its target stands after it.
type ListResult struct {
	Explanation
	Until    time.Time `json:"until,omitzero"`
	Kept     bool      `json:"kept,omitzero"` // Until is the end that the entry had, which is later than was asked
	Removed  []Finding `json:"removed,omitempty"`
	Pardoned bool      `json:"pardoned,omitzero"` // it was on the ladder
}

// An Explanation is all that a relay holds for or against a target.
type Explanation struct {
	Kind   string `json:"kind"`   // "identity", "address", "prefix" or "domain"
	Target string `json:"target"` // in its canonical spelling; an identity's id
	Name   string `json:"name,omitempty"`
	// Similar is the name of an identity that a domain may be a misspelling of.
	Similar string      `json:"similar,omitempty"`
	Relay   identity.ID `json:"relay"`
	Time    time.Time   `json:"time"`
	// Standing is "clean", "allowed", "listed", "revoked", or the step of a verdict in force.
	Standing string `json:"standing"`
	// Admin says that no listing binds the target.
	Admin bool `json:"admin,omitzero"`
	// Mode is the policy's blacklist.mode. Listings refuse only under "enforce".
	Mode string `json:"mode"`
	// Credential is a known identity's state, as in [Holder].
	Credential string `json:"credential,omitempty"`
	// Publish to Connected are likewise.
	Publish   []string  `json:"publish,omitempty"`
	Subscribe []string  `json:"subscribe,omitempty"`
	Wide      bool      `json:"wide,omitzero"`
	LastSeen  time.Time `json:"last_seen,omitzero"`
	Connected bool      `json:"connected,omitzero"`
	// Revocation is what has revoked an identity.
	Revocation *RevocationCause `json:"revocation,omitzero"`
	// RevokedUnder has the roots of other organisations that have revoked it, each for its own credentials.
	RevokedUnder []identity.ID `json:"revoked_under,omitempty"`
	// Verdict is the hardest one, and OtherVerdicts are those for flooding or on other types.
	Verdict       *Verdict  `json:"verdict,omitzero"`
	OtherVerdicts []Verdict `json:"other_verdicts,omitempty"`
	// Spam is what awaits an admin's decision, and Released the types on which an admin has trusted the target.
	Spam     SpamTotal `json:"spam,omitzero"`
	Released []string  `json:"released,omitempty"`
	// Advice is the latest reason for which its events were suspect.
	Advice   string       `json:"advice,omitempty"`
	Findings []Finding    `json:"findings"`
	Refusals []Refused    `json:"refusals"`
	Changes  []AuditEntry `json:"changes,omitempty"` // from the audit log
}

// Exempt reports whether no verdict binds the target.
func (e *Explanation) Exempt() bool { return e.Admin || e.Standing == EffectAllowed }

// The sources of findings.
const (
	FromList   = "list"
	FromPolicy = "policy"
	FromZone   = "zone"
)

// The effects of findings. That of zones may also be "unknown".
const (
	EffectListed  = "listed"
	EffectAllowed = "allowed"
)

// Reasons are why something is listed, as admins are told and as everyone else is.
type Reasons struct {
	Reason       string `json:"reason,omitempty"`
	PublicReason string `json:"public_reason,omitempty"`
}

// A Finding is an entry, or a DNS zone's answer, that covers a target.
type Finding struct {
	Source string `json:"source"`
	// List is a list's name, the policy's "allow" or "deny", or the names of zones.
	List   string `json:"list"`
	Effect string `json:"effect"`
	Entry  string `json:"entry,omitempty"`
	Reasons
	Until time.Time `json:"until,omitzero"`
	Undo  string    `json:"undo,omitempty"` // a command
	// From and FromName are the relay whose listing was adopted. Proven says that it was
	// for its evidence, and not because the policy trusts that relay.
	From     identity.ID `json:"from,omitzero"`
	FromName string      `json:"from_name,omitempty"`
	Proven   bool        `json:"proven,omitzero"`
}

// A RefusalQuery asks for the last refusals, oldest first.
type RefusalQuery struct {
	Reason string `json:"reason,omitempty"`
	Last   int    `json:"last"`
}

// Refused is the refusals of one party for one reason. Address, Type and Message are
// those of the latest.
type Refused struct {
	Reason   string      `json:"reason"`
	Observed bool        `json:"observed,omitzero"` // only counted, and let through
	ID       identity.ID `json:"id,omitzero"`
	Name     string      `json:"name,omitempty"`
	Address  netip.Addr  `json:"address"`
	Type     string      `json:"type,omitempty"`
	Message  string      `json:"message"`
	First    time.Time   `json:"first"`
	Time     time.Time   `json:"time"`
	Count    int64       `json:"count"`
	Events   int64       `json:"events"`
}

// The lists that a relay fills by itself.
const (
	LadderList = "ladder" // identities whose verdict is at the step [Listed]
	BlamedList = "blamed" // neighbours that forwarded what they could have known was bad
	MeshList   = "mesh"   // what it has adopted from other relays
)

// IsOwnList reports whether a relay fills the list by itself.
func IsOwnList(name string) bool { return name == LadderList || name == BlamedList || name == MeshList }

var listName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)

// CheckListName says why an import cannot have a name.
func CheckListName(name string) error {
	if IsOwnList(name) {
		return fmt.Errorf("the list %q is the relay's own; choose another --name", name)
	}
	if !listName.MatchString(name) {
		return fmt.Errorf("%.80q cannot name a list; give --name up to 64 of a-z, 0-9, _ and -", name)
	}
	return nil
}

// A List is one of a relay's own lists.
type List struct {
	Name    string    `json:"name"`
	Entries int       `json:"entries"`
	Changed time.Time `json:"changed,omitzero"`
	By      string    `json:"by,omitempty"`
}

// A Part is one piece of an import, which takes effect only with [ListImport]. The
// caller makes up Upload, and numbers the parts from 0.
type Part struct {
	Upload string `json:"upload"`
	Number int    `json:"number"`
	Batch  Batch  `json:"batch"`
}

// An Import adds the parts of an upload to a list, or puts them in its place.
type Import struct {
	List    string `json:"list"`
	Upload  string `json:"upload"`
	Parts   int    `json:"parts"`
	Replace bool   `json:"replace,omitzero"`
}

// Imported is a list after an import.
type Imported struct {
	List
	Read   int    `json:"read"`
	Before int    `json:"before"` // the entries that the list had
	Mode   string `json:"mode"`   // as in [Explanation]
}

// MaxReason is the bytes of a listing's reason that are kept.
const MaxReason = 1000

// A Batch is listings as they travel and are stored.
type Batch []Run

// A Run is listings that differ only in their keys.
type Run struct {
	Keys   []string  `json:"keys"`
	Except bool      `json:"except,omitzero"`
	Code   uint8     `json:"code,omitzero"`
	Reason string    `json:"reason,omitempty"` // public
	Note   string    `json:"note,omitempty"`   // private
	Until  time.Time `json:"until,omitzero"`
}

// ClipReason returns as much of a reason as is kept, in valid UTF-8.
func ClipReason(reason string) string {
	reason = strings.ToValidUTF8(reason, "\ufffd")
	return strings.ToValidUTF8(reason[:min(len(reason), MaxReason)], "")
}

// Len returns the number of listings in some batches.
func Len(batches ...Batch) (n int) {
	for _, b := range batches {
		for _, run := range b {
			n += len(run.Keys)
		}
	}
	return n
}

// A Step is a place on the ladder.
type Step string

// The steps, from the lowest.
const (
	Throttled   Step = "throttled"
	Quarantined Step = "quarantined"
	Listed      Step = "listed"
)

// The rules that bring verdicts.
const (
	RuleSweep = "sweep" // spam of any kind
	RuleFlood = "flood"
)

// A Verdict is where an identity stands on the ladder, and why. One for spam binds only its type
// and those below, until the step [Listed].
type Verdict struct {
	ID       identity.ID `json:"id"`
	Name     string      `json:"name"`
	Type     string      `json:"type"`
	Rule     string      `json:"rule"`
	Why      string      `json:"why"` // a clause that names the attributes or the rate
	Step     Step        `json:"step"`
	Observed bool        `json:"observed,omitzero"` // only counted, and not enforced
	// Confirmed says that an admin passed it. A stored verdict for sweeping may lack that.
	Confirmed bool      `json:"confirmed,omitzero"`
	Time      time.Time `json:"time"`
	Until     time.Time `json:"until"`     // when the step ends
	Forget    time.Time `json:"forgotten"` // when another verdict is no longer a repeat
	// Evidence of flooding is what `weir verify` checks.
	Evidence jsontext.Value `json:"evidence,omitempty"`
}
