package client

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"

	"github.com/weir-relay/weir/internal/wire"
)

// A position is, in base64url: the byte positionFormat, a cursor's Since, its positions, and a checksum.
// Without that, a damaged one could lie in the future and skip events unnoticed.
// The byte historyFormat may come first, with a saved history after its 16-bit length.
const positionFormat, historyFormat = 1, 2

// positionSpans bounds that history, since a position may go with every event.
const positionSpans = 32

// Position returns the place after all that [Subscription.Next] has returned, as opaque
// URL-safe text for [From]. It is "" unless the subscription is from [Client.Follow].
// Call it on the goroutine that reads.
func (s *Subscription) Position() string {
	if s.progress == nil {
		return ""
	}
	cursor := &s.progress.cursor
	var b []byte
	if held := s.history.save(cursor, positionSpans); len(held) > 0 {
		b = append(binary.BigEndian.AppendUint16([]byte{historyFormat}, uint16(len(held))), held...)
	}
	b = binary.BigEndian.AppendUint64(append(b, positionFormat), uint64(cursor.Since))
	b, _ = binary.Append(b, binary.BigEndian, cursor.Positions) // fails only on a type of no fixed size
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)))
}

func parsePosition(text string) (_ *wire.Cursor, held []byte, _ error) {
	const head = 1 + 8
	bad := refuse(wire.Malformed, "%.40q is not a position; give one exactly as it was received", text)
	b, err := base64.RawURLEncoding.DecodeString(text)
	end := len(b) - crc32.Size
	if err != nil || end < head || binary.BigEndian.Uint32(b[end:]) != crc32.ChecksumIEEE(b[:end]) {
		return nil, nil, bad
	}
	b = b[:end]
	if size := 3 + int(binary.BigEndian.Uint16(b[1:])); b[0] == historyFormat && size <= len(b)-head {
		held, b = b[3:size], b[size:]
	}
	each := binary.Size(wire.Position{})
	if b[0] != positionFormat || (len(b)-head)%each != 0 || (len(b)-head)/each > wire.MaxPositions {
		return nil, nil, bad
	}
	cursor := &wire.Cursor{Since: int64(binary.BigEndian.Uint64(b[1:])), Positions: make([]wire.Position, (len(b)-head)/each)}
	_, err = binary.Decode(b[head:], binary.BigEndian, cursor.Positions)
	return cursor, held, err
}
