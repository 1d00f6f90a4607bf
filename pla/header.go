package pla

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/weir-relay/weir/event"
)

const version = 1

// How far a packet's signed time may lie from the receiver's clock.
const (
	IngressTolerance = 30 * time.Second
	TransitTolerance = 120 * time.Second
)

// maxStreamLife bounds how long one packet can make a [Window] remember it.
const maxStreamLife = 10 * time.Minute

// A Kind says what a packet's leaves are.
type Kind uint8

// The kinds of packet.
const (
	KindEvents Kind = iota + 1
	KindSubscription
	KindAdvertisement
	KindCall
	KindRoutes
	KindLinkState
	KindAudit
	KindRevocation
	KindTrust
	KindListing
	KindFetch
	KindPage
	KindDefinition
	KindCountersignature
	KindConfirmation
	KindReport
	KindReceipt
	KindRelease
	KindReleaseCount
	KindRetention
	KindApplication
	KindIssuance
)

// These carry the messages about worker groups between relays: to a relay that keeps groups and back, over
// links that carry the groups' type; and to the one that knows where they are and back, over any link.
const (
	KindGroupCall Kind = 23 + iota
	KindGroupAnswer
	KindRegisterCall
	KindRegisterAnswer
)

// AboutGroups reports whether k is one of those four.
func (k Kind) AboutGroups() bool { return k >= KindGroupCall && k <= KindRegisterAnswer }

// KindReply answers a request, and KindReplyPart brings it from one relay to another.
const (
	KindReply     Kind = 27
	KindReplyPart Kind = 28
)

// KindDeletion has events for leaves, each of which withdraws its signer's current value for the
// same key. It is numbered in the stream of the type's events.
const KindDeletion Kind = 31

// HasEvents reports whether a packet's leaves are events, which are numbered in a stream.
func (k Kind) HasEvents() bool { return k == KindEvents || k == KindDeletion }

// contexts start the signed message, so that a signature serves one purpose.
var contexts = [...]string{
	KindEvents:        "weir/1 events\x00",
	KindSubscription:  "weir/1 subscription\x00",
	KindAdvertisement: "weir/1 advertisement\x00",
	KindCall:          "weir/1 call\x00",
	KindRoutes:        "weir/1 routes\x00",
	KindLinkState:     "weir/1 link state\x00",
	KindAudit:         "weir/1 audit\x00",
	KindRevocation:    "weir/1 revocation\x00",
	KindTrust:         "weir/1 trust\x00",
	KindListing:       "weir/1 listing\x00",
	KindFetch:         "weir/1 fetch\x00",
	KindPage:          "weir/1 page\x00",
	KindDeletion:      "weir/1 deletion\x00",

	KindGroupCall:      "weir/1 group call\x00",
	KindGroupAnswer:    "weir/1 group answer\x00",
	KindRegisterCall:   "weir/1 register call\x00",
	KindRegisterAnswer: "weir/1 register answer\x00",

	KindReply:     "weir/1 reply\x00",
	KindReplyPart: "weir/1 reply part\x00",

	KindDefinition:       "weir/1 deed\x00",
	KindCountersignature: "weir/1 countersignature\x00",
	KindConfirmation:     "weir/1 confirmation\x00",

	KindReport:       "weir/1 report\x00",
	KindReceipt:      "weir/1 receipt\x00",
	KindRelease:      "weir/1 release\x00",
	KindReleaseCount: "weir/1 release count\x00",
	KindRetention:    "weir/1 retention\x00",
	KindApplication:  "weir/1 application\x00",
	KindIssuance:     "weir/1 issuance\x00",
}

// A StreamID names a run of sequence numbers. In a packet that carries state,
// such as a subscription, it names the subject.
type StreamID [16]byte

// A Header is the signed part of a packet, less its version and Merkle root.
type Header struct {
	Kind       Kind
	Signer     [32]byte // public key
	Credential [32]byte // hash of the signer's credential
	Ingress    [32]byte // id of the relay that the packet was made for
	Type       string
	Stream     StreamID
	First      uint64 // sequence number of leaf 0
	Count      int    // leaves as signed, of which a packet may carry fewer
	Time       time.Time
	Expiry     time.Time // of the stream or the state
}

