package topology

import (
	"bytes"
	"testing"

	"github.com/weir-relay/weir/identity"
)

func FuzzParseState(f *testing.F) {
	f.Add(State{Links: []Link{{Peer: identity.ID{1}, Cost: 3, Whole: []string{"*"}, Partly: []string{"tide"}}}, Logs: []Log{{Type: "quake"}}}.Encode())
	f.Fuzz(func(t *testing.T, body []byte) {
		s, err := ParseState(body)
		if err != nil {
			return
		}
		for _, l := range s.Links {
			if cost := l.costFor(Control); cost < 1 || cost > MaxCost {
				t.Fatalf("a link costs %d", cost)
			}
		}
		if again, err := ParseState(s.Encode()); err != nil || !bytes.Equal(again.Encode(), s.Encode()) {
			t.Fatalf("%+v came back as %+v, %v", s, again, err)
		}
	})
}
