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

// A knock is an extra ALPN name by which an admin asks for a handshake that its address
// would not get. It is the mark, a key, a time in seconds, and that key's signature of
// the three. It wins nothing else: the handshake proves the key again.
const (
	knockMark   = "weir/1 knock\x00"
	knockSigned = len(knockMark) + ed25519.PublicKeySize + 8
	knockSize   = knockSigned + ed25519.SignatureSize
)

// Knock returns the knock of a key.
func Knock(key ed25519.PrivateKey, now time.Time) string {
	signed := slices.Concat([]byte(knockMark), key.Public().(ed25519.PublicKey))
	signed = binary.BigEndian.AppendUint64(signed, uint64(now.Unix()))
	return string(signed) + string(ed25519.Sign(key, signed))
}

// HasKnock reports whether the record of a ClientHello holds a fresh knock by an admin.
// Only the key of an admin costs the check of a signature.
func HasKnock(record []byte, now time.Time, isAdmin func(identity.ID) bool) bool {
	at := bytes.Index(record, []byte(knockMark))
	if at < 0 || len(record)-at < knockSize {
		return false
	}
	signed, signature := record[at:at+knockSigned], record[at+knockSigned:at+knockSize]
	key := ed25519.PublicKey(signed[len(knockMark):][:ed25519.PublicKeySize])
	made := time.Unix(int64(binary.BigEndian.Uint64(signed[knockSigned-8:])), 0)
	return now.Sub(made).Abs() <= pla.IngressTolerance && isAdmin(identity.IDOf(key)) && ed25519.Verify(key, signed, signature)
}
