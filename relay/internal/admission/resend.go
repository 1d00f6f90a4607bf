package admission

import (
	"hash/maphash"
	"slices"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// maxFingerprints bounds the packets that a stream remembers. A copy of an older one costs a signature check.
const maxFingerprints = 256

// The hash need not be a cryptographic one: its seed is secret, a wrong guess ends the
// connection, and a right one only gets a signer its own answers again.
var fingerprintSeed = maphash.MakeSeed()

// fingerprints are hashes of the latest packets of a stream whose signatures have held.
type fingerprints struct {
	hashes []uint64
	oldest int
}

func (f *fingerprints) add(p *pla.Packet) {
	hash := maphash.Bytes(fingerprintSeed, p.Bytes())
	if len(f.hashes) < maxFingerprints {
		f.hashes = append(f.hashes, hash)
		return
	}
	f.hashes[f.oldest] = hash
	f.oldest = (f.oldest + 1) % maxFingerprints
}

func (f *fingerprints) has(p *pla.Packet) bool {
	return slices.Contains(f.hashes, maphash.Bytes(fingerprintSeed, p.Bytes()))
}

// verifyResend checks a packet that brings nothing new, if its ack would repeat any answer. So no
// forgery is acknowledged, and an exact replay still costs no signature check.
func (c *packetCheck) verifyResend() *wire.Refusal {
	if c.ack.Repeated == 0 {
		return nil
	}
	packet := &c.burst.Packet
	s := c.peer.identity.findStream(&packet.Header)
	if s == nil { // it has just expired
		return c.peer.verify(c.now, packet)
	}
	s.State.mu.Lock()
	defer s.State.mu.Unlock()
	if s.State.verified.has(packet) {
		return nil
	}
	r := c.peer.verify(c.now, packet)
	if r == nil {
		s.State.verified.add(packet)
	}
	return r
}
