package mesh

import (
	"bytes"
	"slices"
	"testing"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
)

func FuzzDatagram(f *testing.F) {
	var blank wire.Notice
	from, by, to := blank.SignerID(), identity.ID{1}, blank.Ingress
	f.Add(slices.Concat([]byte{3}, from[:], by[:], to[:], []byte("a page")))
	f.Add(slices.Concat([]byte{3}, from[:], from[:], to[:]))
	f.Fuzz(func(t *testing.T, body []byte) {
		l, ok := parseDatagram(&wire.Notice{Body: body})
		if !ok {
			return
		}
		again, passed := []byte{byte(len(l.Path))}, map[identity.ID]bool{}
		for _, id := range l.Path {
			again, passed[id] = append(again, id[:]...), true
		}
		if !bytes.Equal(append(again, l.Body...), body) || len(passed) != len(l.Path) || l.Path[0] != from || l.Path[len(l.Path)-1] != to {
			t.Fatalf("it was read as %+v", l)
		}
	})
}
