package admin

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

// A Method names a call, with the types of its request and of each item of its answer.
type Method[Request, Item any] string

// The calls. Any party may make the first two; the rest need the admin role.
const (
	// Renew replaces the caller's credential now. The new one comes as it does unasked.
	Renew Method[None, None] = "renew"
	// Rotate gives the caller's credential to a new key.
	Rotate Method[Rotation, Issued] = "rotate"

	Status       Method[None, RelayStatus]      = "status"
	Holders      Method[None, Holder]           = "ids"
	Audit        Method[AuditQuery, AuditEntry] = "audit"
	Invite       Method[Invitation, Invited]    = "invite"
	Invites      Method[None, Invited]          = "invites"
	CancelInvite Method[Target, Invited]        = "invite.cancel"
	Revoke       Method[Target, Revoked]        = "revoke"
	Announce     Method[Announcement, None]     = "announce"
	Extend       Method[Extension, Holder]      = "extend"
	TrustAdd     Method[Trusted, Trusted]       = "trust.add"
	TrustList    Method[None, Trusted]          = "trust.list"
	TrustRemove  Method[Target, Trusted]        = "trust.remove"
)

// A Call is the one leaf of a call packet.
type Call struct {
	Method  string         `json:"method"`
	Request jsontext.Value `json:"request"`
}

// A Caller has signed a call.
type Caller struct {
	Credential *identity.Credential
	Addr       netip.Addr
	Now        time.Time
	// Packet is what it signed, and lasts only for the call. It is nil for the console.
	Packet *pla.Packet
}

// Entry returns a line of the audit log in the caller's name.
func (c Caller) Entry(action, detail string) AuditEntry {
	return AuditEntry{Time: c.Now.UTC(), By: c.Credential.ID(), Name: c.Credential.Name(), Address: c.Addr.String(), Action: action, Detail: detail}
}

// None is an empty request or answer.
type None struct{}

// ShortID is how many letters of an id tables show.
const ShortID = 8

var shortID = regexp.MustCompile(fmt.Sprintf(`^(?i:([a-z2-7]{%d,51}))…?$`, ShortID))

// ParseShortID returns the letters of a target that could be the start of an id, or else "".
func ParseShortID(target string) string {
	if match := shortID.FindStringSubmatch(target); match != nil {
		return strings.ToLower(match[1])
	}
	return ""
}

// A Target is an id or its start, the id of an invite, or a name that only one of them has.
type Target struct {
	Target string `json:"target"`
	Reason string `json:"reason,omitempty"`
}

// A Rotation asks for a credential for Key. Proof is that key's signature over
// [RotationMessage]. The caller's key works on for Overlap.
type Rotation struct {
	Key     []byte  `json:"key"`
	Proof   []byte  `json:"proof"`
	Overlap Seconds `json:"overlap"`
}

// RotationMessage is what a new key signs to succeed the key with the id old.
func RotationMessage(old identity.ID) []byte { return append([]byte("weir/1 rotation\x00"), old[:]...) }

// Seconds is a length of time.
type Seconds float64

// Duration converts s, which a caller chose, keeping it between 0 and 200 years.
func (s Seconds) Duration() time.Duration {
	return time.Duration(max(0, min(float64(s), 200*365*24*3600)) * float64(time.Second))
}

// Issued is a new credential.
type Issued struct {
	Credential string `json:"credential"`
}

// RelayStatus is a relay's account of itself.
type RelayStatus struct {
	Relay         identity.ID    `json:"relay"`
	Root          identity.ID    `json:"root"`
	Started       time.Time      `json:"started"`
	Expires       time.Time      `json:"expires"`                 // the relay's credential
	IssuerExpires time.Time      `json:"issuer_expires,omitzero"` // zero if it has no issuer
	Connections   int            `json:"connections"`
	Subscriptions int            `json:"subscriptions"`
	Stored        StoredStatus   `json:"stored"`
	Groups        []Group        `json:"groups,omitempty"`
	CurrentKeys   int            `json:"current_keys"` // as the quotas count them
	Admitted      int64          `json:"admitted"`     // events, since it started
	Refusals      []RefusalCount `json:"refusals"`
	Holders       int            `json:"identities"`
	Invites       int            `json:"invites"` // that can still be used
	Revocations   int            `json:"revocations"`
	TrustedRoots  int            `json:"trusted_roots"`
	Listings      int            `json:"listings"` // in the relay's own lists, other than allowed
	Allowed       int            `json:"allowed"`
	Ladder        []StepCount    `json:"ladder"`
	Spam          SpamTotal      `json:"spam"`
	Serial        uint32         `json:"serial"` // of its DNS zones
	OpenEnrolment bool           `json:"open_enrolment"`
	Disk          *DiskUse       `json:"disk,omitempty"` // of an embedded store
	Warnings      []string       `json:"warnings"`
	// Processes are those that run the relay on a NATS cluster. The counts above are of the first.
	Processes []Process `json:"processes,omitempty"`
}

// DiskUse is the bytes that a store takes, and that its disk has.
type DiskUse struct {
	Store    int64    `json:"store_bytes"`
	SetAside int64    `json:"set_aside_bytes"` // of the store's, those that could not be read
	Free     int64    `json:"free_bytes"`
	Total    int64    `json:"total_bytes"` // 0 if the system does not tell
	Logs     []LogUse `json:"logs"`        // the largest
}

