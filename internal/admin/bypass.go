package admin

import (
	"bytes"
	"crypto/ed25519"
	"encoding/binary"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

// An admin bypass is an extra ALPN name by which an admin asks for a handshake that its address
// would not get. It is the mark, a key, a time in seconds, and that key's signature of
// the three. It wins nothing else: the handshake proves the key again.
const (
	bypassMark   = "weir/1 knock\x00"
	bypassSigned = len(bypassMark) + ed25519.PublicKeySize + 8
	bypassSize   = bypassSigned + ed25519.SignatureSize
)

// Bypass returns the admin bypass of a key, which lasts as long as a packet is fresh.
func Bypass(key ed25519.PrivateKey, now time.Time) string {
	signed := slices.Concat([]byte(bypassMark), key.Public().(ed25519.PublicKey))
	signed = binary.BigEndian.AppendUint64(signed, uint64(now.Unix()))
	return string(signed) + string(ed25519.Sign(key, signed))
}

// HasBypass reports whether the record of a ClientHello holds a fresh bypass by an admin.
// Only the key of an admin costs the check of a signature.
func HasBypass(record []byte, now time.Time, isAdmin func(identity.ID) bool) bool {
	at := bytes.Index(record, []byte(bypassMark))
	if at < 0 || len(record)-at < bypassSize {
		return false
	}
	signed, signature := record[at:at+bypassSigned], record[at+bypassSigned:at+bypassSize]
	key := ed25519.PublicKey(signed[len(bypassMark):][:ed25519.PublicKeySize])
	made := time.Unix(int64(binary.BigEndian.Uint64(signed[bypassSigned-8:])), 0)
	return now.Sub(made).Abs() <= pla.IngressTolerance && isAdmin(identity.IDOf(key)) && ed25519.Verify(key, signed, signature)
}
