package wire

import (
	"encoding/binary"
	"math"

	"github.com/weir-relay/weir/pla"
)

// A LogID names one log of one relay. It is random.
type LogID [8]byte

// A Position is how far a log has been read: to just before an event of the batch with a stamp.
// Stamps are times in Unix nanoseconds, and rise along a log.
type Position struct {
	Log   LogID  `json:"log"`
	Stamp int64  `json:"stamp,string"`
	Event uint32 `json:"event"` // see [Ordinal]; or [WholeBatch]
}

// WholeBatch is the Event of a position after all of its batch.
const WholeBatch = math.MaxUint32

// Ordinal numbers the events of a batch, from a packet's place in it and a leaf's index.
func Ordinal(packet, leaf int) uint32 { return uint32(packet*pla.MaxLeaves + leaf) }

// Before reports whether p is short of another position in the same log.
func (p Position) Before(q Position) bool {
	return p.Stamp < q.Stamp || p.Stamp == q.Stamp && p.Event < q.Event
}

// A Cursor is how far a subscriber has read. A log that it has no position in is read
// from the batches stamped after Since.
type Cursor struct {
	Since     int64      `json:"since,string"`
	Positions []Position `json:"positions,omitempty"`
}

// MaxPositions bounds a cursor.
const MaxPositions = 1024

// Advance moves the cursor to a position, and reports false if that is no further. A log's first
// position may lie before Since, if its relay's clock is behind.
func (c *Cursor) Advance(to Position) bool {
	for i, at := range c.Positions {
		if at.Log != to.Log {
			continue
		}
		if at.Before(to) {
			c.Positions[i] = to
		}
		return at.Before(to)
	}
	if len(c.Positions) >= MaxPositions {
		return false
	}
	c.Positions = append(c.Positions, to)
	return true
}

// A Fetch asks for more of a stored subscription's events. The first on a connection has From.
type Fetch struct {
	Subject pla.StreamID `json:"subject"`
	From    *Cursor      `json:"from,omitzero"`
	Until   int64        `json:"until,string,omitzero"` // with From: the last stamp to read
	Current Current      `json:"current,omitempty"`     // with From, for [OpCurrent]
	Bytes   int          `json:"bytes"`
}

// Current asks for the current values, which come as stored frames with the zero [Position].
// Without it, a subscription of [OpCurrent] goes on from its cursor.
type Current string

// What follows the values.
const (
	CurrentFirst Current = "first" // later events and deletions
	CurrentOnly  Current = "only"  // the end
)

// Stored is the body of a stored frame. Its position is that of the packet's leaf 0. With no
// packet, it says that all before the position has been sent.
type Stored struct {
	Subject pla.StreamID
	Position
	Packet []byte
	Mark   Mark // makes it a frame of [KindStoredMarked]; to read one, see [CutMark]
}

// StoredOverhead is what a stored frame counts for beside its packet.
const StoredOverhead = 128

// Append appends the frame.
func (s *Stored) Append(dst []byte) []byte {
	frame := append(beginMarked(dst, KindStored, KindStoredMarked, s.Mark), s.Subject[:]...)
	frame = binary.BigEndian.AppendUint64(append(frame, s.Log[:]...), uint64(s.Stamp))
	frame = binary.BigEndian.AppendUint32(frame, s.Event)
	return End(append(frame, s.Packet...), len(dst))
}

// ParseStored reads the body of a stored frame, which the result shares.
func ParseStored(body []byte) (Stored, error) {
	if len(body) < 36 {
		return Stored{}, Unexpected(KindStored)
	}
	at := Position{LogID(body[16:]), int64(binary.BigEndian.Uint64(body[24:])), binary.BigEndian.Uint32(body[32:])}
	return Stored{Subject: pla.StreamID(body), Position: at, Packet: body[36:]}, nil
}
