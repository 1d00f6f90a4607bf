package client

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"

	"github.com/weir-relay/weir/internal/wire"
)

// A position is, in base64url: this byte, a cursor's Since, its positions, and a checksum.
// Without that, a damaged one could lie in the future and skip events unnoticed.
const positionFormat = 1

// Position returns the place after all that [Subscription.Next] has returned, as opaque
// URL-safe text for [From]. It is "" unless the subscription is from [Client.Follow].
// Call it on the goroutine that reads.
func (s *Subscription) Position() string {
	if s.progress == nil {
		return ""
	}
	cursor := &s.progress.cursor
	b := binary.BigEndian.AppendUint64([]byte{positionFormat}, uint64(cursor.Since))
	b, _ = binary.Append(b, binary.BigEndian, cursor.Positions) // fails only on a type of no fixed size
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)))
}

func parsePosition(text string) (*wire.Cursor, error) {
	const head = 1 + 8
	bad := refuse(wire.Malformed, "%.40q is not a position; give one exactly as it was received", text)
	b, err := base64.RawURLEncoding.DecodeString(text)
	end, each := len(b)-crc32.Size, binary.Size(wire.Position{})
	if err != nil || end < head || (end-head)%each != 0 || (end-head)/each > wire.MaxPositions ||
		b[0] != positionFormat || binary.BigEndian.Uint32(b[end:]) != crc32.ChecksumIEEE(b[:end]) {
		return nil, bad
	}
	cursor := &wire.Cursor{Since: int64(binary.BigEndian.Uint64(b[1:])), Positions: make([]wire.Position, (end-head)/each)}
	_, err = binary.Decode(b[head:end], binary.BigEndian, cursor.Positions)
	return cursor, err
}
