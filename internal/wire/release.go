package wire

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/pla"
)

// A Release carries events that were held from their ingress to other relays.
type Release struct {
	// Notice is signed by the ingress. Its body is a [ReleaseBody].
	Notice *Notice
	// Chain is the publisher's. It and Packet are empty if none of the events is for the receiver.
	Chain  string
	Packet []byte
}

// Append appends the frame.
func (r *Release) Append(dst []byte) []byte {
	frame := varint.AppendString(Begin(dst, KindRelease), r.Notice.Chain)
	frame = varint.AppendString(frame, string(r.Notice.Packet))
	frame = varint.AppendString(frame, r.Chain)
	return End(append(frame, r.Packet...), len(dst))
}

// ParseRelease reads the body of a release frame, which the result shares. It checks no signature.
func ParseRelease(body []byte) (*Release, error) {
	ingress, body, _ := varint.CutString(body)
	signed, body, _ := varint.CutString(body)
	publisher, packet, ok := varint.CutString(body)
	notice, err := ParseNotice(string(ingress), signed)
	if !ok || err != nil || notice.Kind != pla.KindRelease || len(notice.Body) < len(pla.StreamID{}) || max(len(ingress), len(publisher)) > MaxHello {
		return nil, Unexpected(KindRelease)
	}
	return &Release{notice, string(publisher), packet}, nil
}

// ReleaseBody names some leaves of a packet, by their positions in p.Leaves: it is the tag of the
// publisher's root, a hash of the signed header, and a bit for each leaf as signed.
func ReleaseBody(root pla.StreamID, p *pla.Packet, positions []int) []byte {
	hash, bits := sha256.Sum256(p.SignedHeader()), make([]byte, (p.Count+7)/8)
	for _, at := range positions {
		index := p.Leaves[at].Index
		bits[index/8] |= 1 << (index % 8)
	}
	return slices.Concat(root[:], hash[:], bits)
}

// Root returns the tag of the root on whose tree the release travels.
func (r *Release) Root() pla.StreamID { return pla.StreamID(r.Notice.Body) }

// Names reports whether the notice is by p's own ingress, and releases every leaf that p carries.
func (r *Release) Names(p *pla.Packet) bool {
	hash := sha256.Sum256(p.SignedHeader())
	bits, same := bytes.CutPrefix(r.Notice.Body[len(pla.StreamID{}):], hash[:])
	if !same || len(bits) != (p.Count+7)/8 || r.Notice.SignerID() != p.Ingress {
		return false
	}
	for _, leaf := range p.Leaves {
		if bits[leaf.Index/8]>>(leaf.Index%8)&1 == 0 {
			return false
		}
	}
	return true
}
