package store

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"testing"

	"github.com/nats-io/nats.go"
	"golang.org/x/crypto/chacha20poly1305"
)

// What is on clusters must go on opening, so this spells out the format in doc.go.
func TestRecordsAreSealedAsDocumented(t *testing.T) {
	seed := []byte("the thirty-two bytes of one seed")
	key, err := hkdf.Key(sha256.New, seed, nil, "weir/1 site", 32)
	check(t, err)
	aead, err := chacha20poly1305.NewX(key)
	check(t, err)
	s := new(Store)
	s.sealer, err = newSealer(ed25519.NewKeyFromSeed(seed))
	check(t, err)
	for _, c := range []struct {
		sealedFor string
		header    nats.Header
		opens     bool
		want      string
	}{
		{"weir.record.serial 7", nil, true, "{}"},
		{"weir.record.serial 7 deleted", nats.Header{"Weir-Deleted": {"1"}}, true, ""},
		{"weir.record.serial 6", nil, false, ""},
		{"weir.record.serial 71", nats.Header{"Weir-Deleted": {"1"}}, false, ""},
		{"weir.record.other 7", nil, false, ""},
		{"weir.record.serial 7", nats.Header{"Weir-Deleted": {"1"}}, false, ""},
	} {
		nonce := make([]byte, 24)
		r, ok := s.record("weir.record.serial", c.header, 7, aead.Seal(nonce, nonce, []byte("{}"), []byte(c.sealedFor)))
		if ok != c.opens || string(r.Value) != c.want {
			t.Errorf("sealed for %q, with %v: got %q, %t", c.sealedFor, c.header, r.Value, ok)
		}
	}
}