// Offsets in an encoded header.
const (
	atSigner     = 2
	atCredential = atSigner + 32
	atIngress    = atCredential + 32
	atStream     = atIngress + 32
	atFirst      = atStream + 16
	atCount      = atFirst + 8
	atTime       = atCount + 2
	atExpiry     = atTime + 8
	atRoot       = atExpiry + 8
	atTypeLength = atRoot + 32
	atType       = atTypeLength + 1

	maxMessage = 32 + atType + 255
)

// SenderSize is how many bytes at the start of a packet name its kind, signer, credential and ingress.
const SenderSize = atStream

// append writes the header with a root of zeros.
func (h *Header) append(b []byte) []byte {
	b = append(b, version, byte(h.Kind))
	b = append(b, h.Signer[:]...)
	b = append(b, h.Credential[:]...)
	b = append(b, h.Ingress[:]...)
	b = append(b, h.Stream[:]...)
	b = binary.BigEndian.AppendUint64(b, h.First)
	b = binary.BigEndian.AppendUint16(b, uint16(h.Count))
	b = binary.BigEndian.AppendUint64(b, uint64(h.Time.UnixNano()))
	b = binary.BigEndian.AppendUint64(b, uint64(h.Expiry.UnixNano()))
	b = append(b, make([]byte, 32)...)
	return append(append(b, byte(len(h.Type))), h.Type...)
}

// parse reads the header that starts b and returns its length.
func (h *Header) parse(b []byte) (int, error) {
	if len(b) > 0 && b[0] != version {
		return 0, fmt.Errorf("%w: its format version is %d, and this weir reads %d; upgrade the older side", ErrMalformed, b[0], version)
	}
	if len(b) < atType || len(b) < atType+int(b[atTypeLength]) {
		return 0, errTruncated
	}
	h.Kind = Kind(b[1])
	h.Signer = [32]byte(b[atSigner:])
	h.Credential = [32]byte(b[atCredential:])
	h.Ingress = [32]byte(b[atIngress:])
	h.Stream = StreamID(b[atStream:])
	h.First = binary.BigEndian.Uint64(b[atFirst:])
	h.Count = int(binary.BigEndian.Uint16(b[atCount:]))
	h.Time = time.Unix(0, int64(binary.BigEndian.Uint64(b[atTime:])))
	h.Expiry = time.Unix(0, int64(binary.BigEndian.Uint64(b[atExpiry:])))
	if name := b[atType:][:b[atTypeLength]]; h.Type != string(name) {
		h.Type = string(name)
	}
	if err := h.check(); err != nil {
		return 0, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return atType + len(h.Type), nil
}

func (h *Header) check() error {
	switch {
	case int(h.Kind) >= len(contexts) || contexts[h.Kind] == "":
		return fmt.Errorf("its kind %d is unknown", h.Kind)
	case h.Count < 1 || h.Count > MaxLeaves:
		return fmt.Errorf("it has %d leaves, not 1 to %d", h.Count, MaxLeaves)
	case h.First > math.MaxInt64:
		return errors.New("its sequence number is out of range")
	case h.Type == event.AnyType && !h.Kind.HasEvents():
		return nil
	default:
		return event.CheckType(h.Type)
	}
}

// appendMessage appends what is signed for an encoded header.
func appendMessage(dst, header []byte) []byte {
	return append(append(dst, contexts[header[1]]...), header...)
}

// Fresh reports why the packet cannot be taken at the time now, or nil.
func (h *Header) Fresh(now time.Time, tolerance time.Duration) error {
	switch {
	case h.Time.Before(now.Add(-tolerance)):
		return fmt.Errorf("the packet was signed %v ago, and %v is allowed; check the clocks", now.Sub(h.Time).Round(time.Second), tolerance)
	case h.Time.After(now.Add(tolerance)):
		return fmt.Errorf("the packet is dated %v ahead, and %v is allowed; check the clocks", h.Time.Sub(now).Round(time.Second), tolerance)
	case h.Expiry.Before(h.Time):
		return errors.New("the packet was signed after its own expiry; start a new stream")
	case h.Kind.HasEvents() && h.Expiry.Sub(h.Time) > maxStreamLife:
		return fmt.Errorf("the packet's stream expires more than %v after its time; use shorter streams", maxStreamLife)
	default:
		return nil
	}
}
