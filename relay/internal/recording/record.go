package recording

import (
	"cmp"
	"crypto/ed25519"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	format = 1
	// headerStart is how every segment begins.
	headerStart = `{"weir_recording":`
)

// A header is a segment's first line.
type header struct {
	Format  int       `json:"weir_recording"`
	Segment uint64    `json:"segment"`
	Time    time.Time `json:"time"`
	// Follows says that the connections of the segment before go on in this one.
	Follows bool `json:"follows,omitzero"`
}

type op string

const (
	opConnect  op = "connect"
	opIdentify op = "identify" // again at each renewal
	opListing  op = "listing"
	opClaim    op = "claim"
	opEnded    op = "ended" // the relay refused or cut a claim
	opPublish  op = "publish"
	opClose    op = "close"
	opRefusal  op = "refusal"
	opLost     op = "lost"
)

// A record is any later line.
type record struct {
	Op   op        `json:"op"`
	Time time.Time `json:"time"`
	Conn uint64    `json:"conn,omitzero"`
	// Carried repeats a record of an earlier segment, so that this one stands alone.
	Carried bool `json:"carried,omitzero"`

	Address  netip.Addr       `json:"address,omitzero"`
	Shown    *shownCredential `json:"shown,omitzero"`
	Listing  *listing         `json:"listing,omitzero"`
	Refusal  *refusal         `json:"refusal,omitzero"`
	Lost     int64            `json:"lost,omitzero"` // records
	Subject  pla.StreamID     `json:"subject,omitzero"`
	Withdraw bool             `json:"withdraw,omitzero"`
	Packet   []byte           `json:"packet,omitempty"`

	// A packet of events has its frame's flags, and the relay's answer.
	Resume   bool          `json:"resume,omitzero"`
	Atomic   bool          `json:"atomic,omitzero"`
	Next     uint64        `json:"next,omitzero"`
	Rejected *wire.Refusal `json:"rejected,omitzero"`

	expiry     time.Time // of a claim
	advertises string    // its type, if it is an advertisement
}

// A shownCredential is a credential, with what it takes to verify it and to judge its holder.
type shownCredential struct {
	Credential string              `json:"credential"`
	Roots      []ed25519.PublicKey `json:"roots"`
	Statements []string            `json:"statements,omitempty"`
	Ingress    identity.ID         `json:"ingress"`
	FirstSeen  time.Time           `json:"first_seen"`
}

// A listing leaves out the names of zones, which can hold secrets.
type listing struct {
	Status    string        `json:"status"`
	Source    listingSource `json:"source,omitempty"`
	Reason    string        `json:"reason,omitempty"`
	ByAddress bool          `json:"by_address,omitzero"`
	Allowed   bool          `json:"allowed,omitzero"`
}

// A listingSource is what gave a listing. It is empty for the relay's own lists.
type listingSource string

const (
	fromZone   listingSource = "zone"
	fromPolicy listingSource = "policy"
)

type refusal struct {
	Reason   wire.Reason `json:"reason"`
	Message  string      `json:"message"`
	Observed bool        `json:"observed,omitzero"`
	ID       identity.ID `json:"id,omitzero"`
	Name     string      `json:"name,omitempty"`
	Type     string      `json:"type,omitempty"`
	Events   int         `json:"events,omitzero"`
}

// A state is the records that would open a connection again as it now is.
type state struct {
	connect, identify, listing *record
	claims                     map[pla.StreamID]*record
}

func (s *state) note(r *record) {
	switch {
	case r.Op == opConnect:
		s.connect = r
	case r.Op == opIdentify:
		s.identify = r
	case r.Op == opListing:
		s.listing = r
	case r.Op == opEnded, r.Op == opClaim && r.Withdraw:
		delete(s.claims, r.Subject)
	case r.Op == opClaim:
		if s.claims == nil {
			s.claims = map[pla.StreamID]*record{}
		}
		s.claims[r.Subject] = r
	}
}

func (s *state) forgetExpired(now time.Time) {
	maps.DeleteFunc(s.claims, func(_ pla.StreamID, r *record) bool { return r.expiry.Before(now) })
}

func (s *state) records(now time.Time) []*record {
	s.forgetExpired(now)
	claims := slices.SortedFunc(maps.Values(s.claims), func(a, b *record) int {
		return cmp.Or(a.Time.Compare(b.Time), slices.Compare(a.Subject[:], b.Subject[:]))
	})
	opening := slices.DeleteFunc([]*record{s.connect, s.identify, s.listing}, func(r *record) bool { return r == nil })
	return append(opening, claims...)
}
