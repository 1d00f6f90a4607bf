package client

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"

	"github.com/weir-relay/weir/internal/wire"
)

// A position is, in base64url: one of these bytes, a cursor's Since, its positions, and a checksum.
// Without that, a damaged one could lie in the future and skip events unnoticed.
const (
	positionPlain = 1
	// positionWithEvents has the set of the latest events before the cursor.
	positionWithEvents = 2
)

// maxOneLogEvents bounds the bytes of that set while there is one log. A failover can start a
// second at any time, but most never see one, and the proxy sends a position with every event.
const maxOneLogEvents = 128

// Position returns the place after all that [Subscription.Next] has returned, as opaque
// URL-safe text for [From]. It is "" unless the subscription is from [Client.Follow], and
// has returned any current values.
// Call it on the goroutine that reads.
//
// It also tells the events of up to about 35 recent streams, so that their copies in another log
// do not come again. A durable name remembers far more.
func (s *Subscription) Position() string {
	if s.progress == nil || s.values != nil && !s.values.read {
		return ""
	}
	s.history.flush()
	b := s.history.latest.Append([]byte{positionWithEvents}, s.progress.horizon())
	if empty := b[1] == 0; empty || len(b) > maxOneLogEvents && s.progress.oneLog() {
		b = append(b[:0], positionPlain)
	}
	return encodePosition(b, &s.progress.cursor)
}

// plainPosition returns a cursor as a position that tells no events.
func plainPosition(cursor *wire.Cursor) string { return encodePosition([]byte{positionPlain}, cursor) }

func encodePosition(b []byte, cursor *wire.Cursor) string {
	b = binary.BigEndian.AppendUint64(b, uint64(cursor.Since))
	b, _ = binary.Append(b, binary.BigEndian, cursor.Positions) // fails only on a type of no fixed size
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)))
}

// parsePosition returns a position's cursor, and adds its events to h.
func parsePosition(text string, h *history) (*wire.Cursor, error) {
	const head = 8
	bad := refuse(wire.Malformed, "%.40q is not a position; give one exactly as it was received", text)
	b, err := base64.RawURLEncoding.DecodeString(text)
	end := len(b) - crc32.Size
	if err != nil || end < 1 || binary.BigEndian.Uint32(b[end:]) != crc32.ChecksumIEEE(b[:end]) {
		return nil, bad
	}
	format, b := b[0], b[1:end]
	if format == positionWithEvents {
		_, _ = h.latest.Load(b) // the next line reads the same
		b, err = h.all[classResumed].Load(b)
	} else if format != positionPlain {
		return nil, bad
	}
	size, each := len(b)-head, binary.Size(wire.Position{})
	if err != nil || size < 0 || size%each != 0 || size/each > wire.MaxPositions {
		return nil, bad
	}
	cursor := &wire.Cursor{Since: int64(binary.BigEndian.Uint64(b)), Positions: make([]wire.Position, size/each)}
	_, err = binary.Decode(b[head:], binary.BigEndian, cursor.Positions)
	return cursor, err
}
