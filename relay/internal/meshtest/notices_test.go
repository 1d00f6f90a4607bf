package meshtest

import (
	"bytes"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/topology"
)

func sign(by *identity.Identity, h pla.Header, body []byte) *wire.Notice {
	n, err := wire.SignNotice(by.Key, by.Credential, h, body)
	if err != nil {
		panic(err)
	}
	return n
}

// stateHeader is that of a relay's own notice.
func stateHeader(by *identity.Identity, kind pla.Kind, eventType string, life time.Duration) pla.Header {
	now := time.Now()
	return pla.Header{Kind: kind, Ingress: by.Credential.ID(), Type: eventType, First: uint64(now.UnixNano()), Time: now, Expiry: now.Add(life)}
}

func linkState(by *identity.Identity, peers ...identity.ID) *wire.Notice {
	state := topology.State{Trusts: topology.TrustsOf(by.Roots.Types())}
	for _, id := range peers {
		state.Links = append(state.Links, topology.Link{Peer: id, Cost: 1, Whole: []string{"*"}})
	}
	return sign(by, stateHeader(by, pla.KindLinkState, "*", 10*time.Minute), state.Encode())
}

func advertisement(by *identity.Identity, ingress identity.ID, eventType, filterText string) *wire.Notice {
	h := rawclient.Header(by, ingress, eventType)
	h.Kind = pla.KindAdvertisement
	return sign(by, h, append([]byte{wire.OpSet}, filterText...))
}

// altered changes the end of a leaf in a packet.
func altered(packet, leaf []byte) []byte {
	packet = slices.Clone(packet)
	packet[bytes.LastIndex(packet, leaf)+len(leaf)-1] ^= 1
	return packet
}
