package durable

import (
	"slices"
	"testing"

	"github.com/weir-relay/weir/identity"
)

type meshOf struct {
	Mesh
	self identity.ID
}

func (m meshOf) ID() identity.ID { return m.self }

func TestARelayCannotCallAnothersIDItsFormerOne(t *testing.T) {
	self, relay, former, forgotten, other, namesake := identity.ID{1}, identity.ID{2}, identity.ID{3}, identity.ID{4}, identity.ID{5}, identity.ID{6}
	r := &roster{setup: &Setup{Mesh: meshOf{self: self}}}
	r.relays.Store(&[]*knownRelay{{ID: relay, Name: "b"}, {ID: former, Name: "b"}, {ID: other, Name: "c"}, {ID: namesake, Name: "b", Foreign: true}})
	if got := r.formerIDs(relay, []identity.ID{self, former, other, forgotten, namesake}); !slices.Equal(got, []identity.ID{former, forgotten}) {
		t.Errorf("got %v", got)
	}
}
