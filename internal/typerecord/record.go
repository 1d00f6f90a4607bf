package typerecord

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// maxRecord is the most bytes in an encoded record, and fits the store.
	maxRecord = 240 << 10
	// maxUnconfirmed leaves room for an issuer with the longest chain.
	maxUnconfirmed = 170 << 10
)

// ErrForged is wrapped by the errors that anyone would find, whatever its roots and clock.
var ErrForged = errors.New("the type's record is damaged or forged")

// Signed is a packet with its signer's credential.
type Signed struct {
	Credential string `json:"credential"`
	Packet     []byte `json:"packet"`
}

// A Record is a type as it is sent and stored.
type Record struct {
	Definition       Signed `json:"deed"`
	Countersignature Signed `json:"countersignature"`
	Confirmation     Signed `json:"confirmation,omitzero"`
	// Order is the admin's definition that gave the name to the owner.
	Order Signed `json:"order,omitzero"`
}

// A confirmation is an issuer's word that it has given a name to one claim. Its packet
// names the owner as its ingress.
type confirmation struct {
	Since      time.Time `json:"since"`
	Definition [32]byte  `json:"deed"` // the hash of the latest that the issuer had seen
	Assigned   time.Time `json:"assigned,omitzero"`
}

func sign(by *identity.Identity, h pla.Header, body []byte) (Signed, error) {
	n, err := wire.SignNotice(by.Key, by.Credential, h, body)
	if err != nil {
		return Signed{}, err
	}
	return Signed{n.Chain, n.Packet}, nil
}

// Countersign makes a record of an owner's request. It judges nothing.
func Countersign(now time.Time, relay *identity.Identity, request Signed) (Record, error) {
	n, err := wire.ParseNotice(request.Credential, request.Packet)
	if err != nil {
		return Record{}, err
	}
	hash := sha256.Sum256(request.Packet)
	signed, err := sign(relay, pla.Header{Kind: pla.KindCountersignature, Type: n.Type, First: n.First, Time: now, Expiry: n.Expiry}, hash[:])
	return Record{Definition: request, Countersignature: signed}, err
}

// Decode reads a record, and checks no signature.
func Decode(text []byte) (r Record, _ error) {
	if len(text) > maxRecord || json.Unmarshal(text, &r) != nil {
		return r, fmt.Errorf("%w: it cannot be read", ErrForged)
	}
	return r, nil
}

// Encode returns the record as JSON.
func (r Record) Encode() []byte {
	text, _ := json.Marshal(r) // chains that verify are ASCII
	return text
}

// Name returns the name that the record claims to be of, or "".
func (r Record) Name() string {
	n, err := wire.ParseNotice("", r.Definition.Packet)
	if err != nil {
		return ""
	}
	return n.Type
}

// Size is about the length of the encoded record. It leaves the confirmation out, so that
// no bound can refuse one.
func (r Record) Size() (size int) {
	for _, s := range []Signed{r.Definition, r.Countersignature} {
		size += 64 + len(s.Credential) + len(s.Packet)*4/3
	}
	size += len(r.Order.Credential) + len(r.Order.Packet)*4/3
	return size
}

// A Signature is one of a record's packets, verified.
type Signature struct {
	*wire.Notice
	By *identity.Credential
}

func (s *Signature) signed() Signed {
	if s == nil {
		return Signed{}
	}
	return Signed{s.Chain, s.Packet}
}

// open checks a packet's signature, but not its credential.
func (s Signed) open(kind pla.Kind) (*Signature, error) {
	n, err := wire.ParseNotice(s.Credential, s.Packet)
	if err == nil {
		err = n.Verify()
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrForged, err)
	case n.Kind != kind:
		return nil, fmt.Errorf("%w: a signature in it was made for something else", ErrForged)
	}
	return &Signature{Notice: n}, nil
}
