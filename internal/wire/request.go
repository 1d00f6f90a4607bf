package wire

import (
	"encoding/binary"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/pla"
)

// The frames of requests and replies. A client sends them only to a relay whose welcome has Replies.
const (
	KindSendReply   Kind = 36  // to the relay: OutgoingReply
	KindReplyResult Kind = 37  // to the client, one for each KindSendReply: a Refusal, or empty
	KindDoneAsking  Kind = 137 // to the relay: the stream and number of a request that needs no more replies
	KindReplied     Kind = 138 // to the asker: the replier's chain, its packet
)

// The bounds on the replies to one request.
const (
	ReplyWindow   = 2 * time.Minute
	MaxReplies    = 1024
	MaxReplyBytes = 16 << 20
)

// A RequestID names one request.
type RequestID struct {
	Asker  [32]byte // its key
	Stream pla.StreamID
	Seq    uint64
}

// RequestOf names the request in a leaf of p.
func RequestOf(p *pla.Packet, leaf int) RequestID {
	return RequestID{p.Signer, p.Stream, p.First + uint64(p.Leaves[leaf].Index)}
}

// ReplyLeaf returns the one leaf of a reply. Its header has the request's type, stream and number.
func ReplyLeaf(to RequestID, e event.Event) []byte { return append(to.Asker[:], e.Bytes()...) }

// ReadReply returns the request that a packet answers, and the encoded event that answers it. It
// reports false if the packet is no reply.
func ReadReply(p *pla.Packet) (to RequestID, data []byte, ok bool) {
	if p.Kind != pla.KindReply || p.Count != 1 || len(p.Leaves[0].Data) < len(to.Asker) {
		return to, nil, false
	}
	leaf := p.Leaves[0].Data
	return RequestID{[32]byte(leaf), p.Stream, p.First}, leaf[len(to.Asker):], true
}

// AppendChain appends what goes before a packet that travels with its signer's credential.
func AppendChain(dst []byte, signer *identity.Credential) []byte {
	return varint.AppendString(dst, signer.String())
}

// An OutgoingReply is a reply with the request that it answers, which shows that its sender has received that.
type OutgoingReply struct {
	AskerChain []byte
	Request    []byte // a packet that carries only the request
	Reply      []byte
}

// AppendRequest appends the parts of an OutgoingReply that go before its Reply.
func AppendRequest(dst []byte, asker *identity.Credential, request []byte) []byte {
	return varint.AppendString(AppendChain(dst, asker), request)
}

// ParseOutgoingReply cuts the body of a frame, which the result shares. A part that is missing is empty.
func ParseOutgoingReply(body []byte) (r OutgoingReply) {
	r.AskerChain, body, _ = varint.CutString(body)
	r.Request, r.Reply, _ = varint.CutString(body)
	return r
}

// AppendDoneAsking appends a frame of [KindDoneAsking].
func AppendDoneAsking(dst []byte, id RequestID) []byte {
	return End(binary.BigEndian.AppendUint64(append(Begin(dst, KindDoneAsking), id.Stream[:]...), id.Seq), len(dst))
}

// ParseDoneAsking reads the body of such a frame from an asker.
func ParseDoneAsking(asker [32]byte, body []byte) (_ RequestID, ok bool) {
	const size = len(pla.StreamID{})
	if len(body) != size+8 {
		return RequestID{}, false
	}
	return RequestID{asker, pla.StreamID(body), binary.BigEndian.Uint64(body[size:])}, true
}