// A LogUse is the bytes that the log of a type takes.
type LogUse struct {
	Type  string `json:"type"`
	Bytes int64  `json:"bytes"`
}

// A Process is one of those that run a relay together.
type Process struct {
	Address string `json:"address"`
	Links   bool   `json:"links"` // it keeps the cluster's links to other relays
}

// A StepCount counts the identities that are now on one step of the ladder.
type StepCount struct {
	Step       Step `json:"step"`
	Observed   bool `json:"observed,omitzero"`
	Identities int  `json:"identities"`
}

// A RefusalCount is the refusals for one reason.
type RefusalCount struct {
	Reason   string `json:"reason"`
	Observed bool   `json:"observed,omitzero"` // only counted, and let through
	Count    int64  `json:"count"`
	Events   int64  `json:"events"` // that the refusals covered
}

// A Holder is an identity that the relay knows of.
type Holder struct {
	ID         identity.ID     `json:"id"`
	Name       string          `json:"name"`
	Domain     string          `json:"domain,omitempty"`
	Roles      []identity.Role `json:"roles,omitempty"`
	Issuer     identity.ID     `json:"issuer"`
	IssuerName string          `json:"issuer_name"`
	Invite     string          `json:"invite,omitempty"`
	Stranger   bool            `json:"stranger"`
	Sponsor    string          `json:"sponsor,omitempty"`
	// Custodian is the id of the relay that holds its key, if it is a device.
	Custodian     string `json:"custodian,omitempty"`
	CustodianName string `json:"custodian_name,omitempty"`
	// Publish, Subscribe and Wide are the grants in its latest credential. Long ones are cut short.
	Publish   []string  `json:"publish"`
	Subscribe []string  `json:"subscribe"`
	Wide      bool      `json:"wide,omitzero"`
	FirstSeen time.Time `json:"first_seen,omitzero"`
	// LastSeen is when it last connected, left or renewed, and the present while it is Connected.
	LastSeen   time.Time `json:"last_seen,omitzero"`
	Connected  bool      `json:"connected,omitzero"`
	Expires    time.Time `json:"expires"`
	RenewUntil time.Time `json:"renew_until,omitzero"`
	// State is "valid", "renewable" (expired, but renewed when it next connects),
	// "expired", "replaced", "revoked", or "untrusted" once its root is.
	State string `json:"state"`
}

// An Extension lets a holder renew for longer: until Renewable from now.
type Extension struct {
	Target    string  `json:"target"`
	Renewable Seconds `json:"renewable"`
}

// An AuditQuery asks for the last entries of the audit log, oldest first.
type AuditQuery struct {
	Last int `json:"last"`
}

// An AuditEntry says who changed what.
type AuditEntry struct {
	Time    time.Time   `json:"time"`
	By      identity.ID `json:"by,omitzero"` // zero for a dynamic DNS update
	Name    string      `json:"name"`
	Address string      `json:"address"`
	Action  string      `json:"action"`
	Detail  string      `json:"detail"`
}

// Revoked says what a revocation covered.
type Revoked struct {
	Kind    string `json:"kind"` // "identity", "issuer" or "invite"
	ID      string `json:"id"`
	Name    string `json:"name,omitempty"`
	Holders int    `json:"identities"` // known ones that it covers
	// Unsigned says that the relay has no key that other relays would believe. Credential
	// is then one that the identity has shown, if any. The caller can sign in its place.
	Unsigned   bool   `json:"unsigned,omitzero"`
	Credential string `json:"credential,omitempty"`
	// Spreads is set by the client: other relays will believe it, if they hear of it
	// before SpreadsUntil or that is zero.
	Spreads      bool      `json:"spreads"`
	SpreadsUntil time.Time `json:"spreads_until,omitzero"`
}

// Trusted is another organisation's root, vouched for on some types.
type Trusted struct {
	Name  string      `json:"name,omitempty"`
	Key   []byte      `json:"key"`
	Root  identity.ID `json:"root,omitzero"` // set by the relay
	Types []string    `json:"types"`
	Wide  bool        `json:"wide,omitzero"` // its wide grants count here too
	// Former are the organisation's trusted roots that Root has succeeded, the first one first.
	Former []identity.ID `json:"former,omitempty"`
}

// FirstRoot returns the root that was trusted first, as [identity.Credential.FirstRoot] does.
func (t *Trusted) FirstRoot() identity.ID { return append(slices.Clip(t.Former), t.Root)[0] }

// HasRoot reports whether an id is that of its root, or of a former one.
func (t *Trusted) HasRoot(id string) bool {
	return t.Root.String() == id || slices.ContainsFunc(t.Former, func(former identity.ID) bool { return former.String() == id })
}

// StoredStatus describes the subscriptions that read the logs.
type StoredStatus struct {
	Subscriptions int `json:"subscriptions"`
	Behind        int `json:"behind"` // those that have yet to catch up
	// Lag is how much older the events at which the slowest reads are than the last in their log.
	Lag     Seconds `json:"lag"`
	Slowest string  `json:"slowest,omitzero"` // its subscriber's name
	// OutOfReach are the relays whose logs cannot be read.
	OutOfReach []string `json:"out_of_reach,omitempty"`
}
