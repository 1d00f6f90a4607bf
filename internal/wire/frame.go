// Package wire is the framing between a client and a relay, and between relays, inside
// TLS. It is specified in docs/reference/protocol.md, and in the comment of package link.
package wire

import (
	"errors"
	"io"
	"time"

	"github.com/weir-relay/weir/pla"
)

// A Kind says what a frame's body holds.
type Kind byte

// The kinds of frame.
const (
	KindHello          Kind = iota + 1 // both ways: Hello
	KindWelcome                        // to the client: Welcome
	KindClose                          // to the client: Refusal
	KindPing                           // to the relay: empty
	KindPong                           // to the client: empty
	KindPublish                        // to the relay: flags, packet
	KindAck                            // to the client: Ack
	KindState                          // to the relay: packet
	KindResult                         // to the client: Result
	KindDeliver                        // to the client: subject, packet
	KindGap                            // to the client: Gap
	KindCredential                     // to the client: a publisher's chain
	KindWantCredential                 // to the relay: its hash
	KindRenewed                        // to the client: its own new chain
	KindTrust                          // to the client: Trust
	KindCall                           // to the relay: packet
	KindReply                          // to the client: Reply

	// These pass between relays, both ways.
	KindNotice // a family, a chain, a packet
	KindRoutes // packet
	KindSync   // Sync
	KindSynced // Sync
	KindReport // Report
	KindAgain  // empty

	KindFetch    // to the relay: Fetch
	KindStored   // to the client: Stored
	KindDatagram // between relays: a chain, a packet

	// These stand for KindDeliver and KindStored when the events have a [Mark], which is the first
	// byte of the body. They go only to a client whose hello has Marks.
	KindMarked
	KindStoredMarked

	KindRelease // between relays: Release
)

// KindType passes between relays: an owned type's record. It is optional, so that a relay
// without owned types can still link.
const KindType Kind = 0x81

// KindCaughtUp goes to a client, behind the stored frames of all that was in the logs when its
// subscription began on this connection. Its body is the subject.
const KindCaughtUp Kind = 0x82

// KindHint goes to a client whose hello has Hints: a [Hint].
const KindHint Kind = 0x83

// KindWantHint asks the relay for a subscription's hint now. Its body is the subject.
const KindWantHint Kind = 0x84

// KindEnded goes to a client, behind all the stored frames of a subscription whose [Fetch] had
// Until. Its body is the subject.
const KindEnded Kind = 0x85

// Optional reports whether a receiver that does not know k skips the frame.
func (k Kind) Optional() bool { return k >= 0x80 }

// FlagResume marks a publish frame that starts at the sender's oldest undecided
// event. Only such a frame may skip numbers, or open a stream above 0; otherwise
// a packet could overtake an earlier one that was refused for now.
const FlagResume = 1

// FlagUnhurried marks a publish frame for whose ack nobody is waiting. The relay may
// keep a plain ack for up to [AckDelay], or until it sends any other frame.
const FlagUnhurried = 2

// FlagAtomic marks a publish frame whose events are all admitted, or none. It goes only to a relay
// whose welcome has Atomic.
const FlagAtomic = 4

// AckDelay lets the acks of lone events share a write, which costs as much as
// checking a signature does.
const AckDelay = 50 * time.Millisecond

// Sizes of frames.
const (
	HeaderSize = 4
	// MaxBody has room for the largest packet with the largest proof.
	MaxBody = pla.MaxSize + 32*pla.MaxLeaves
	// MaxHello bounds what a stranger can make a relay read.
	MaxHello = 68 << 10
)

// A Header starts each frame: the kind, then the body's length in three bytes.
type Header [HeaderSize]byte

// Kind returns the frame's kind.
func (h *Header) Kind() Kind { return Kind(h[0]) }

// Size returns the body's length.
func (h *Header) Size() int { return int(h[1])<<16 | int(h[2])<<8 | int(h[3]) }

// Read reads a header and returns the body's length. If that is above limit,
// the error is a *Refusal.
func (h *Header) Read(r io.Reader, limit int) (int, error) {
	if _, err := io.ReadFull(r, h[:]); err != nil {
		return 0, err
	}
	size := h.Size()
	if size > limit {
		return 0, Refuse(TooLarge, "a frame of %d bytes is above the limit of %d; send smaller packets", size, limit)
	}
	return size, nil
}

// ReadFrame reads one frame into new memory.
func ReadFrame(r io.Reader, limit int) (Kind, []byte, error) {
	var h Header
	size, err := h.Read(r, limit)
	if err != nil {
		return 0, nil, err
	}
	body := make([]byte, size)
	if _, err = io.ReadFull(r, body); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // the header promised a body
	}
	return h.Kind(), body, err
}

// Begin appends a frame's header. Once the body follows, [End] completes it.
func Begin(dst []byte, kind Kind) []byte { return append(dst, byte(kind), 0, 0, 0) }

// End writes the length of the frame that starts at b[start] and ends with b.
func End(b []byte, start int) []byte {
	size := len(b) - start - HeaderSize
	b[start+1], b[start+2], b[start+3] = byte(size>>16), byte(size>>8), byte(size)
	return b
}

// AppendFrame appends a frame whose body is the parts joined.
func AppendFrame(dst []byte, kind Kind, parts ...[]byte) []byte {
	start := len(dst)
	dst = Begin(dst, kind)
	for _, part := range parts {
		dst = append(dst, part...)
	}
	return End(dst, start)
}
