package admission

import (
	"crypto/ed25519"
	"testing"

	"github.com/weir-relay/weir/internal/rawclient"
	"github.com/weir-relay/weir/pla"
)

func TestAStreamRemembersItsLatestPackets(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	packets := make([]pla.Packet, maxFingerprints+2)
	var f fingerprints
	for i := range packets {
		if err := packets[i].Parse(rawclient.SignLeaves(key, pla.Header{Kind: pla.KindEvents, Type: "quake"}, []byte{0})); err != nil {
			t.Fatal(err)
		}
		f.add(&packets[i])
	}
	for i := range packets {
		if got := f.has(&packets[i]); got != (i >= 2) {
			t.Errorf("packet %d of %d is remembered: %v", i, len(packets), got)
		}
	}
}
